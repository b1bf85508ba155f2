"""OpenVINO, reading the ONNX model itself."""

import sys
from typing import Any

import numpy as np

from ...judge.outcome import Executed
from ..protocol import Reply, Request, Stop
from ..wire import Tensor

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports to Intel
import openvino  # noqa: E402

TYPE_NAMES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "bool": "boolean",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
DTYPES = {short: name for name, short in TYPE_NAMES.items()}


def to_openvino(feed: Tensor) -> Any:
    tensor = openvino.Tensor(getattr(openvino.Type, TYPE_NAMES[feed.dtype]), openvino.Shape(feed.shape))
    if feed.data.size:
        tensor.data.reshape(-1).view(np.uint8)[:] = feed.data
    return tensor


def from_openvino(tensor: Any) -> Tensor:
    name = tensor.element_type.get_type_name()
    data = Tensor.of(tensor.data).data.copy() if tensor.size else np.empty(0, np.uint8)
    return Tensor(DTYPES.get(name, name), tuple(tensor.shape), data)


def executed(compiled: Any) -> tuple[Executed, ...]:
    nodes = compiled.get_runtime_model().get_ordered_ops()
    return tuple(Executed(node.friendly_name, node.rt_info["layerType"].astype(str)) for node in nodes)


class OpenVino:
    def __init__(self, config: dict[str, Any]) -> None:
        self.core, self.options = openvino.Core(), dict(config["options"])
        self.device = self.options.pop("device", "CPU")
        # Left alone, OpenVINO computes a float32 model in 16 bits on a device that has them.
        self.options.setdefault("EXECUTION_MODE_HINT", "ACCURACY")
        self.core.set_property(self.device, self.options)
        self.loaded: dict[bytes, Any] = {}

    def describe(self) -> dict[str, Any]:
        return {
            "versions": {"openvino": openvino.__version__.partition("-")[0]},
            "device": self.core.get_property(self.device, "FULL_DEVICE_NAME").strip(),
            "details": self.options,
        }

    def run(self, request: Request) -> Reply:
        if request.first:
            self.loaded.clear()
        feeds = {name: to_openvino(feed) for name, feed in request.feeds.items()}
        try:
            if request.model not in self.loaded:
                compiled = self.core.compile_model(self.core.read_model(request.model), self.device)
                self.loaded[request.model] = compiled.create_infer_request()
            inference = self.loaded[request.model]
            # By position, since an input that is also an output loses its name.
            for index, feed in enumerate(feeds.values()):
                inference.set_input_tensor(index, feed)
            inference.infer(share_outputs=True)
        except Exception as error:
            raise Stop("refused", str(error)) from None
        damaged = tuple(
            f"changed its input {name}"
            for name, feed in request.feeds.items()
            if not np.array_equal(from_openvino(feeds[name]).data, feed.data)
        )
        outputs = map(from_openvino, inference.output_tensors)
        nodes = executed(inference.get_compiled_model()) if request.whole and request.first else ()
        return Reply(dict(zip(request.outputs, outputs, strict=False)), damaged, executed=nodes)


def start(config: dict[str, Any]) -> OpenVino:
    return OpenVino(config)
