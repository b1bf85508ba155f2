"""An array that stays on the GPU, so that code written for NumPy can judge a large result where it lies."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from .problem import Array

# What runs on the device. Each means the same in both libraries, for NaN and infinity too.
UFUNCS: dict[np.ufunc, Callable[..., torch.Tensor]] = {
    np.add: torch.add,
    np.subtract: torch.subtract,
    np.multiply: torch.multiply,
    np.divide: torch.divide,
    np.reciprocal: torch.reciprocal,
    np.sqrt: torch.sqrt,
    np.minimum: lambda x, most: x.clamp(max=most),
    np.vecdot: lambda a, b: a.norm(dim=-1).square() if a is b else torch.linalg.vecdot(a, b),
    np.absolute: torch.absolute,
    np.isnan: torch.isnan,
    np.isinf: torch.isinf,
    np.isfinite: lambda x: x.abs() < torch.inf,
    np.equal: torch.eq,
    np.not_equal: torch.ne,
    np.greater: torch.gt,
    np.less_equal: torch.le,
    np.invert: torch.bitwise_not,
    np.bitwise_and: torch.bitwise_and,
    np.bitwise_or: torch.bitwise_or,
}


@functools.cache
def _numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    return np.dtype(str(dtype).removeprefix("torch."))


class Resident(NDArrayOperatorsMixin):
    """Views, indexing and UFUNCS give another Resident. A reduction brings back its result.

    Any other NumPy function gets a copy on the host, which is slow but right.
    """

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim
        self.size, self.itemsize = tensor.numel(), tensor.itemsize
        self.dtype = _numpy_type(tensor.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        # NumPy asks for huge pages, which large results fill faster than PyTorch's own memory.
        bits = np.empty(self.shape, f"i{self.itemsize}")
        torch.from_numpy(bits).copy_(self.tensor.view(getattr(torch, f"int{8 * self.itemsize}")))
        return bits.view(self.dtype).astype(dtype or self.dtype, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        (out,) = keywords.pop("out", [None])
        if ufunc in UFUNCS and method == "__call__" and not keywords and not np.isscalar(inputs[0]):
            result = Resident(UFUNCS[ufunc](*map(self._beside, inputs)))
        else:
            result = getattr(ufunc, method)(*map(np.asarray, inputs), **keywords)
        if out is None:
            return result
        out[...] = result
        return out

    def _beside(self, x: Any) -> Any:
        """An operand or an index, on the same device."""
        if isinstance(x, Resident):
            return x.tensor
        if isinstance(x, tuple):
            return tuple(map(self._beside, x))
        if isinstance(x, np.ndarray):
            return torch.from_numpy(x.copy()).to(self.tensor.device)
        return x.item() if isinstance(x, np.generic) else x

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __getitem__(self, index: Any) -> Any:
        part = self.tensor[self._beside(index)]
        return Resident(part) if part.ndim else np.asarray(Resident(part))[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[self._beside(index)] = self._beside(value)

    def reshape(self, *shape: Any) -> "Resident":
        return Resident(self.tensor.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> "Resident":
        return Resident(self.tensor.swapaxes(first, second))

    def transpose(self, order: list[int]) -> "Resident":
        return Resident(self.tensor.permute(order))

    def astype(self, dtype: Any) -> "Resident":
        """The copy is in row order, like a solution. Kernels are slower on operands of mixed orders."""
        own = getattr(torch, np.dtype(dtype).name)
        return Resident(self.tensor.to(own, copy=True, memory_format=torch.contiguous_format))

    def copy(self) -> "Resident":
        return Resident(self.tensor.clone())

    def max(self, axis: int | None = None, initial: float = -np.inf) -> Any:
        if not self.size:
            return np.asarray(self).max(axis, initial=initial)
        return np.maximum(np.asarray(Resident(self.tensor.amax(() if axis is None else axis))), initial)

    def any(self, axis: int | None = None) -> Any:
        return np.asarray(Resident(self.tensor.any(axis)))[()]

    def all(self) -> bool:
        return bool(self.tensor.all())

    def sum(self, axis: int | None = None) -> Any:
        return np.asarray(Resident(self.tensor.sum(axis)))[()]
