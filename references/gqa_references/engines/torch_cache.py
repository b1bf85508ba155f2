"""What comes before attention, in PyTorch: the norm, rotary, and writing and reading the cache.

It follows cache.py, and the first half of bound.py, which explain the arithmetic.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import bound, codes, transfer
from ..arithmetic import Precision
from ..problem import Array, Bounded, Norm, Pool, Rotary
from .cache import Caching


class BoundedTensor(NamedTuple):
    """A `Bounded` on the device."""

    expected: Tensor
    bound: Tensor

    @classmethod
    def zeros(cls, *shape: int, device: torch.device) -> "BoundedTensor":
        expected = torch.zeros(shape, dtype=torch.float64, device=device)
        return cls(expected, torch.zeros_like(expected))

    def download(self, keep: bool, noise: Tensor | None = None) -> Bounded:
        return transfer.bounded(self.expected, self.bound, noise, keep)


def prepare(
    new: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision, device: torch.device
) -> BoundedTensor:
    """New tokens on the device, after the norm and then rotary."""
    rounding, tiny = precision.rounding, precision.tiny

    def upload(array: Array) -> Tensor:
        return transfer.upload(array, device).to(torch.float64, copy=True)

    x = upload(new)
    error = torch.zeros_like(x)
    if norm:
        mean_square = x.square().mean(dim=-1, keepdim=True)
        x = x * upload(norm.weight) / (mean_square + norm.epsilon).sqrt()
        error = 2 * rounding * x.abs() + 2 * tiny
    if rotary and len(x):
        cos, sin = upload(rotary.cos[rotary.positions, None]), upload(rotary.sin[rotary.positions, None])
        first, second = Caching().pairs(rotary)
        a, b = x[..., first], x[..., second]
        a_error = error[..., first] + 2 * rounding * a.abs()
        b_error = error[..., second] + 2 * rounding * b.abs()
        x[..., first], x[..., second] = a * cos - b * sin, b * cos + a * sin
        error[..., first] = a_error * cos.abs() + b_error * sin.abs() + 3 * tiny
        error[..., second] = b_error * cos.abs() + a_error * sin.abs() + 3 * tiny
    return BoundedTensor(x, error)


class TorchPool:
    """A pool on the device."""

    def __init__(self, pool: Pool, device: torch.device) -> None:
        self.original = pool
        self.cells = transfer.upload(pool.cells, device)
        self.scale = None if pool.scale is None else transfer.upload(pool.scale, device)

    def store(self, new: BoundedTensor, slots: Array) -> BoundedTensor:
        """Write new rows, here and in the original. Returns what the pool should now hold for them."""
        if self.scale is not None:
            inexact = torch.frexp(self.scale.abs())[0] != 0.5
            error = new.bound + bound.FLOAT32_ROUNDING * new.expected.abs() * inexact
            low, code, high = (self._quantise(new.expected + side * error, self.scale) for side in (-1, 0, 1))
            new = BoundedTensor(code, torch.maximum((high - code).abs(), (code - low).abs()))
        stored = transfer.upload(np.flatnonzero(slots >= 0), self.cells.device)
        places = self._places(transfer.upload(slots, self.cells.device)[stored])
        transfer.as_integers(self.cells)[places] = transfer.as_integers(self._pack(new.expected[stored]))
        transfer.fetch_rows(self.cells, self.original.cells, slots)
        return new

    def read(self, slots: Tensor, head: int) -> Tensor:
        cells = transfer.as_integers(self.cells)[:, :, head][self._places(slots)].view(self.cells.dtype)
        if cells.dtype == torch.uint8:
            cells = torch.stack([cells & 15, cells >> 4], dim=-1).flatten(1).double() - 8
        return cells.double() if self.scale is None else cells.double() * self.scale[head]

    def in_numbers(self, error: Tensor) -> Tensor:
        """A bound of stored rows, which counts in codes if the pool is quantised."""
        return error if self.scale is None else error * self.scale.abs()

    def _places(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        return slots // self.cells.shape[1], slots % self.cells.shape[1]

    def _quantise(self, x: Tensor, scale: Tensor) -> Tensor:
        dtype = self.original.cells.dtype
        scaled = (x.float() * scale.reciprocal()).clamp(*codes.CODE_RANGE[dtype])
        return (scaled.to(self.cells.dtype) if dtype == codes.FLOAT8 else scaled.round()).double()

    def _pack(self, x: Tensor) -> Tensor:
        if self.cells.dtype == torch.uint8:
            return (x[..., 0::2] + 8 + 16 * (x[..., 1::2] + 8)).to(torch.uint8)
        return x if self.cells.dtype == torch.float64 else x.float().to(self.cells.dtype)
