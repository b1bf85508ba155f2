"""Faults between the product of Q and K and the output: scale, cap, bias, sinks and precision."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem, Solution
from gqa_references.tile import Tile, Weighed, matmul

from .fault import Changed, Fault, first_sequence_for_all, without


class BiasBeforeCap(NumpyEngine):
    def logits(self, problem: Problem, product: Array, bias: Array | None) -> Array:
        return super().logits(problem, product if bias is None else product + bias, None)


class HardCap(NumpyEngine):
    def logits(self, problem: Problem, product: Array, bias: Array | None) -> Array:
        return np.asarray(np.clip(product, -_cap(problem), _cap(problem)) + (0 if bias is None else bias))


class NoMaximum(NumpyEngine):
    def softmax(self, logits: Array, sink: Array) -> Array:
        weights = np.exp(logits.astype(np.float32))
        return np.asarray(weights / (weights.sum(axis=-1, keepdims=True) + np.exp(sink[:, None])), np.float64)


class NoRescaling(NumpyEngine):
    """An online softmax that forgets to shrink the earlier tiles when the maximum rises."""

    def softmax(self, logits: Array, sink: Array) -> Array:
        keys = logits.shape[-1]
        running = np.maximum.accumulate(logits, axis=-1)[
            ..., np.minimum(np.arange(keys) // 64 * 64 + 63, keys - 1)
        ]
        lag = np.where(np.isfinite(running), running[..., -1:] - running, 0)
        return super().softmax(logits + lag, sink)


@dataclass
class Narrow(NumpyEngine):
    """One quantity is kept in too few bits: those of a 16-bit activation type, or 16 for float32."""

    where: str
    dtype: Any = None

    def run(self, problem: Problem) -> Solution:
        self.narrow = self.dtype or (problem.query.dtype if problem.query.itemsize == 2 else np.float16)
        return super().run(problem)

    def rounded(self, x: Array) -> Array:
        return x.astype(np.float32).astype(self.narrow).astype(np.float64)

    def summed(self, terms: Array, axis: int) -> Array:
        """Each partial sum is rounded."""
        sums = np.add.accumulate(terms.astype(np.float32).astype(self.narrow), axis=axis, dtype=self.narrow)
        return np.asarray(sums.take(-1, axis=axis), np.float64)

    def product(self, problem: Problem, query: Array, keys: Array) -> Array:
        product = super().product(problem, query, keys)
        return self.rounded(product) if self.where == "logits" else product

    def softmax(self, logits: Array, sink: Array) -> Array:
        weights = super().softmax(logits, sink)
        if self.where == "total" and weights.size:
            relative = np.nan_to_num(weights / weights.max(axis=-1, keepdims=True))
            factor = relative.sum(axis=-1) / self.summed(relative, -1)
            return np.asarray(np.nan_to_num(weights * factor[..., None]))
        return self.rounded(weights * 256) / 256 if self.where == "weights" else weights

    def mix(self, weights: Array, values: Array) -> Array:
        if self.where != "output" or not weights.size:
            return super().mix(weights, values)
        return np.stack([self.summed(token[..., None] * values, 1) for token in weights])


class UnscaledInFloat16(NumpyEngine):
    """A product that overflows upwards makes its row NaN, and so do all of a row's going downwards."""

    def product(self, problem: Problem, query: Array, keys: Array) -> Array:
        return np.asarray(matmul(query, keys.T).astype(np.float16).astype(np.float64) * problem.scale)

    def attend(self, problem: Problem, tile: Tile) -> Weighed:
        weighed = super().attend(problem, tile)
        kept = (tile.visible & (weighed.product > -np.inf)).any(axis=-1, keepdims=True)
        lost = tile.visible.any(axis=-1, keepdims=True) & ~kept
        # The bound has no use for an infinite product that has no weight.
        product = np.where(np.isinf(weighed.product), 0, weighed.product)
        logits = np.where(np.isinf(weighed.product), -1e9, weighed.logits)
        return Weighed(product, logits, weighed.weights, np.where(lost, np.nan, weighed.output))


class EvenWhenEmpty(NumpyEngine):
    """Hidden keys get a large finite negative logit, so a row that sees none weighs all alike."""

    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        return np.ones((len(queries), len(keys)), bool)

    def attend(self, problem: Problem, tile: Tile) -> Weighed:
        in_reach = super().in_reach(problem, tile.sequence, tile.query_positions, tile.key_positions)
        weighed = super().attend(problem, replace(tile, visible=tile.visible & in_reach[:, None]))
        empty = ~weighed.weights.any(axis=-1, keepdims=True)
        weights = np.where(empty, 1 / max(len(tile.keys), 1), weighed.weights)
        return replace(weighed, weights=weights, output=self.mix(weights, tile.values))


class LseInBase2(NumpyEngine):
    def log_sum_exp(self, logits: Array, sink: Array) -> Array:
        return np.asarray(super().log_sum_exp(logits, sink) / np.log(2))


class LseWithoutSink(NumpyEngine):
    def log_sum_exp(self, logits: Array, sink: Array) -> Array:
        return super().log_sum_exp(logits, np.full_like(sink, -np.inf))


