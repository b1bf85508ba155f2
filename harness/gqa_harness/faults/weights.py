"""Faults between the product of Q and K and the output: scale, cap, bias, sinks and precision."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Array, Outcome, Step

from .fault import Fault, attributes, on_engine, on_input, on_step, without


class BiasBeforeCap(NumpyEngine):
    def logits(self, step: Step, product: Array, bias: Array | None) -> Array:
        return super().logits(step, product if bias is None else product + bias, None)


class HardCap(NumpyEngine):
    def logits(self, step: Step, product: Array, bias: Array | None) -> Array:
        return np.asarray(np.clip(product, -step.softcap, step.softcap) + (0 if bias is None else bias))


class NoMaximum(NumpyEngine):
    def softmax(self, logits: Array, sink: Array | None) -> Array:
        weights = np.exp(logits.astype(np.float32))
        extra = 0 if sink is None else np.exp(sink[:, None])
        return np.asarray(weights / (weights.sum(axis=-1, keepdims=True) + extra), np.float64)


class NoRescaling(NumpyEngine):
    """An online softmax that forgets to shrink the earlier tiles when the maximum rises."""

    def softmax(self, logits: Array, sink: Array | None) -> Array:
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

    def run(self, step: Step) -> Outcome:
        self.narrow = self.dtype or (step.query.dtype if step.query.itemsize == 2 else np.float16)
        return super().run(step)

    def rounded(self, x: Array) -> Array:
        return x.astype(np.float32).astype(self.narrow).astype(np.float64)

    def summed(self, terms: Array, axis: int) -> Array:
        """Each partial sum is rounded."""
        sums = np.add.accumulate(terms.astype(np.float32).astype(self.narrow), axis=axis, dtype=self.narrow)
        return np.asarray(sums.take(-1, axis=axis), np.float64)

    def product(self, step: Step, query: Array, keys: Array) -> Array:
        product = super().product(step, query, keys)
        if self.where == "unscaled":
            return self.rounded(product / step.scale) * step.scale
        return self.rounded(product) if self.where == "logits" else product

    def softmax(self, logits: Array, sink: Array | None) -> Array:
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


def _sink(step: Step) -> Array:
    return np.full(step.query.shape[1], -np.inf) if step.sink is None else step.sink


def _group(step: Step) -> int:
    return int(step.query.shape[1] // step.key_pool.cells.shape[2])


FAULTS = [
    Fault("scale ignored", attributes(scale=0, v_head_size=0), "-latent", ignores="scale"),
    Fault("softcap ignored", attributes(softcap=0), ignores="softcap"),
    Fault("the bias ignored", without("attention_bias"), ignores="bias"),
    Fault("the sink ignored", on_step(sink=lambda s: None), ignores="sink"),
    Fault("smooth_softmax ignored", attributes(smooth_softmax=0), "-sink", ignores="smooth_softmax"),
    Fault("a scale 5% too large", on_step(scale=lambda s: s.scale * 1.05)),
    Fault("no scale at all", on_step(scale=lambda s: 1.0)),
    Fault("the scale's sign dropped", on_step(scale=lambda s: abs(s.scale)), "scale"),
    Fault(
        "the default scale on top of the given one",
        on_step(scale=lambda s: s.scale / s.query.shape[2] ** 0.5),
        "scale",
    ),
    Fault(
        "the scale of a head padded to a power of two",
        on_step(scale=lambda s: 2 ** (-np.ceil(np.log2(s.query.shape[2])) / 2)),
        "-scale",
    ),
    Fault("Q ignored", on_step(query=lambda s: np.zeros_like(s.query))),
    Fault("softcap applied before the scale", on_step(softcap=lambda s: s.softcap * abs(s.scale)), "softcap"),
    Fault("a hard clamp for softcap", on_engine(HardCap()), "softcap"),
    Fault("the bias added before softcap", on_engine(BiasBeforeCap()), "softcap bias"),
    Fault("the bias one column off", on_input("attention_bias", lambda x: np.roll(x, 1, axis=3)), "bias"),
    Fault("the first entry's bias for all", on_input("attention_bias", lambda x: x[:1]), "bias batch"),
    Fault("the first head's bias for all", on_input("attention_bias", lambda x: x[:, :1]), "bias"),
    Fault(
        "the bias scaled like the product",
        on_step(bias=lambda s: s.bias.astype(np.float64) * s.scale if s.bias is not None else None),
        "bias",
    ),
    Fault("the sink scaled like the product", on_step(sink=lambda s: _sink(s) * s.scale), "sink"),
    Fault(
        "the sink capped", on_step(sink=lambda s: s.softcap * np.tanh(_sink(s) / s.softcap)), "sink softcap"
    ),
    Fault(
        "the sink indexed by KV head",
        on_step(sink=lambda s: _sink(s)[np.arange(len(_sink(s))) // _group(s)]),
        "sink",
    ),
    Fault("the sink counted twice", on_step(sink=lambda s: _sink(s) + np.log(2)), "sink|smooth_softmax"),
    Fault("a logit of 0 in place of the sink", on_step(sink=lambda s: np.zeros_like(_sink(s))), "sink"),
    Fault("a logit of 0 beside the sink", on_step(sink=lambda s: np.logaddexp(_sink(s), 0)), "sink"),
    Fault("smooth softmax always on", attributes(smooth_softmax=1), "gqa -sink -smooth_softmax"),
    Fault("no maximum taken off before exp", on_engine(NoMaximum())),
    Fault("earlier tiles not rescaled when the maximum rises", on_engine(NoRescaling())),
    Fault("the output summed in 16 bits", on_engine(Narrow("output"))),
    Fault("the weights summed in 16 bits", on_engine(Narrow("total"))),
    Fault("the weights rounded to 8 bits", on_engine(Narrow("weights", ml_dtypes.float8_e4m3fn))),
    Fault("the logits rounded to bfloat16", on_engine(Narrow("logits", ml_dtypes.bfloat16)), "-bfloat16"),
    Fault("the unscaled product held in float16", on_engine(Narrow("unscaled", np.float16)), "-bfloat16"),
]
