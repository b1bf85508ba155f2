"""A plain attention function. The harness prepares its arguments, and this only makes the call."""

import importlib
import sys
from typing import Any

import numpy as np

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor


class NumpyArrays:
    def describe(self) -> dict[str, Any]:
        return {"versions": {"numpy": np.__version__}, "device": cpu_name()}

    def give(self, tensor: Tensor) -> Any:
        return tensor.array().copy()

    def take(self, value: Any) -> Tensor:
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise Stop("wrong", f"the kernel returned {type(value).__name__}, not a NumPy array of numbers")
        return Tensor.of(value)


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

    def give(self, tensor: Tensor) -> Any:
        given = self.torch.empty(tensor.shape, dtype=getattr(self.torch, tensor.dtype))
        given.view(-1).view(self.torch.uint8).numpy()[:] = tensor.data
        return given.cuda() if self.on_gpu else given

    def take(self, value: Any) -> Tensor:
        if not isinstance(value, self.torch.Tensor):
            raise Stop("wrong", f"the kernel returned {type(value).__name__}, not a torch tensor")
        data = value.detach().cpu().contiguous().reshape(-1).view(self.torch.uint8).numpy()
        return Tensor(str(value.dtype).removeprefix("torch."), tuple(value.shape), data)


class KernelRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        sys.path[:0] = config["user_path"]
        importlib.import_module("ml_dtypes")  # teaches NumPy bfloat16
        self.module = importlib.import_module(config["module"])
        kernel: Any = getattr(self.module, config["function"], None)
        if not isinstance(getattr(kernel, "features", None), frozenset):
            raise Stop("crash", f"{config['module']} has no declared kernel {config['function']}")
        self.kernel: Any = kernel
        self.options = dict(config["options"])
        device = self.options.pop("device", self.kernel.device)
        self.arrays = NumpyArrays() if device == "numpy" else TorchArrays(device, config["gpu"])

    def describe(self) -> dict[str, Any]:
        description = self.arrays.describe()
        if version := getattr(self.module, "__version__", None):
            description["versions"] = {self.module.__name__: str(version), **description["versions"]}
        return description | {"details": self.options, "declared": sorted(self.kernel.features)}

    def run(self, request: Request) -> Reply:
        """The feeds are the function's tensor arguments, and the attributes its others."""
        given = {name: self.arrays.give(feed) for name, feed in request.feeds.items()}
        keywords = {**self.options, **request.attributes, **given}
        positional = [keywords.pop(name) for name in "qkv"]
        try:
            returned = self.kernel(*positional, **keywords)
        except NotImplementedError as error:
            raise Stop("unsupported", str(error) or "not implemented") from None
        except Exception as error:
            raise Stop("refused", f"{type(error).__name__}: {error}") from None
        output, (dtype, shape) = self.arrays.take(returned), request.outputs["output"]
        if (output.dtype, list(output.shape)) != (dtype, shape):
            found = f"{output.dtype} {list(output.shape)}"
            raise Stop("wrong", f"the kernel returned {found}, but {dtype} {shape} is due")
        damaged = tuple(
            f"changed its input {name}"
            for name, feed in request.feeds.items()
            if not np.array_equal(self.arrays.take(given[name]).data, feed.data)
        )
        return Reply({"output": output}, damaged)


def start(config: dict[str, Any]) -> KernelRuntime:
    return KernelRuntime(config)
