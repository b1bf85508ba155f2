"""Attention that is written out, as one call of the standard Attention operator."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto

from gqa_references.problem import Array

from ..judge.verdict import Unjudgeable
from ..operators.base import Call
from ..operators.mha.lowering import HIDING
from ..operators.node_reader import attributes_of
from .matching import Block, Chain, Link
from .projecting import project, widened
from .taps import Reading, Tap, Tensors

FORM = "written-out attention"
LOWEST = -3e4  # masks hold their type's lowest number, or half of it. From here down a bias is a mask


def wires_of(chain: Chain) -> list[str]:
    links = (link for links in (*chain.operands, chain.logits, chain.weights) for link in links)
    return [
        *chain.sources,
        *(wire for link in links for wire in link.others if link.entry != 2 or link in chain.logits),
    ]


@dataclass(frozen=True)
class WrittenOutTap(Tap):
    """`node` is the softmax. Its inputs go by the graph's own names."""

    chain: Chain | None = None
    block: Block | None = None

    @property
    def form(self) -> str:
        return FORM

    @property
    def wider(self) -> Tap:
        if not (self.chain and self.block):
            return self
        inputs = {wire: wire for wire in self.inputs if wire not in self.chain.sources}
        inputs |= {wire: wire for each in self.block.projections for wire in each.values()}
        return BlockTap(**vars(replace(self, inputs=inputs, outputs={"Y": self.block.output})))

    def read(self, inputs: Tensors, outputs: Tensors, traits: frozenset[str], opset: int) -> Reading:
        chain = self.chain
        assert chain
        query, key, value, scale = _operands(chain, inputs)
        lead = np.broadcast_shapes(query.shape[:-2], key.shape[:-2])
        logits = Logits((*lead, query.shape[-2], key.shape[-2]), scale)
        for link in chain.logits:
            logits.apply(link, [inputs[wire] for wire in link.others])
        rank = len(logits.shape)
        if attributes_of(self.node).get("axis", -1 if opset >= 13 else 1) % rank != rank - 1:
            raise Unjudgeable("its softmax does not run along the keys")
        for link in (link for link in chain.weights if link.entry == 0):
            logits.apply(link, [inputs[wire] for wire in link.others])
        seen, (*last, rows, keys) = outputs["Y"], logits.shape
        if math.prod(seen.shape[:-2]) != math.prod(lead):
            raise Unjudgeable("its weights are spread over more heads or entries than Q and K have")
        # All that lies before the last two axes is entries and heads.
        batch = lead[0] if len(lead) > 1 else 1

        def by_head(x: Array, leading: Any, *rest: int) -> Array:
            return np.broadcast_to(x, (*leading, *rest)).reshape(batch, math.prod(lead) // batch, *rest)

        tensors = {
            name: by_head(x, leading, *x.shape[-2:])
            for name, x, leading in (("Q", query, lead), ("K", key, lead), ("V", value, last))
        }
        seen = by_head(seen, seen.shape[:-2], *seen.shape[-2:]).astype(query.dtype)
        if logits.bias is not None:
            # A row that the mask hides whole is NaN, zeros or a mean, by the exporter. The call has zeros.
            blind = np.atleast_1d(logits.bias).max(axis=-1, keepdims=True) <= HIDING
            bias = np.where(blind | (logits.bias <= LOWEST), -np.inf, logits.bias)
            hides_only = ((bias == 0) | (bias == -np.inf)).all()
            tensors["attn_mask"] = by_head(
                bias == 0 if hides_only else bias.astype(query.dtype), last, rows, keys
            )
            seen = np.where(by_head(blind, last, rows, 1), np.zeros((), seen.dtype), seen)
        attributes: dict[str, Any] = {"scale": logits.factor * (logits.inner or 1)}
        attributes |= {"softcap": logits.factor} if logits.inner else {}
        attributes |= {"softmax_precision": max(logits.narrow)} if logits.narrow else {}
        return Reading(Call(self.operator, tensors, attributes, traits, 23, frozenset("Y")), {"Y": seen})


class BlockTap(WrittenOutTap):
    """Taps before the projections and after the merge of the heads. We work out Q, K and V ourselves."""

    def read(self, inputs: Tensors, outputs: Tensors, traits: frozenset[str], opset: int) -> Reading:
        assert self.chain and self.block  # noqa: PT018
        inputs, errors = dict(inputs), []
        for source, wires in zip(self.chain.sources, self.block.projections, strict=True):
            x, error = project({role: inputs[wire] for role, wire in wires.items()}, "tf32" in traits)
            inputs[source] = x.reshape([n or x.shape[axis] for axis, n in enumerate(inputs[wires["shape"]])])
            errors.append(error.reshape(inputs[source].shape))
        seen = outputs["Y"].reshape(*errors[0].shape[:3], -1).swapaxes(1, 2)
        reading = super().read(inputs, {"Y": seen}, traits, opset)
        return replace(reading, widen=functools.partial(widened, reading.call, errors))


def _operands(chain: Chain, inputs: Tensors) -> tuple[Array, Array, Array, float]:
    """Q, K and V as (..., token, channel), and the factor on the product of Q and K."""
    tensors, scale = [], attributes_of(chain.first).get("alpha", 1.0)
    places = (chain.first, "A"), (chain.first, "B"), (chain.second, "B")
    for source, links, (product, side) in zip(chain.sources, chain.operands, places, strict=True):
        x = inputs[source]
        for link in links:
            if link.node.op_type == "Transpose":
                x = x.transpose(attributes_of(link.node).get("perm"))
            else:
                scale *= _factor(link.node, inputs[link.others[0]])
        if x.ndim < 2:
            raise Unjudgeable("Q, K or V is a single vector")
        fused = attributes_of(product)
        x = np.moveaxis(x, 0, -2) if fused.get(f"transBatch{side}") else x
        tensors.append(x.swapaxes(-1, -2) if fused.get(f"trans{side}") else x)
    second = attributes_of(chain.second)
    if second.get("alpha", 1) != 1 or second.get("transA") or second.get("transBatchA"):
        raise Unjudgeable("its weights are scaled or transposed")
    return tensors[0], tensors[1].swapaxes(-1, -2), tensors[2], scale


def _factor(node: NodeProto, x: Array) -> float:
    if x.size != 1 or not 0 < (number := float(x.reshape(()))) < math.inf:
        raise Unjudgeable(f"its {node.op_type} is not by one positive number")
    return number if node.op_type == "Mul" else 1 / number


@dataclass
class Logits:
    """`factor * product + bias`, or with a cap `factor * tanh(inner * product) + bias`."""

    shape: tuple[int, ...]
    factor: float
    inner: float = 0
    bias: Array | None = None
    narrow: set[int] = field(default_factory=set)  # the 16-bit types that they pass through

    def apply(self, link: Link, others: list[Array]) -> None:
        op = link.node.op_type
        if op in ("Mul", "Div"):
            factor = _factor(link.node, others[0])
            self.factor, self.bias = self.factor * factor, None if self.bias is None else self.bias * factor
        elif op in ("Add", "Sub"):
            self._add(others[0].astype(np.float64) * (1 if op == "Add" else -1))
        elif op in ("Where", "Max") and not (others[-1].astype(np.float64) <= HIDING).all():
            raise Unjudgeable(f"its {op} puts numbers among the logits that hide no key")
        elif op == "Where":
            self._add(np.where(others[0] == (link.entry == 1), 0, -np.inf))
        elif op == "Tanh":
            if self.inner or self.bias is not None:
                raise Unjudgeable("its cap comes after a mask, a bias or another cap")
            self.inner, self.factor = self.factor, 1
        elif op == "Cast":
            self.narrow |= {attributes_of(link.node)["to"]} & {TensorProto.FLOAT16, TensorProto.BFLOAT16}
        elif op == "Reshape":
            self._reshape([n or self.shape[axis] for axis, n in enumerate(others[0].tolist())])

    def _add(self, term: Array) -> None:
        shape = np.broadcast_shapes(self.shape, term.shape)
        if math.prod(shape) != math.prod(self.shape):
            raise Unjudgeable("its mask has more heads or entries than Q and K")
        self.shape, self.bias = shape, term if self.bias is None else self.bias + term

    def _reshape(self, sizes: list[int]) -> None:
        shape = tuple(n if n >= 0 else math.prod(self.shape) // -math.prod(sizes) for n in sizes)
        if shape[-2:] != self.shape[-2:]:
            raise Unjudgeable("a Reshape mixes its queries or keys with other axes")
        self.bias = None if self.bias is None else np.broadcast_to(self.bias, self.shape).reshape(shape)
        self.shape = shape