def _bias(change: Callable[[Problem, Array], Array]) -> Changed:
    return Changed(bias=lambda p: None if p.bias is None else change(p, p.bias))


def _slopes(change: Callable[[Problem, Array], Array]) -> Changed:
    return Changed(alibi=lambda p: None if p.alibi is None else change(p, p.alibi))


def _cap(problem: Problem) -> float:
    return problem.softcap or np.inf


def _sink(problem: Problem) -> Array:
    return np.full(problem.query.shape[1], -np.inf) if problem.sink is None else problem.sink


def _group(problem: Problem) -> int:
    return int(problem.query.shape[1] // problem.kv_heads)


FAULTS = [
    Fault("scale ignored", Changed(scale=lambda p: p.query.shape[2] ** -0.5), "-latent", ignores="scale"),
    Fault("softcap ignored", without("softcap"), ignores="softcap"),
    Fault("the bias ignored", without("bias"), ignores="bias"),
    Fault("the sink ignored", without("sink"), ignores="sink"),
    Fault("smooth_softmax ignored", without("sink"), "-sink", ignores="smooth_softmax"),
    Fault("a scale 5% too large", Changed(scale=lambda p: p.scale * 1.05)),
    Fault("log2(e) left in the scale", Changed(scale=lambda p: p.scale / np.log(2))),
    Fault("log2(e) left out of the scale", Changed(scale=lambda p: p.scale * np.log(2))),
    Fault("no scale at all", Changed(scale=lambda p: 1.0)),
    Fault("the scale's sign dropped", Changed(scale=lambda p: abs(p.scale)), "scale -attention"),
    Fault(
        "the default scale on top of the given one",
        Changed(scale=lambda p: p.scale / p.query.shape[2] ** 0.5),
        "scale",
    ),
    Fault(
        "the scale of a head padded to a power of two",
        Changed(scale=lambda p: 2 ** (-np.ceil(np.log2(p.query.shape[2])) / 2)),
        "-scale",
    ),
    Fault("Q ignored", Changed(query=lambda p: np.zeros_like(p.query))),
    Fault("softcap applied before the scale", Changed(softcap=lambda p: _cap(p) * abs(p.scale)), "softcap"),
    Fault("a hard clamp for softcap", HardCap(), "softcap"),
    Fault("the bias added before softcap", BiasBeforeCap(), "softcap bias|alibi"),
    Fault("the bias one column off", _bias(lambda p, bias: np.roll(bias, 1, axis=2)), "bias"),
    Fault(
        "the first entry's bias for all",
        Changed(bias_rows=lambda p: first_sequence_for_all(p, p.bias_rows)),
        "bias batch",
    ),
    Fault("the first head's bias for all", _bias(lambda p, bias: bias[:, :1]), "bias"),
    Fault(
        "the bias scaled like the product",
        _bias(lambda p, bias: bias.astype(np.float64) * p.scale),
        "bias",
    ),
    Fault("the sink scaled like the product", Changed(sink=lambda p: _sink(p) * p.scale), "sink"),
    Fault("the sink capped", Changed(sink=lambda p: _cap(p) * np.tanh(_sink(p) / _cap(p))), "sink softcap"),
    Fault(
        "the sink indexed by KV head",
        Changed(sink=lambda p: _sink(p)[np.arange(len(_sink(p))) // _group(p)]),
        "sink",
    ),
    Fault("the sink counted twice", Changed(sink=lambda p: _sink(p) + np.log(2)), "sink|smooth_softmax"),
    Fault("a logit of 0 in place of the sink", Changed(sink=lambda p: np.zeros_like(_sink(p))), "sink"),
    Fault("a logit of 0 beside the sink", Changed(sink=lambda p: np.logaddexp(_sink(p), 0)), "sink"),
    Fault(
        "smooth softmax always on",
        Changed(sink=lambda p: np.zeros_like(_sink(p))),
        "-paged -sink -smooth_softmax",
    ),
    Fault("ALiBi ignored", without("alibi"), ignores="alibi"),
    Fault("ALiBi with the other sign", _slopes(lambda p, slopes: -slopes), "alibi"),
    Fault("ALiBi scaled like the product", _slopes(lambda p, slopes: slopes * p.scale), "alibi"),
    Fault(
        "the mean of V for a row that sees nothing",
        EvenWhenEmpty(),
        "mask|query_offsets|empty_rows -sink -lse",
    ),
    Fault("the log-sum-exp in base 2", LseInBase2(), "lse"),
    Fault("the sink left out of the log-sum-exp", LseWithoutSink(), "lse sink"),
    Fault("no maximum taken off before exp", NoMaximum()),
    Fault("earlier tiles not rescaled when the maximum rises", NoRescaling()),
    Fault("the output summed in 16 bits", Narrow("output")),
    Fault("the weights summed in 16 bits", Narrow("total")),
    Fault("the weights rounded to 8 bits", Narrow("weights", ml_dtypes.float8_e4m3fn)),
    Fault("the logits rounded to bfloat16", Narrow("logits", ml_dtypes.bfloat16), "-bfloat16"),
    Fault("the unscaled product held in float16", UnscaledInFloat16(), "-bfloat16"),
]
