"""The evaluator that comes with the onnx package."""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor
from .in_python import changed_inputs, refusals


def check_release(model: onnx.ModelProto) -> None:
    """The evaluator looks at no schema, so an old release would guess at a model that is too new for it."""
    for opset in model.opset_import:
        if not opset.domain and opset.version > onnx.defs.onnx_opset_version():
            raise Stop("unsupported", f"this release has no opset {opset.version}")
    for node in model.graph.node:
        if not onnx.defs.has(node.op_type, node.domain):
            raise Stop("unsupported", f"this release has no {node.op_type}")
        known = onnx.defs.get_schema(node.op_type, node.domain).attributes
        for attribute in node.attribute:
            if attribute.name not in known:
                raise Stop("unsupported", f"this release's {node.op_type} has no attribute {attribute.name}")


class Evaluator:
    def describe(self) -> dict[str, Any]:
        versions = {"onnx": onnx.__version__, "numpy": np.__version__}
        return {"versions": versions, "device": cpu_name(), "details": {}}

    def run(self, request: Request) -> Reply:
        model = onnx.load_model_from_string(request.model)
        check_release(model)
        arrays = {name: feed.array().copy() for name, feed in request.feeds.items()}
        with refusals(), np.errstate(all="ignore"):
            results: Any = ReferenceEvaluator(model).run(None, arrays)
        outputs = dict(zip(request.outputs, map(Tensor.of, results), strict=True))
        return Reply(outputs, changed_inputs(request, arrays))


def start(config: dict[str, Any]) -> Evaluator:
    return Evaluator()
