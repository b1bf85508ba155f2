"""Moving arrays between NumPy and PyTorch, bit for bit and without copies on the host."""

import warnings

import numpy as np
import torch

from .problem import Array

# The two libraries share no bfloat16 or float8, so every type travels as integers of its size.
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def upload(x: Array, device: torch.device) -> torch.Tensor:
    """A transposed array keeps its layout. On the CPU the tensor may share the array's memory."""
    if not x.size or any(stride < 0 or stride % x.itemsize for stride in x.strides):  # PyTorch refuses these
        x = x.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        bits = torch.from_numpy(x.view(f"i{x.itemsize}"))
    return bits.to(device).view(getattr(torch, x.dtype.name))


def download(x: torch.Tensor) -> Array:
    """A float64 result."""
    if x.is_cpu:
        return x.numpy()
    # NumPy asks for huge pages, which large results fill faster than PyTorch's own memory.
    array = np.empty(x.shape)
    torch.from_numpy(array).copy_(x)
    return array


def as_integers(x: torch.Tensor) -> torch.Tensor:
    return x.view(_INTEGERS[x.itemsize])


def fetch_rows(uploaded: torch.Tensor, cells: Array, slots: Array) -> None:
    """Copy the rows at these slots from an uploaded pool back to its original."""
    places = np.divmod(slots[slots >= 0], cells.shape[1])
    block, row = (upload(x, uploaded.device) for x in places)
    cells[places] = as_integers(uploaded)[block, row].cpu().numpy().view(cells.dtype)
