"""A plain attention function. The harness prepares its arguments, and this only makes the call.

A request's feeds are the function's tensors. Its attributes are `keywords`, the other arguments, and `views`.
"""

import importlib
import inspect
import math
import sys
from typing import Any

from ...features import arguments_of
from ...judge.numbers import dtype_named
from ..protocol import Reply, Request, Stop
from ..wire import Tensor
from .in_python import declining, users_line
from .kernel_memory import Arena, NumpyArrays, TorchArrays, View

MISDECLARED = "the function does not fit its declaration: "


class KernelRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        shipped = config["module"].startswith(".")
        if not shipped:  # a release must not be hidden by the user's packages
            sys.path[:0] = config["user_path"]
        self.module = importlib.import_module(config["module"], __package__)
        kernel: Any = getattr(self.module, config["function"], None)
        if not isinstance(getattr(kernel, "features", None), frozenset):
            raise Stop("crash", f"{config['module']} has no declared kernel {config['function']}")
        self.kernel: Any = kernel
        self.users = [] if shipped else [config["module"], str(getattr(kernel.function, "__module__", ""))]
        self.options = dict(config["options"])
        device = self.options.pop("device", self.kernel.device)
        self.options.pop("repeat_steps", None)
        self._check_signature()
        if device == "numpy":
            importlib.import_module("ml_dtypes")  # teaches NumPy bfloat16
        self.arrays = NumpyArrays() if device == "numpy" else TorchArrays(device, config["gpu"])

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
            description["versions"] = {self.module.__name__: str(version), **description["versions"]}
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
        arena = Arena(self.arrays, request.feeds, views)
        keywords = {**self.options, **request.attributes["keywords"], **arena.given}
        positional = [keywords.pop(name) for name in "qkv"]
        dtype, shape = request.outputs["output"]
        arena.poison_free_memory(dtype_named(dtype).itemsize * math.prod(shape or ()))
        try:
            returned = self.kernel(*positional, **keywords)
        except Exception as error:
            line = users_line(error, self.users) if self.users else ""
            refused = Stop("refused", f"{type(error).__name__}: {error}{line}")
            raise declining(error, self.users) or refused from None
        written, damaged = arena.collect(request.in_place)
        parts = _parts(returned, "lse" in request.outputs)
        outputs = {name: self._taken(name, part, *request.outputs[name]) for name, part in parts.items()}
        return Reply(written | outputs, damaged)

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


def _parts(returned: Any, with_lse: bool) -> dict[str, Any]:
    several = isinstance(returned, tuple | list)
    found = f"a {type(returned).__name__} of {len(returned)}" if several else "one value"
    if with_lse and not (several and len(returned) == 2):
        raise _misdeclared(f'it returned {found}, but "lse" calls for (output, lse)')
    if several and not with_lse:
        raise _misdeclared(
            f'it returned {found}; return the output alone, or declare "lse" for (output, lse)'
        )
    return dict(zip(("output", "lse"), returned, strict=True)) if with_lse else {"output": returned}


def _misdeclared(text: str) -> Stop:
    return Stop("refused", MISDECLARED + text)


def start(config: dict[str, Any]) -> KernelRuntime:
    return KernelRuntime(config)
