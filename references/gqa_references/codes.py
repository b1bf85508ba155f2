"""How numbers are held in a cache: as floats, or as int8, fp8 or packed int4 codes."""

from typing import Any

import ml_dtypes
import numpy as np

from .problem import Array, Pool

FLOAT8 = np.dtype(ml_dtypes.float8_e4m3fn)
E5M2 = np.dtype(ml_dtypes.float8_e5m2)
FLOAT4 = np.dtype(ml_dtypes.float4_e2m1fn)  # one code to a byte
INT4 = np.dtype(np.uint8)  # two codes to a byte
CODE_RANGE: dict[np.dtype[Any], tuple[int, int]] = {
    np.dtype(np.int8): (-128, 127),
    INT4: (-8, 7),
    FLOAT8: (-448, 448),
}
# Engines read these only as numbers; see `Pool.dequantised_from`.
ALL_RANGES = CODE_RANGE | {E5M2: (-57344, 57344), FLOAT4: (-6, 6)}


def quantise(x: Array, scale: Array, dtype: np.dtype[Any]) -> Array:
    """The code of each number, as float64. The contract asks for float32 arithmetic here."""
    scaled = np.clip(x.astype(np.float32) * (np.float32(1) / scale), *ALL_RANGES[dtype])
    codes: Array = np.rint(scaled) if dtype in (np.int8, INT4) else scaled.astype(dtype)
    return codes.astype(np.float64)


def dequantised(cells: Array, scale: Array) -> Pool:
    """`scale` broadcasts to the cells, except that each scale may be for an equal block of channels."""
    numbers = unpack(cells)
    numbers *= scale.repeat(numbers.shape[-1] // scale.shape[-1], -1) if scale.shape[-1] > 1 else scale
    return Pool(numbers, dequantised_from=cells.dtype)


def pack(x: Array, dtype: np.dtype[Any]) -> Array:
    """Cells that hold the given numbers or codes."""
    if dtype == INT4:
        nibbles = (x + 8).astype(np.uint8)
        packed: Array = nibbles[..., 0::2] | (nibbles[..., 1::2] << 4)
        return packed
    if x.dtype == dtype:
        return x
    # Going through float32 makes every engine round alike.
    return x.astype(np.float64 if dtype == np.float64 else np.float32, copy=False).astype(dtype)


def unpack(cells: Array) -> Array:
    """The numbers or codes in some cells, as float64."""
    if cells.dtype == INT4:
        nibbles = np.stack([cells & 15, cells >> 4], axis=-1)
        return nibbles.reshape(*cells.shape[:-1], 2 * cells.shape[-1]).astype(np.float64) - 8
    return cells.astype(np.float64)
