"""Faults in a quantised cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references import codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Array, Pool

from ..models.call import Call
from .fault import Fault, on_call, on_engine, on_input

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


def _swapped_scales(call: Call) -> Call:
    return replace(
        call, inputs={**call.inputs, "k_scale": call.inputs["v_scale"], "v_scale": call.inputs["k_scale"]}
    )


def _other_prompt(call: Call) -> Call:
    return replace(
        call, conventions=replace(call.conventions, fresh_prompt=not call.conventions.fresh_prompt)
    )


def _first_head(scale: Array) -> Array:
    return np.broadcast_to(scale.ravel()[: scale.shape[-1]], scale.shape)


FAULTS = [
    Fault(
        "codes cut off, not rounded",
        on_engine(Rounded(lambda x, low, high: np.trunc(x).clip(low, high))),
        INTEGER,
    ),
    Fault(
        "ties rounded away from zero",
        on_engine(Rounded(lambda x, low, high: np.trunc(x + np.sign(x) / 2).clip(low, high))),
        INTEGER,
    ),
    Fault(
        "codes that wrap, and are not clamped",
        on_engine(Rounded(lambda x, low, high: (np.rint(x) - low) % (high - low + 1) + low)),
        INTEGER,
    ),
    Fault(
        "the lowest code never used",
        on_engine(Rounded(lambda x, low, high: np.rint(x).clip(-high, high))),
        INTEGER,
    ),
    Fault(
        "float8 codes clamped to 240",
        on_engine(Rounded(lambda x, low, high: x.clip(-240, 240).astype(codes.FLOAT8).astype(float))),
        "float8_cache",
    ),
    Fault("codes read without their scale", on_engine(Decoded(lambda code, scale: code)), ANY),
    Fault(
        "codes read with the first channel's scale",
        on_engine(Decoded(lambda code, scale: code * scale[0])),
        "per_channel_scales",
    ),
    Fault(
        "int4 read as two's complement",
        on_engine(Decoded(lambda code, scale: (code % 16 - 8) * scale)),
        "int4_cache",
    ),
    Fault(
        "the halves of each int4 byte swapped",
        on_engine(Decoded(lambda code, scale: code[:, np.arange(len(scale)) ^ 1] * scale)),
        "int4_cache",
    ),
    Fault("the scales of K and V swapped", on_call(_swapped_scales), f"{ANY} -mixed_scales -latent"),
    Fault("the first head's K scales for all", on_input("k_scale", _first_head), "per_channel_scales"),
    Fault("the other convention for a quantised first prompt", on_call(_other_prompt), f"{ANY} gqa prompt"),
]
