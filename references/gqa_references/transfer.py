"""Moving arrays between NumPy and PyTorch, bit for bit and without copies on the host."""

import warnings
from typing import cast

import numpy as np
import torch

from .problem import Array, Bounded, unbroadcast
from .resident import Resident

# The two libraries share no bfloat16 or float8, so every type travels as integers of its size.
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
WORTH_KEEPING = 2**18  # elements; fewer are judged sooner on the host


def upload(x: Array, device: torch.device) -> torch.Tensor:
    """A transposed or broadcast array keeps its layout. The tensor may share its memory."""
    if isinstance(resident := cast(object, x), Resident):
        tensor = resident.tensor.to(device)
        return tensor if _has_aligned_rows(tensor) else tensor.clone(memory_format=torch.contiguous_format)
    if (own := unbroadcast(x)).size < x.size:
        return upload(own, device).expand(x.shape)
    if not x.size or any(stride < 0 or stride % x.itemsize for stride in x.strides):  # PyTorch refuses these
        x = x.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        bits = torch.from_numpy(x.view(f"i{x.itemsize}"))
    return bits.to(device).view(getattr(torch, x.dtype.name))


def _has_aligned_rows(x: torch.Tensor) -> bool:
    """As in a copy: the pack reads 16 bytes at a time, and counts on strides of whole rows."""
    *strides, step = x.stride()
    return step == 1 and x.data_ptr() % 16 == 0 and not any(each % max(x.shape[-1], 1) for each in strides)


def stays(x: torch.Tensor) -> bool:
    return x.is_cuda and x.numel() >= WORTH_KEEPING


def download(x: torch.Tensor, keep: bool = False) -> Array:
    """A float64 result. With `keep`, a large one stays on the GPU."""
    if keep and stays(x):
        return cast(Array, Resident(x))
    return x.numpy() if x.is_cpu else np.asarray(Resident(x))


def bounded(expected: torch.Tensor, bound: torch.Tensor, noise: torch.Tensor | None, keep: bool) -> Bounded:
    """Its arrays stay on the GPU together, or none does."""
    kept = keep and stays(expected)
    tensors = (expected, bound) if noise is None else (expected, bound, noise)
    return Bounded(*(cast(Array, Resident(x)) if kept else download(x) for x in tensors))


def as_integers(x: torch.Tensor) -> torch.Tensor:
    return x.view(_INTEGERS[x.itemsize])


def fetch_rows(uploaded: torch.Tensor, cells: Array, slots: Array) -> None:
    """Copy the rows at these slots from an uploaded pool back to its original."""
    places = np.divmod(slots[slots >= 0], cells.shape[1])
    block, row = (upload(x, uploaded.device) for x in places)
    cells[places] = as_integers(uploaded)[block, row].cpu().numpy().view(cells.dtype)
