"""The numbers in a tensor of any type. NumPy lacks bfloat16 and float8, so those are read from their bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EXTRA_TYPES = {"bfloat16": "u2", "float8_e4m3fn": "u1", "float8_e5m2": "u1"}
CODES = ("int8", "uint8", "float8_e4m3fn")  # the types of a quantised cache; uint8 holds two int4 codes


def dtype_named(name: str) -> np.dtype[Any]:
    """Where ml_dtypes has not taught NumPy a type, a record of its bits stands in, under its name."""
    return np.dtype(
        [(name, EXTRA_TYPES[name])] if name in EXTRA_TYPES and name not in np.sctypeDict else name
    )


def name_of(dtype: np.dtype[Any]) -> str:
    return dtype.names[0] if dtype.names else dtype.name


def _float8_table() -> Array:
    bits = np.arange(128)
    exponent, fraction = bits >> 3, bits & 7
    sizes = np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 10)
    sizes[127] = np.nan
    return np.concatenate([sizes, -sizes]).astype(np.float32)


_FLOAT8 = _float8_table()


def decode(tensor: Array) -> Array:
    """The values, or the codes of a quantised cache, in a floating-point type that holds them exactly."""
    name = name_of(tensor.dtype)
    if name == "bfloat16" and isinstance(tensor, np.ndarray):
        return (tensor.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if name == "float8_e4m3fn":
        return np.asarray(_FLOAT8[tensor.view(np.uint8)])
    if name == "uint8":
        halves = np.stack([tensor & 15, tensor >> 4], axis=-1)
        return halves.reshape(*tensor.shape[:-1], 2 * tensor.shape[-1]).astype(np.float32) - 8
    return tensor.astype(np.float64 if name == "float64" else np.float32)
