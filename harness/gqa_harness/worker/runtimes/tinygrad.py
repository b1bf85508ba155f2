"""tinygrad's ONNX runner."""

import importlib.metadata
import subprocess
from typing import Any

import numpy as np
import tinygrad
from tinygrad.device import CompileError
from tinygrad.nn.onnx import OnnxRunner

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor
from .in_python import refusals

BFLOAT16_CODE = 16  # in onnx.TensorProto


def to_tinygrad(feed: Tensor) -> Any:
    if feed.dtype == "bfloat16":  # NumPy has none, so it travels as its bits
        return tinygrad.Tensor(feed.data.view(np.uint16).reshape(feed.shape)).bitcast(
            tinygrad.dtypes.bfloat16
        )
    return tinygrad.Tensor(feed.array())


def from_tinygrad(tensor: Any) -> Tensor:
    if tensor.dtype == tinygrad.dtypes.bfloat16:
        # Stored first, or the compiler may pass on bits that were never rounded.
        bits = Tensor.of(tensor.contiguous().realize().bitcast(tinygrad.dtypes.uint16).numpy())
        return Tensor("bfloat16", bits.shape, bits.data)
    return Tensor.of(tensor.numpy())


def compile_for(dtype: str) -> None:
    from_tinygrad(tinygrad.Tensor([1.0, 2.0]).cast(dtype) * 2)


class Tinygrad:
    def __init__(self) -> None:
        # Its pool of compiling processes costs more than it saves on kernels this small.
        tinygrad.helpers.PARALLEL.value = tinygrad.helpers.getenv("PARALLEL", 0)
        compile_for("float32")  # a missing compiler shows no sooner
        try:
            compile_for("bfloat16")
            self.has_bfloat16 = True
        except (subprocess.CalledProcessError, CompileError):
            self.has_bfloat16 = False

    def describe(self) -> dict[str, Any]:
        device = tinygrad.Device.DEFAULT
        return {
            "versions": {"tinygrad": importlib.metadata.version("tinygrad")},
            "device": cpu_name() if device == "CPU" else device,
            "details": {"bfloat16": "yes" if self.has_bfloat16 else "no"},
        }

    def run(self, request: Request) -> Reply:
        in_softmax = request.attributes.get("softmax_precision") == BFLOAT16_CODE
        if (in_softmax or "bfloat16" in request.inputs.values()) and not self.has_bfloat16:
            raise Stop("unsupported", "the compiler that tinygrad uses here has no bfloat16")
        feeds = {name: to_tinygrad(feed) for name, feed in request.feeds.items()}
        with refusals():
            # A new runner for each step, since one holds a symbolic dimension to the first size that it sees.
            results = OnnxRunner(tinygrad.Tensor(request.model))(feeds)
        # Only now are the kernels compiled and run. The model has been accepted, so an error is a crash.
        return Reply({name: from_tinygrad(results[name]) for name in request.outputs})


def start(config: dict[str, Any]) -> Tinygrad:
    return Tinygrad()
