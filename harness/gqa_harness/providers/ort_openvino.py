"""`ort-openvino`: ONNX Runtime's OpenVINO plugin."""

from . import openvino
from .choice import Choice
from .hosted import Hosted

# Without the hint, the plugin leaves the node to ONNX Runtime's CPU kernel.
OPTIONS = {"library": "onnxruntime_ep_openvino", "device": "CPU", "hint_enable_gqa": "true"}


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="ort-openvino",
        runtime="ort_plugin",
        remedy="It needs an Intel CPU, GPU or NPU (`--provider openvino` does not), and: "
        "pip install onnxruntime onnxruntime-ep-openvino",
        config={"provider": "OpenVINOExecutionProvider", "options": OPTIONS | choice.settings.options},
        traits=openvino.TRAITS,
    )
