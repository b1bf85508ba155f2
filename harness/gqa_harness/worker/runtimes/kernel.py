"""A plain attention function. The harness prepares its arguments, and this only makes the call.

A request's feeds are the function's tensors. Its attributes are `keywords`, the other arguments, `views`, and
`replanned` if another run is to come first.
"""

import importlib
import inspect
import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ...features import arguments_of
from ...judge.numbers import dtype_named
from ..protocol import Reply, Request, Stop
from ..timing import on_host, seconds_of
from ..wire import Tensor, Tensors
from .in_python import declining, look_first_in, trace_of
from .kernel_memory import Arena, NumpyArrays, TorchArrays, View

MISDECLARED = "the function does not fit its declaration: "
OPTIONAL = ("dsink", "dbias")  # gradients that a kernel need not give


class KernelRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        name, shipped = config["module"], config["module"].startswith(".")
        self.users = [] if shipped else [name]
        kernel: Any = config.get("kernel")  # itself, in the user's own process
        self.module = (
            sys.modules.get(name) if kernel else self._import(name, config["user_path"] * (not shipped))
        )
        kernel = kernel or getattr(self.module, config["function"], None)
        if not isinstance(getattr(kernel, "features", None), frozenset):
            raise Stop("crash", f"{name} has no declared kernel {config['function']}")
        self.kernel: Any = kernel
        self.users += [] if shipped else [str(getattr(kernel.function, "__module__", ""))]
        self.options = dict(config["options"])
        device = self.options.pop("device", self.kernel.device)
        self.options.pop("repeat_steps", None)
        self._check_signature()
        if device == "numpy":
            importlib.import_module("ml_dtypes")  # teaches NumPy bfloat16
        gpu = None if "kernel" in config else config["gpu"]
        self.arrays = NumpyArrays() if device == "numpy" else TorchArrays(device, gpu)

    def _import(self, name: str, path: list[str]) -> Any:
        look_first_in(path)  # none for a shipped one, whose release the user's packages must not hide
        try:
            return importlib.import_module(name, __package__)
        except Exception as error:
            raise Stop("crash", f"{type(error).__name__}: {error}{self._trace(error)}") from None

    def _trace(self, error: Exception) -> str:
        return trace_of(error, self.users) if self.users else ""

    def _check_signature(self) -> None:
        keywords = dict.fromkeys(["scale", *arguments_of(self.kernel.features), *self.options])
        try:
            inspect.signature(self.kernel.function, follow_wrapped=False).bind(*"qkv", **keywords)
        except TypeError as error:
            called = f"{MISDECLARED}it is called with (q, k, v, *, {', '.join(keywords)})"
            raise Stop("crash", f"{called}: {error}") from None

    def describe(self) -> dict[str, Any]:
        description = self.arrays.describe()
        if version := getattr(self.module, "__version__", None):
            description["versions"] = {
                self.users[0] if self.users else str(getattr(self.module, "__name__", "")): str(version),
                **description["versions"],
            }
        description["versions"] = getattr(self.module, "VERSIONS", {}) | description["versions"]
        return description | {
            "device": getattr(self.module, "DEVICE_NAME", description["device"]),
            "details": self.options,
            "declared": sorted(self.kernel.features),
            "arithmetic": sorted(self.kernel.arithmetic),
            "block_size": self.kernel.block_size,
            "without": self.kernel.without,
            "limits": {
                name: {"range": (sizes.start, sizes.stop, sizes.step)} if isinstance(sizes, range) else sizes
                for name, sizes in self.kernel.limits.items()
            },
        }

    def run(self, request: Request) -> Reply:
        views = {name: View(*view) for name, view in request.attributes["views"].items()}
        keywords = {**self.options, **request.attributes["keywords"]}
        wanted = [name for name in request.outputs if name.startswith("d")]
        if request.attributes.get("replanned"):  # its memory stays in use, so that the addresses change
            first = Arena(self.arrays, _other_numbers(request.feeds), views)
            self._call(keywords | first.given, wanted)
        arena = Arena(self.arrays, request.feeds, views)
        dtype, shape = request.outputs["output"]
        arena.poison_free_memory(dtype_named(dtype).itemsize * math.prod(shape or ()))
        parts = self._call(keywords | arena.given, wanted)
        written, damaged = arena.collect(request.in_place)
        if lacked := next((name for name in OPTIONAL if name in wanted and parts.get(name) is None), ""):
            raise Stop("unsupported", f"the kernel gives no {lacked}; declare without=[{lacked!r}]")
        outputs = {name: self._taken(name, parts.get(name), *due) for name, due in request.outputs.items()}
        if not request.timed:
            return Reply(written | outputs, damaged)
        seconds = seconds_of(lambda: self._call(keywords | arena.given, wanted), self._clock)
        return Reply(written | outputs, damaged, seconds=seconds)

    def _clock(self, call: Callable[[], object], count: int) -> float:
        if not (isinstance(self.arrays, TorchArrays) and self.arrays.on_gpu):
            return on_host(call, count)
        cuda: Any = self.arrays.torch.cuda
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        start.record()
        on_host(call, count)
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def _call(self, arguments: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        """The results by name, with the gradients that are `wanted`."""
        declared, torch = self.kernel.features, getattr(self.arrays, "torch", None)
        by_autograd = bool(wanted) and "autograd" in declared
        dout = arguments.pop("dout") if by_autograd else None
        leaves = {name: arguments[name[1:]].requires_grad_() for name in wanted if by_autograd}
        positional = [arguments.pop(name) for name in "qkv"]
        try:
            with torch.set_grad_enabled(by_autograd) if torch else nullcontext():
                returned = self.kernel(*positional, **arguments)
            parts = _parts(returned, "lse" in declared, bool(wanted) and not by_autograd)
            return parts | (_differentiated(torch, parts["output"], leaves, dout) if by_autograd else {})
        except Stop:
            raise
        except Exception as error:
            refused = Stop("refused", f"{type(error).__name__}: {error}{self._trace(error)}")
            raise declining(error, self.users) or refused from None

    def _taken(self, name: str, value: Any, dtype: str, shape: list[int] | None) -> Tensor:
        tensor = self.arrays.take(value)
        if tensor is None:
            found = "None" if value is None else f"a {type(value).__module__}.{type(value).__name__}"
            raise _misdeclared(f"its {name} is {found}, but its device calls for {self.arrays.kind}")
        assert shape is not None
        if (tensor.dtype, list(tensor.shape)) == (dtype, shape):
            return tensor
        text = f"its {name} is {tensor.dtype} {list(tensor.shape)}, where {dtype} {shape} is due"
        # The same numbers in another type or layout follow another convention. Fewer or more are a fault.
        if math.prod(tensor.shape) == math.prod(shape):
            raise _misdeclared(text)
        raise Stop("wrong", text)


def _parts(returned: Any, with_lse: bool, with_gradients: bool) -> dict[str, Any]:
    several = isinstance(returned, tuple | list)
    found = f"a {type(returned).__name__} of {len(returned)}" if several else "one value"
    names = ["output", *["lse"] * with_lse, *["gradients"] * with_gradients]
    if several and len(names) == 1:
        raise _misdeclared(
            f'it returned {found}; return the output alone, or declare "lse" for (output, lse)'
        )
    if len(names) > 1 and not (several and len(returned) == len(names)):
        raise _misdeclared(f'it returned {found}, but "{names[-1]}" calls for ({", ".join(names)})')
    parts = dict(zip(names, returned if several else [returned], strict=True))
    gradients = parts.pop("gradients", {})
    if with_gradients and not (isinstance(gradients, dict) and gradients.keys() >= {"dq", "dk", "dv"}):
        raise _misdeclared("with a dout, its last result must be a dict that holds dq, dk and dv")
    return {**gradients, **parts}


def _differentiated(torch: Any, output: Any, leaves: dict[str, Any], dout: Any) -> dict[str, Any]:
    if not isinstance(output, torch.Tensor) or output.shape != dout.shape:
        return {}  # `_taken` tells what is wrong with it
    if not output.requires_grad:
        raise _misdeclared('it declares "autograd", but its output has no graph that leads to q, k and v')
    found = torch.autograd.grad(output, list(leaves.values()), dout.to(output.dtype), allow_unused=True)
    # No gradient for Q, K or V is a gradient of 0, which a trainer would get without a word.
    return {
        name: torch.zeros_like(leaves[name]) if gradient is None and name not in OPTIONAL else gradient
        for name, gradient in zip(leaves, found, strict=True)
    }


def _other_numbers(feeds: Tensors) -> Tensors:
    """For another layer of the same batch. Each tensor's channels are rolled by another step."""
    others = dict(feeds)
    for name, step in {"q": 1, "k": 2, "new_k": 2, "v": 3, "new_v": 3, "dout": 4}.items():
        if (feed := feeds.get(name)) is not None:
            bits = feed.data.view(f"u{dtype_named(feed.dtype).itemsize}").reshape(feed.shape)
            others[name] = replace(feed, data=Tensor.of(np.roll(bits, step, -1)).data)
    return others


def _misdeclared(text: str) -> Stop:
    return Stop("refused", MISDECLARED + text)


def start(config: dict[str, Any]) -> KernelRuntime:
    return KernelRuntime(config)
