"""From a user's tensor, of any library and on any device, to a NumPy array, and back to torch."""

import contextlib
import sys
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of its types)
import numpy as np

from gqa_references.problem import Array

REFUSALS = (BufferError, ImportError, RuntimeError, TypeError, ValueError)  # to convert a tensor


def as_array(name: str, tensor: Any) -> Array:
    """Read-only, so that nothing of ours can change the tensor. Numbers and lists will do too."""
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(tensor, torch.Tensor):
            array = _from_torch(tensor)
        elif hasattr(tensor, "__dlpack__") and not isinstance(tensor, np.ndarray):
            array = _from_dlpack(tensor)
        else:
            array = np.asarray(tensor)
    except REFUSALS as error:
        raise TypeError(f"{name} cannot be read as a tensor: {error}") from None
    if array.dtype.hasobject or array.dtype.kind in "SUc":
        raise TypeError(
            f"{name} must be a tensor of real numbers, not {type(tensor).__name__} of {array.dtype}"
        )
    array = array.astype(array.dtype.newbyteorder("="), copy=False).view()
    array.flags.writeable = False
    return array


def as_resident(name: str, tensor: Any) -> Array:
    """Like `as_array`, but a large torch tensor stays on its GPU."""
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
        from gqa_references import transfer

        if transfer.stays(tensor) and tensor.is_floating_point() and tensor.itemsize > 1:
            return transfer.download(tensor.detach().resolve_neg(), keep=True)
    return as_array(name, tensor)


def _from_torch(tensor: Any) -> Array:
    import torch

    # The two libraries share no bfloat16 or float8, so every type travels as integers of its size.
    own = tensor.detach()[(..., *(slice(None) if stride else slice(1) for stride in tensor.stride()))]
    bits = own.resolve_neg().cpu().view(getattr(torch, f"int{8 * tensor.itemsize}"))
    if str(tensor.dtype) == "torch.float4_e2m1fn_x2":  # the even channel is the low half of a byte
        pairs = np.broadcast_to(bits.numpy(), tensor.shape)
        return (
            np.stack([pairs & 15, pairs >> 4 & 15], -1).reshape(*pairs.shape[:-1], -1).view("float4_e2m1fn")
        )
    return np.broadcast_to(bits.numpy().view(str(tensor.dtype).removeprefix("torch.")), tensor.shape)


def _from_dlpack(tensor: Any) -> Array:
    """NumPy takes no device memory, bfloat16 or float8. JAX converts those itself, and others need torch."""
    with contextlib.suppress(*REFUSALS):
        return np.from_dlpack(tensor)
    if hasattr(tensor, "__array__"):
        with contextlib.suppress(*REFUSALS):
            return np.asarray(tensor)
    from torch.utils.dlpack import from_dlpack

    return _from_torch(from_dlpack(tensor))


def as_torch(array: Array, device: Any) -> Any:
    import torch

    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name)).to(device)
