"""A user's module with the `onnx.backend` interface."""

import importlib
import sys
from typing import Any

import numpy as np
import onnx

from ..protocol import Reply, Request, Stop
from ..timing import seconds_of
from ..wire import Tensor
from . import ort_refusals
from .in_python import declining, look_first_in, trace_of


class ModuleRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        look_first_in(config["user_path"])
        self.name, self.options = config["module"], config["options"]
        self.module = importlib.import_module(self.name)
        if not callable(getattr(self.module, "prepare", None)):
            raise Stop("crash", f"{self.name} has no function prepare")
        self.prepared: dict[bytes, Any] = {}

    def describe(self) -> dict[str, Any]:
        versions = {self.name: str(getattr(self.module, "__version__", "0"))}
        if "onnxruntime" in sys.modules:
            versions["onnxruntime"] = sys.modules["onnxruntime"].__version__
        traits = getattr(self.module, "TRAITS", None)
        return {
            "versions": versions,
            "device": str(getattr(self.module, "DEVICE", "not stated")),
            "details": self.options,
            "traits": None if traits is None else list(map(str, traits)),
        }

    def call(self, request: Request, arrays: list[Any]) -> Any:
        try:
            if request.model not in self.prepared:
                model = onnx.load_model_from_string(request.model)
                self.prepared[request.model] = self.module.prepare(model, **self.options)
            return self.prepared[request.model].run(arrays)
        except (ImportError, NameError, MemoryError):
            raise  # these say nothing about the input, and must not pass for a clean refusal
        except Exception as error:
            if isinstance(error, NotImplementedError):  # a mistake, which must not pass for a clean refusal
                users = self.name, str(getattr(self.module.prepare, "__module__", ""))
                mistake = Stop("crash", f"NotImplementedError: {error}{trace_of(error, users)}")
                raise declining(error, users) or mistake from None
            if "onnxruntime" in sys.modules and passes_on_load_error(request, str(error)):
                raise ort_refusals.explain(request, str(error), on_cpu=True) from None
            raise Stop("refused", f"{type(error).__name__}: {error}") from None

    def run(self, request: Request) -> Reply:
        if request.first:
            self.prepared.clear()
        arrays = {name: feed.array().copy() for name, feed in request.feeds.items()}
        results = self.call(request, list(arrays.values()))
        changed = [
            name
            for name, feed in request.feeds.items()
            if not np.array_equal(Tensor.of(arrays[name]).data, feed.data)
        ]
        damaged = tuple(f"changed its input {name}" for name in changed if name not in request.in_place)
        if not request.whole and any(shape is None for _, shape in request.outputs.values()):
            return Reply({}, damaged)
        outputs = named_outputs(request, results)
        for name, feed in request.shared.items():
            if name not in outputs:
                if feed not in changed:
                    raise Stop("unsupported", f"{name} is not an output, and {feed} was not updated in place")
                outputs[name] = Tensor.of(arrays[feed])
        seconds = seconds_of(lambda: self.call(request, list(arrays.values()))) if request.timed else 0
        return Reply(outputs, damaged, seconds=seconds)


def passes_on_load_error(request: Request, message: str) -> bool:
    """Whether this is just what ONNX Runtime's CPU provider says when it cannot load the model."""
    if "[ONNXRuntimeError]" not in message:
        return False
    onnxruntime = sys.modules["onnxruntime"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        onnxruntime.InferenceSession(request.model, options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:
        return str(error).strip() in message
    return False


def named_outputs(request: Request, results: Any) -> dict[str, Tensor]:
    if not isinstance(results, list | tuple):
        raise Stop("wrong", f"run returned {type(results).__name__}, not a list of arrays")
    if len(results) != len(request.outputs):
        raise Stop("wrong", f"run returned {len(results)} outputs, not {len(request.outputs)}")
    outputs = {}
    for (name, (dtype, shape)), result in zip(request.outputs.items(), results, strict=True):
        if not isinstance(result, np.ndarray):
            raise Stop("wrong", f"{name} is {type(result).__name__}, not an array")
        if not request.whole and (result.dtype.name, list(result.shape)) != (dtype, shape):
            raise Stop(
                "wrong", f"{name} is {result.dtype.name} {list(result.shape)}, but {dtype} {shape} is due"
            )
        outputs[name] = Tensor.of(result)
    return outputs


def start(config: dict[str, Any]) -> ModuleRuntime:
    return ModuleRuntime(config)
