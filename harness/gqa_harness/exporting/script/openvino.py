"""OpenVINO, reading the ONNX model itself."""

import importlib
import sys
from typing import Any

import numpy as np

from .judge import HELD_AS, HERE, Step, Tensor, Tensors, finish, main

TYPE_NAMES = {1: "f32", 2: "u8", 3: "i8", 6: "i32", 7: "i64", 10: "f16", 16: "bf16", 17: "f8e4m3"}


def as_tensor(value: Any) -> Tensor:
    kind = {name: kind for kind, name in TYPE_NAMES.items()}[value.element_type.get_type_name()]
    data = value.data.tobytes() if value.size else b""
    return Tensor(kind, np.frombuffer(data, HELD_AS[kind]).reshape(tuple(value.shape)))


class OpenVino:
    def __init__(self, case: dict[str, Any]) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports to Intel
        self.openvino = importlib.import_module("openvino")
        self.core, options = self.openvino.Core(), {"EXECUTION_MODE_HINT": "ACCURACY"} | case["options"]
        self.device = options.pop("device", "CPU")
        self.core.set_property(self.device, options)
        self.requests: dict[str, Any] = {}
        print(f"openvino {self.openvino.__version__}, {self.device}")

    def run(self, step: Step, feeds: Tensors) -> Tensors:
        if step["model"] not in self.requests:
            model = self.core.read_model((HERE / step["model"]).read_bytes())
            self.requests[step["model"]] = self.core.compile_model(model, self.device).create_infer_request()
        request, values = self.requests[step["model"]], {}
        for port in request.model_inputs:
            (name,) = port.names & feeds.keys()
            kind, array = feeds[name]
            element = getattr(self.openvino.Type, TYPE_NAMES[kind])
            values[name] = self.openvino.Tensor(element, self.openvino.Shape(array.shape))
            if array.size:
                values[name].data.reshape(-1).view(array.dtype)[:] = array.reshape(-1)
            request.set_tensor(port, values[name])
        request.infer(share_outputs=True)
        for name, value in values.items():
            if as_tensor(value).array.tobytes() != feeds[name].array.tobytes():
                finish("wrong", f"changed its input {name}")
        return dict(zip(step["outputs"], map(as_tensor, request.output_tensors), strict=False))


if __name__ == "__main__":
    main(OpenVino)
