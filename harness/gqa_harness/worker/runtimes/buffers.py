"""Memory for IO binding, with a guard band on each side."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..wire import Tensor

GUARD = 4096  # bytes; keeps the alignment that kernels count on
FILL = 0xFF  # NaN in every floating-point type, so a stray read shows
# What an output holds before the run. These are signalling NaNs, which any arithmetic changes, so a cell that
# was never written can be told from one that was computed from such a cell. Integer caches have no
# NaN, and get a code that is neither 0 nor where a wrong value saturates, as FILL is in int4.
UNWRITTEN: dict[str, np.unsignedinteger[Any]] = {
    "float64": np.uint64(0xFFF5A5A5A5A5A5A5),
    "float32": np.uint32(0xFFA5A5A5),
    "float16": np.uint16(0xFDA5),
    "bfloat16": np.uint16(0xFFA5),
    "int8": np.uint8(0xA5),
    "uint8": np.uint8(0xA5),
}
# ONNX's numbers and the sizes of the types that NumPy lacks.
EXTRA_TYPES = {"bfloat16": (16, 2), "float8_e4m3fn": (17, 1)}


class Buffer:
    """A buffer in host memory. One on a device overrides `address`, `upload` and `download`."""

    device = ("cpu", 0)

    def __init__(self, dtype: str, shape: Sequence[int]) -> None:
        self.dtype, self.shape = dtype, tuple(shape)
        size = self.size_of(dtype, shape)
        spare = np.empty(size + 2 * GUARD + 64, np.uint8)
        self.image: NDArray[np.uint8] = spare[-spare.ctypes.data % 64 :][: size + 2 * GUARD]

    @staticmethod
    def size_of(dtype: str, shape: Sequence[int]) -> int:
        """In bytes."""
        cell = EXTRA_TYPES[dtype][1] if dtype in EXTRA_TYPES else np.dtype(dtype).itemsize
        return math.prod(shape) * cell

    def address(self) -> int:
        return self.image.ctypes.data

    def upload(self) -> None: ...

    def download(self) -> NDArray[np.uint8]:
        return self.image

    def write(self, tensor: Tensor | None) -> None:
        self.image[:GUARD] = self.image[-GUARD:] = FILL
        data = UNWRITTEN.get(self.dtype, np.uint8(FILL)) if tensor is None else tensor.data
        self.image[GUARD:-GUARD].view(data.dtype)[:] = data
        self.upload()

    def read(self) -> tuple[Tensor, bool]:
        """The contents, and whether the guard bands are whole."""
        image = self.download()
        whole = image[:GUARD].min() == FILL and image[-GUARD:].min() == FILL
        return Tensor(self.dtype, self.shape, image[GUARD:-GUARD]), bool(whole)

    def binding(self) -> tuple[Any, ...]:
        """The arguments of `bind_input` and `bind_output` that follow the name."""
        element = EXTRA_TYPES[self.dtype][0] if self.dtype in EXTRA_TYPES else np.dtype(self.dtype).type
        return *self.device, element, list(self.shape), self.address() + GUARD
