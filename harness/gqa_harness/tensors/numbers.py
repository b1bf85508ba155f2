"""Seeded numbers, designed so that faults show. docs/numerics.md gives the reasons."""

import math
import zlib
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from gqa_references import codes
from gqa_references.problem import Array

from ..cases.schema import Design

DTYPES: dict[str, np.dtype[Any]] = {
    "float64": np.dtype(np.float64),
    "float32": np.dtype(np.float32),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "int8": np.dtype(np.int8),
    "int4": codes.INT4,
    "float8": codes.FLOAT8,
    "e5m2": codes.E5M2,
    "float4": codes.FLOAT4,
}
SPARE_POSITIONS = 8  # of the rotary tables, for position_ids to move into
POISON = 256  # far above any real value, and far enough below float16's limit to be summed
# Copying is faster than drawing, so a large tensor repeats its numbers. The period is a prime: two rows
# are alike only if they lie a whole period of rows apart.
PERIOD = 32_771


def stream(seed: int, name: str, *place: int) -> np.random.Generator:
    """Each tensor has a stream of its own, so that nothing else about a case or a run can change it."""
    words = [seed, zlib.crc32(name.encode()), *place]
    # NumPy makes the same stream of an array as of a list, in half the time.
    return np.random.default_rng(np.array(words, np.uint32) if max(words) < 2**32 else words)


def normal(rng: np.random.Generator, *shape: int, dtype: DTypeLike = np.float32) -> Array:
    """The float32 numbers rounded to `dtype`. That is slow, so it comes before they are repeated."""
    if math.prod(shape) <= PERIOD:
        return rng.standard_normal(shape, np.float32).astype(dtype, copy=False)
    return np.resize(rng.standard_normal(PERIOD, np.float32).astype(dtype), shape)


def chances(rng: np.random.Generator, share: float, *shape: int) -> Array:
    """True in about this share of the cells."""
    return np.resize(rng.random(min(math.prod(shape), PERIOD), np.float32) < share, shape)


def values(
    rng: np.random.Generator,
    design: Design,
    tokens: int,
    heads: int,
    size: int,
    dtype: DTypeLike = np.float32,
) -> Array:
    """V for consecutive tokens of one sequence."""
    if design == "dense":
        return normal(rng, tokens, heads, size, dtype=dtype)
    if design == "positive":
        return (1 + rng.random((tokens, heads, size), np.float32)).astype(dtype)
    # One channel for each key, so that a key's weight can be read off the output. The channels are dealt
    # evenly, each round from another start. A thin V gives a key its channel in only one of the heads.
    hands = (heads, size) if design == "coded" else (1, heads * size)
    token = np.arange(tokens)[:, None]
    starts = rng.integers(hands[1], size=(tokens // hands[1] + 1, hands[0]))
    channel = (token + starts[token[:, 0] // hands[1]]) % hands[1]
    coded = np.zeros((tokens, *hands), dtype)
    numbers = _signed(rng, channel.shape)
    if design == "thin":  # a channel's signs take turns, which keeps its sum, and so its bound, small
        numbers = np.abs(numbers) * (-1) ** (token // hands[1] + channel)
    coded[token, np.arange(hands[0]), channel] = numbers
    return coded.reshape(tokens, heads, size)


def poison(rng: np.random.Generator, *shape: int) -> Array:
    return POISON * _signed(rng, shape)


def _signed(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """From 1 to 2 in size."""
    return np.asarray(rng.uniform(1, 2, shape) * (2 * rng.integers(2, size=shape) - 1), np.float32)


def angles(rng: np.random.Generator, positions: int, rotated: int) -> Array:
    """Real rotary tables barely turn their last pairs. Random angles show a wrong position in every one."""
    return rng.uniform(0, 2 * np.pi, (positions + SPARE_POSITIONS, rotated // 2)).astype(np.float32)


def scale(rng: np.random.Generator, dtype: np.dtype[Any], reach: float, shape: tuple[int, ...]) -> Array:
    """Scales whose largest code stands for about `reach`, so that a few numbers are clamped."""
    spread = (0.95, 1.05) if shape == (1,) else (0.7, 1.6)
    return (reach / min(codes.ALL_RANGES[dtype][1], 448) * rng.uniform(*spread, shape)).astype(np.float32)


def convert(numbers: Array, dtype: np.dtype[Any]) -> Array:
    """Numbers that a case spells out, in an input's type. They must fit it."""
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
    lost = converted != numbers if dtype.kind in "iu" else np.isfinite(numbers) & ~np.isfinite(converted)
    if np.any(lost):
        raise ValueError(f"{numbers[lost].flat[0]:g} does not fit the type {dtype}")
    return converted
