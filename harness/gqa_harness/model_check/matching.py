"""Finding attention that is written out: a product, a softmax, and a product."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from onnx import GraphProto, NodeProto

from ..models.scope import Scope
from ..operators.node_reader import attributes_of

PRODUCTS = ("MatMul", "FusedMatMul")
COPIES = ("Cast", "Identity", "Dropout", "Reshape")
# What may lie between the first product and the softmax, and the inputs at which the logits may enter it
ON_LOGITS = dict.fromkeys((*COPIES, "Div", "Sub", "Tanh"), (0,)) | {
    "Mul": (0, 1), "Add": (0, 1), "Max": (0, 1), "Where": (1, 2),
}  # fmt: skip
BERT_ORDERS = [[[0, 2, 1, 3]], [[0, 2, 3, 1]], [[0, 2, 1, 3]]]  # the one Transpose on each of Q, K and V
FARTHEST = 12  # nodes from a softmax to either product


@dataclass(frozen=True)
class Link:
    """A node, and the input at which the chain enters it."""

    node: NodeProto
    entry: int = 0

    @property
    def others(self) -> list[str]:
        return (
            []
            if self.node.op_type == "Dropout"
            else [w for i, w in enumerate(self.node.input) if i != self.entry]
        )


@dataclass(frozen=True)
class Chain:
    """Each list is in the order in which its nodes run."""

    operands: tuple[list[Link], ...]  # what is done to Q, K and V on their way into the products
    sources: tuple[str, ...]  # Q, K and V before that
    first: NodeProto
    logits: list[Link]
    weights: list[Link]
    second: NodeProto


@dataclass(frozen=True)
class Block:
    """The wider piece that ONNX Runtime fuses into one node, from the projections to the merged heads."""

    projections: list[dict[str, str]]  # for Q, K and V: the `input`, `weights`, `bias` and new `shape`
    output: str


class Matcher:
    def __init__(self, graph: GraphProto, scope: Scope) -> None:
        self.scope, self.producers = (
            scope,
            {wire: node for node in graph.node for wire in node.output if wire},
        )
        self.consumers = defaultdict[str, list[NodeProto]](list)
        self.fixed = {
            "",
            *scope.constants,
            *(each.name for each in graph.initializer),
        }  # by weights and shapes
        for node in graph.node:
            if node.op_type == "Shape" or self.fixed.issuperset(node.input):
                self.fixed.update(node.output)
                continue
            for wire in dict.fromkeys(node.input):
                self.consumers[wire].append(node)

    def is_attention(self, node: NodeProto) -> bool:
        """Loosely, so that what `chain` does not take is named. A classifier or a router is none."""
        if node.op_type == "LogSoftmax" or not (node.op_type == "Exp" or node.op_type.endswith("Softmax")):
            return False
        before = _near(
            [node], lambda at: (self.producers.get(wire) for wire in at.input if wire not in self.fixed)
        )
        if any(_multiplies(each) and len({*each.input[:2]} - self.fixed) == 2 for each in before):
            return bool(self.consumers[node.output[0]])
        after = _near([node], lambda at: (user for wire in at.output for user in self.consumers[wire]))
        known = self.fixed.union(node.output, *(each.output for each in after))
        return node.op_type != "Exp" and any(_multiplies(each) and {*each.input} - known for each in after)

    def chain(self, softmax: NodeProto) -> Chain | None:
        before, after = self._logits(softmax.input[0], FARTHEST), self._weights(softmax.output[0])
        if softmax.op_type != "Softmax" or not before or not after:
            return None
        (first, logits), (weights, second) = before, after
        walks = [self._operand(wire, wire in first.input) for wire in (*first.input, second.input[1])]
        sources, operands = zip(*walks, strict=True)
        return Chain(operands, sources, first, logits, weights, second)

    def block(self, chain: Chain) -> Block | None:
        """Only as BERT has it."""
        orders = [[attributes_of(link.node).get("perm") for link in links] for links in chain.operands]
        after = self._only_user(self._only_user(chain.second, "Transpose"), "Reshape")
        if orders != BERT_ORDERS or chain.first.op_type != "MatMul" or not after:
            return None
        projections = []
        for source in chain.sources:
            split = self._made_by(source, "Reshape")
            add = split and self._made_by(split.input[0], "Add")
            bias, wire = sorted(add.input, key=lambda each: each not in self.fixed) if add else ("", "")
            if not (split and (product := self._made_by(wire, "MatMul"))):
                return None
            constants = {"weights": product.input[1], "bias": bias, "shape": split.input[1]}
            if not self.scope.constants.issuperset(constants.values()):
                return None
            projections.append({"input": product.input[0], **constants})
        merges = attributes_of(self.producers[after.input[0]]).get("perm") == BERT_ORDERS[0][0]
        return Block(projections, after.output[0]) if merges else None

    def _made_by(self, wire: str, op: str) -> NodeProto | None:
        node = self.producers.get(wire)
        return node if node and node.op_type == op else None

    def _only_user(self, node: NodeProto | None, op: str) -> NodeProto | None:
        users = self.consumers[node.output[0]] if node else []
        return users[0] if [user.op_type for user in users] == [op] else None

    def _logits(self, wire: str, depth: int) -> tuple[NodeProto, list[Link]] | None:
        node = self.producers.get(wire)
        if not node or not depth or wire in self.fixed:
            return None
        if node.op_type in PRODUCTS:
            return node, []
        entries = (
            at for at in ON_LOGITS.get(node.op_type, ()) if len(node.input) <= 2 or node.op_type != "Max"
        )
        found = [(way, at) for at in entries if (way := self._logits(node.input[at], depth - 1))]
        # A bias may be a product too. That of Q and K has no weights for an operand, and is the nearer one.
        found.sort(key=lambda each: (not self.fixed.isdisjoint(each[0][0].input), len(each[0][1])))
        return next(((product, [*links, Link(node, at)]) for (product, links), at in found), None)

    def _weights(self, wire: str) -> tuple[list[Link], NodeProto] | None:
        for node in self.consumers[wire]:
            if node.op_type in PRODUCTS and node.input[0] == wire:
                return [], node
            test = self.producers.get(node.input[0])
            clears_nan = node.op_type == "Where" and test and (test.op_type, test.input[0]) == ("IsNaN", wire)
            entry = 2 if clears_nan else 0
            passes = (clears_nan or node.op_type in COPIES) and node.input[entry] == wire
            if passes and (rest := self._weights(node.output[0])):
                return [Link(node, entry), *rest[0]], rest[1]
        return None

    def _operand(self, wire: str, scaled: bool) -> tuple[str, list[Link]]:
        """Back past transposes and factors, which a runtime fuses into the product if they have no tap."""
        if node := self.producers.get(wire):
            entries = {"Transpose": (0,), "Mul": (0, 1) * scaled, "Div": (0,) * scaled}.get(node.op_type, ())
            for link in (Link(node, entry) for entry in entries):
                if all(self.scope.known(other).shape in ((), (1,)) for other in link.others):
                    source, links = self._operand(node.input[link.entry], scaled)
                    return source, [*links, link]
        return wire, []


def _multiplies(node: NodeProto) -> bool:
    return "MatMul" in node.op_type or node.op_type in ("Einsum", "Gemm")


def _near(
    nodes: list[NodeProto], onward: Callable[[NodeProto], Iterable[NodeProto | None]]
) -> list[NodeProto]:
    """The nodes within reach in one direction. A product or a node of attention ends a way."""
    found: dict[str, NodeProto] = {}
    for _ in range(FARTHEST):
        new = {
            each.output[0]: each
            for node in nodes
            for each in onward(node)
            if each and each.output[0] not in found
        }
        found |= new
        nodes = [node for node in new.values() if not (_multiplies(node) or "Attention" in node.op_type)]
    return list(found.values())
