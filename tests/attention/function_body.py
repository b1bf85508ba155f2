"""onnx's own function body as a second opinion. Each node is rounded once to its type."""

import numpy as np
import onnx
from onnx import helper, inliner, shape_inference
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class MatMul(OpRun):
    def _run(self, a, b):
        return ((a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype),)


class Softmax(OpRun):
    def _run(self, x, axis=-1):
        weights = np.exp(x.astype(np.float64) - x.max(axis=axis, keepdims=True).astype(np.float64))
        return ((weights / weights.sum(axis=axis, keepdims=True)).astype(x.dtype),)


class ReduceMax(OpRun):
    """The evaluator's own lacks bfloat16."""

    def _run(self, x, axes, **_):
        return (x.astype(np.float64).max(axis=tuple(axes), keepdims=True).astype(x.dtype),)


def expanded(model):
    """The model with the body in place of its Attention node."""
    model = shape_inference.infer_shapes(model)
    types = {
        each.name: each.type for each in (*model.graph.input, *model.graph.value_info, *model.graph.output)
    }
    types |= {
        each.name: helper.make_tensor_type_proto(each.data_type, each.dims)
        for each in model.graph.initializer
    }
    (node,) = (each for each in model.graph.node if each.op_type == "Attention")
    schema = onnx.defs.get_schema("Attention", model.opset_import[0].version)
    inputs = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
    body = onnx.FunctionProto.FromString(
        schema.get_context_dependent_function(node.SerializeToString(), inputs)
    )
    node.domain = body.domain = "body"
    del node.attribute[:]
    model.functions.append(body)
    model.opset_import.append(helper.make_opsetid("body", 1))
    return inliner.inline_local_functions(model)


def run(job):
    evaluator = ReferenceEvaluator(
        expanded(onnx.load_from_string(job.model)), new_ops=[MatMul, Softmax, ReduceMax]
    )
    with np.errstate(all="ignore"):
        return dict(zip(job.outputs, evaluator.run(None, job.feeds), strict=True))
