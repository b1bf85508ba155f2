"""All the attention in a graph, however it is written. Each layer's node gets its alias for a name."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from onnx import GraphProto, NodeProto

from ..models.scope import Scope, domain_of
from ..operators import OPERATORS
from ..operators.node_reader import attributes_of
from . import projecting
from .matching import Matcher
from .taps import Tap
from .written_out import WrittenOutTap, wires_of

NESTED = "it lies in the body of an If or a Loop"
UNMATCHED = "it is written out in another way than MatMul, scale, cap, mask, Softmax and MatMul"


def find(graph: GraphProto, scope: Scope, prefix: str) -> tuple[list[Tap], Counter[str]]:
    """Also counts the nodes that are attention by their name, and of no operator that we know."""
    taps, strangers, names = list[Tap](), Counter[str](), set[str]()
    for node, matcher, nested in _nodes(graph, scope, False):
        name = prefix + (node.name or f"{node.op_type} {len(taps)}")
        name = f"{name} ({len(taps)})" if name in names else name
        if tap := _tap(node, matcher, name, f"gqa_harness_attention_{len(taps)}", NESTED * nested):
            node.name = tap.alias
            names.add(name)
            taps.append(tap)
        elif "Attention" in node.op_type:
            strangers[f"{node.domain}.{node.op_type}"] += 1
    return taps, strangers


def _tap(node: NodeProto, matcher: Matcher, name: str, alias: str, obstacle: str) -> Tap | None:
    operator, domain = OPERATORS.get(node.op_type), domain_of(node.domain)
    if operator and domain == operator.domain:
        roles = operator.inputs, list(operator.outputs)
        obstacle = obstacle or _unknown(node, *roles, operator.attributes)
        return Tap(name, alias, operator, node, *_wires(node, *roles), obstacle)
    if (domain, node.op_type) == ("com.microsoft", "Attention"):
        operator, own = OPERATORS["MultiHeadAttention"], (projecting.INPUTS, projecting.OUTPUTS)
        used = [
            f"there is no reference for its {key}" for key in projecting.IDLE if attributes_of(node).get(key)
        ]
        unknown = _unknown(node, *own, [*operator.attributes, *projecting.ATTRIBUTES])
        obstacle = next(filter(None, [obstacle, *used, unknown]), "")
        return projecting.ProjectingTap(name, alias, operator, node, *_wires(node, *own), obstacle)
    if not matcher.is_attention(node):
        return None
    if not (chain := matcher.chain(node)):
        return WrittenOutTap(name, alias, OPERATORS["Attention"], node, {}, {}, obstacle or UNMATCHED)
    inputs, outputs = {wire: wire for wire in wires_of(chain)}, {"Y": chain.second.output[0]}
    return WrittenOutTap(
        name, alias, OPERATORS["Attention"], node, inputs, outputs, obstacle, chain, matcher.block(chain)
    )


def _wires(
    node: NodeProto, inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    return (
        {role: wire for role, wire in zip(inputs, node.input, strict=False) if wire},
        {role: wire for role, wire in zip(outputs, node.output, strict=False) if wire},
    )


def _unknown(node: NodeProto, inputs: Sequence[str], outputs: Sequence[str], known: Collection[str]) -> str:
    """The reference would pass over these, and then blame the provider."""
    if any(node.input[len(inputs) :]) or any(node.output[len(outputs) :]):
        return f"it has more inputs or outputs than this release knows of {node.op_type}"
    unknown = sorted(attributes_of(node).keys() - {*known})
    return f"this release does not know its attribute {unknown[0]}" if unknown else ""


def _nodes(graph: GraphProto, scope: Scope, nested: bool) -> Iterator[tuple[NodeProto, Matcher, bool]]:
    matcher = Matcher(graph, scope)
    for node in graph.node:
        yield node, matcher, nested
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g, scope, True)
