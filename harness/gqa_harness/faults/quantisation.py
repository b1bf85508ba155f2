"""Faults in a quantised cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references import codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Pool, Problem, Solution

from .fault import Changed, Fault

INTEGER = "int8_cache|int4_cache"
ANY = f"{INTEGER}|float8_cache"


@dataclass
class Rounded(NumpyEngine):
    rounding: Callable[[Array, int, int], Array]  # of the scaled numbers, given the lowest and highest code

    def quantise(self, x: Array, pool: Pool) -> Array:
        assert pool.scale is not None
        scaled = x.astype(np.float32) * (np.float32(1) / pool.scale)
        return self.rounding(scaled.astype(np.float64), *codes.CODE_RANGE[pool.cells.dtype])


@dataclass
class Decoded(NumpyEngine):
    change: Callable[[Array, Array], Array]  # from the codes and their scales to numbers

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        stored = super().read(Pool(pool.cells), slots, head)
        return stored if pool.scale is None else self.change(stored, pool.scale[head])


class ValuesReadUnscaled(NumpyEngine):
    def run(self, problem: Problem) -> Solution:
        self.value_pool = problem.value_pool
        return super().run(problem)

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        return super().read(Pool(pool.cells) if pool is self.value_pool else pool, slots, head)


def _scale_of(pool: Pool | None, other: Pool | None) -> Pool | None:
    return pool and other and replace(pool, scale=other.scale)


def _first_head(problem: Problem) -> Pool:
    scale = problem.key_pool.scale
    return replace(problem.key_pool, scale=None if scale is None else np.broadcast_to(scale[:1], scale.shape))


FAULTS = [
    Fault(
        "codes cut off, not rounded",
        Rounded(lambda x, low, high: np.trunc(x).clip(low, high)),
        f"{INTEGER} -empty_kv",
    ),
    Fault(
        "ties rounded away from zero",
        Rounded(lambda x, low, high: np.trunc(x + np.sign(x) / 2).clip(low, high)),
        f"{INTEGER} -empty_kv",
    ),
    Fault(
        "codes that wrap, and are not clamped",
        Rounded(lambda x, low, high: (np.rint(x) - low) % (high - low + 1) + low),
        f"{INTEGER} -empty_kv",
    ),
    Fault(
        "the lowest code never used",
        Rounded(lambda x, low, high: np.rint(x).clip(-high, high)),
        f"{INTEGER} -empty_kv",
    ),
    Fault(
        "float8 codes clamped to 240",
        Rounded(lambda x, low, high: x.clip(-240, 240).astype(codes.FLOAT8).astype(float)),
        "float8_cache -empty_kv",
    ),
    Fault("codes read without their scale", Decoded(lambda code, scale: code), ANY),
    Fault(
        "codes read with the first channel's scale",
        Decoded(lambda code, scale: code * scale[0]),
        "per_channel_scales",
    ),
    Fault(
        "int4 read as two's complement",
        Decoded(lambda code, scale: (code % 16 - 8) * scale),
        "int4_cache",
    ),
    Fault(
        "the halves of each int4 byte swapped",
        Decoded(lambda code, scale: code[:, np.arange(len(scale)) ^ 1] * scale),
        "int4_cache",
    ),
    Fault(
        "the scales of K and V swapped",
        Changed(
            key_pool=lambda p: _scale_of(p.key_pool, p.value_pool),
            value_pool=lambda p: _scale_of(p.value_pool, p.key_pool),
        ),
        f"{ANY} -mixed_scales -latent -value_size",
    ),
    Fault(
        "K's scale used for V too",
        Changed(value_pool=lambda p: _scale_of(p.value_pool, p.key_pool)),
        f"{ANY} -mixed_scales -latent -value_size",
    ),
    Fault("V's scale ignored", ValuesReadUnscaled(), f"{ANY} -latent"),
    Fault("the first head's K scales for all", Changed(key_pool=_first_head), "per_channel_scales"),
]
