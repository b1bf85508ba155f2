"""The arrays that a kernel asked for: NumPy's, or torch's on a device."""

from typing import Any

import numpy as np

from gqa_references.step import Array

from ..base import Stopped
from ..worker.protocol import cpu_name


class NumpyArrays:
    def describe(self) -> dict[str, Any]:
        return {"versions": {"numpy": np.__version__}, "device": cpu_name()}

    def give(self, array: Array) -> Any:
        return array.copy()

    def take(self, value: Any) -> Array:
        if not isinstance(value, np.ndarray):
            raise Stopped("wrong", f"the kernel returned {type(value).__name__}, not a NumPy array")
        return value


class TorchArrays:
    def __init__(self, device: str, gpu: int) -> None:
        import torch

        self.torch = torch
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        self.on_gpu = device == "cuda" or (device == "any" and torch.cuda.is_available())
        if self.on_gpu:
            if not torch.cuda.is_available():
                raise RuntimeError(f"the kernel needs a GPU, and torch {torch.__version__} sees none")
            torch.cuda.set_device(gpu % torch.cuda.device_count())

    def describe(self) -> dict[str, Any]:
        device = self.torch.cuda.get_device_name() if self.on_gpu else cpu_name()
        return {"versions": {"torch": str(self.torch.__version__)}, "device": device}

    def give(self, array: Array) -> Any:
        # By way of bytes, as torch does not read NumPy's bfloat16.
        raw = self.torch.from_numpy(array.copy().reshape(-1).view(np.uint8))
        tensor = raw.view(getattr(self.torch, array.dtype.name)).reshape(array.shape)
        return tensor.cuda() if self.on_gpu else tensor

    def take(self, value: Any) -> Array:
        if not isinstance(value, self.torch.Tensor):
            raise Stopped("wrong", f"the kernel returned {type(value).__name__}, not a torch tensor")
        raw = value.detach().cpu().contiguous().reshape(-1).view(self.torch.uint8).numpy()
        return raw.view(str(value.dtype).removeprefix("torch.")).reshape(value.shape)
