"""Faults that released providers have, so that their known failures can demand an exact match."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike

from gqa_references import Solution, codes
from gqa_references.arithmetic import Precision
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Bounded, Pool, Problem, Rotary
from gqa_references.tile import Tile, Weighed

from ..judge.expected import Expectations
from ..operators.base import Call
from .fault import Fault
from .quantisation import ANY


class UnmappedAsZeros(NumpyEngine):
    def locate(self, problem: Problem, sequence: int) -> tuple[Array, Array]:
        mapped, their_slots = super().locate(problem, sequence)
        span = problem.key_span(sequence)
        slots = np.full(span.stop - span.start, -1)
        slots[mapped - span.start] = their_slots
        return np.arange(span.start, span.stop), slots

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        return np.where(slots[:, None] < 0, 0, super().read(pool, slots, head))


@dataclass
class StaleWeights(NumpyEngine):
    """An online softmax whose logits start from the weights of the tile before, and not from 0."""

    width: int  # keys in a tile
    height: int = 64  # queries that walk the tiles together, from the first tile that one of them sees

    def attend(self, problem: Problem, tile: Tile) -> Weighed:
        right, sink = super().attend(problem, tile), self.sink(problem, tile)
        logits = np.where(tile.visible, right.logits, -np.inf)
        leading = tile.query_positions - (tile.tokens - problem.query_starts[tile.sequence]) % self.height
        origins = np.maximum(leading - problem.reach[0], 0) // self.width * self.width
        for origin in np.unique(origins):
            rows = origins == origin
            logits[rows] = self._spoil(logits[rows], sink, tile.key_positions - origin)
        weights = self.softmax(logits, sink)
        return Weighed(right.product, right.logits, weights, self.mix(weights, tile.values))

    def _spoil(self, logits: Array, sink: Array, keys: Array) -> Array:
        total = np.broadcast_to(sink, logits.shape[:2])[..., None]  # the logarithm of the sum so far
        stale = np.zeros((*logits.shape[:2], self.width))
        number, lane = np.divmod(keys, self.width)
        # Tiles in which a token sees nothing yet leave even weights behind.
        even = np.where(number > 0, 1 / np.maximum(self.width * number, 1), 0)
        for first, end in pairwise([0, *np.flatnonzero(np.diff(number)) + 1, len(keys)]):
            own, lanes = logits[..., first:end], lane[first:end]
            own += np.where(total == -np.inf, even[first:end], stale[..., lanes])
            total = np.logaddexp(total, np.logaddexp.reduce(own, axis=-1, keepdims=True))
            stale[...] = 0
            stale[..., lanes] = np.fmax(np.exp(own - total), 0)  # not NaN, where nothing is visible
        return logits


class RotatedThroughout(NumpyEngine):
    """The rotary tables' width is taken for the head size, so the other channels are more heads."""

    def rotate(self, x: Bounded, rotary: Rotary, precision: Precision) -> Bounded:
        width = 2 * rotary.cos.shape[1]
        for offset in range(0, x.expected.shape[-1] - width + 1, width):
            x = super().rotate(x, replace(rotary, offset=offset), precision)
        return x


class RoundedTwice(NumpyEngine):
    def quantise(self, x: Array, pool: Pool) -> Array:
        assert pool.scale is not None
        scaled = (x.astype(np.float32) * (np.float32(1) / pool.scale)).astype(np.float16)
        return codes.quantise(scaled, np.ones(1, np.float32), pool.cells.dtype)


class CodedIn16Bits(NumpyEngine):
    """The scale and the quotient are rounded. The bound also allows a product with the inverse."""

    def __init__(self, dtype: DTypeLike, unit: float) -> None:
        self.dtype, self.unit = dtype, unit

    def store(self, new: Bounded, pool: Pool, slots: Array) -> Bounded:
        if pool.scale is not None:
            scale = pool.scale.astype(self.dtype).astype(np.float64)
            rounded = (new.expected / scale).astype(self.dtype).astype(np.float64) * pool.scale
            slack = np.abs(rounded - new.expected) + 3 * self.unit * np.abs(new.expected)
            new = Bounded(rounded, new.bound + slack)
        return super().store(new, pool, slots)


class ValuesWithFirstScale(NumpyEngine):
    """V's scales are taken for one number when it is written, if K has only one."""

    def store(self, new: Bounded, pool: Pool, slots: Array) -> Bounded:
        one = self.keys.scale is not None and np.ptp(self.keys.scale) == 0
        if one and pool.scale is not None:
            pool = replace(pool, scale=np.full_like(pool.scale, pool.scale[0, 0]))
        return super().store(new, pool, slots)

    def run(self, problem: Problem) -> Solution:
        self.keys = problem.key_pool
        return super().run(problem)


class ChunkAsPrompt(NumpyEngine):
    """The new keys go to the first rows, and the queries and their positions start there too."""

    def run(self, problem: Problem) -> Solution:
        if problem.query_lengths.max() > 1 and problem.slots is not None and len(problem.slots):
            past = np.repeat(problem.first_positions, problem.query_lengths)
            rotary = problem.rotary and replace(problem.rotary, positions=problem.rotary.positions - past)
            lengths, slots = problem.query_lengths, problem.slots - past
            problem = replace(problem, key_lengths=lengths, slots=slots, rotary=rotary)
        return super().run(problem)


def _padding_attended(call: Call, _: Call | None) -> Expectations:
    right, rows = call.expected(), call.inputs["query"].shape[1]
    inputs = {**call.inputs, "seqlens_k": np.maximum(call.inputs["seqlens_k"], rows - 1)}
    padding = np.arange(rows) > call.inputs["seqlens_k"].reshape(-1, 1)
    for name in inputs.keys() & {"query", "key", "value"}:
        inputs[name] = inputs[name].copy()
        inputs[name][padding] = 0
    full = replace(call, inputs=inputs).expected()["output"]
    real = right["output"].address[0] * rows + right["output"].address[1]
    parts = {name: getattr(full, name)[real] for name in ("values", "bound", "noise")}
    return right | {"output": replace(right["output"], **parts)}


def _one_epsilon(call: Call, _: Call | None) -> Expectations:
    own = ("q_norm_epsilon", "k_norm_epsilon")
    return replace(
        call, attributes={name: x for name, x in call.attributes.items() if name not in own}
    ).expected()


FAULTS = [
    Fault("partial rotary repeated over the whole head", RotatedThroughout(), "partial_rotary"),
    Fault("V written with K's kind of scale", ValuesWithFirstScale(), "mixed_scales -empty_kv"),
    Fault("a prompt's padding read as keys and values of 0", _padding_attended, "gqa bidirectional padding"),
    Fault("float8 codes rounded to float16 first", RoundedTwice(), "float8_cache -empty_kv"),
    Fault("codes worked out in bfloat16", CodedIn16Bits(bfloat16, 2**-8), f"{ANY} bfloat16 -empty_kv"),
    Fault(
        "a constant scale rounded to float16",
        CodedIn16Bits(np.float16, 2**-11),
        f"{ANY} float16 initializer -empty_kv",
    ),
    Fault("q_norm_epsilon and k_norm_epsilon ignored", _one_epsilon, "gqa qk_norm"),
    Fault("several tokens on a past taken for a first prompt", ChunkAsPrompt(), "gqa chunk"),
    Fault("unmapped blocks read as zeros", UnmappedAsZeros(), "paged unmapped_blocks|sanitising"),
    *(
        Fault(f"the weights of each {n} keys added to the next {n} logits", StaleWeights(n), "prompt|chunk")
        for n in (4, 8)
    ),
]
