"""An `onnx.backend` whose attention is the NumPy reference, but for the fault that its option names."""

import os

import numpy as np
from onnx import numpy_helper

from gqa_harness.operators import OPERATORS
from gqa_harness.operators.base import Call, exact_outputs
from gqa_harness.operators.node_reader import attributes_of

# With the attributes that the tiny decoders give them
PLAIN = {
    "Gather": lambda table, ids: table[ids],
    "MatMul": lambda a, b: (a @ b).astype(a.dtype),
    "Add": np.add,
    "NovelAttention": np.add,
    "Sub": np.subtract,
    "Concat": lambda *parts: np.concatenate(parts, axis=-1),
    "ReduceSum": lambda x, axes: x.sum(axis=tuple(axes)),
    "Shape": np.shape,
    "Cast": lambda x: x.astype(np.int32),
}


class prepare:
    def __init__(self, model, fault=""):
        self.graph, self.fault, self.steps = model.graph, fault, 0
        self.opset = model.opset_import[0].version

    def run(self, arrays):
        self.steps += 1
        if self.fault == "abort" and self.steps == 3:
            os.abort()
        values = {each.name: numpy_helper.to_array(each) for each in self.graph.initializer}
        values |= {each.name: array for each, array in zip(self.graph.input, arrays, strict=True)}
        for node in self.graph.node:
            if node.op_type in OPERATORS:
                results = self.attend(node, values)
            else:
                results = [np.asarray(PLAIN[node.op_type](*(values[name] for name in node.input)))]
            values |= dict(zip(node.output, results, strict=False))
        return [values[each.name] for each in self.graph.output]

    def attend(self, node, values):
        operator, attributes, fault = OPERATORS[node.op_type], attributes_of(node), self.fault
        inputs = {role: values[name] for role, name in zip(operator.inputs, node.input, strict=False) if name}
        roles = [role for role, _ in zip(operator.outputs, node.output, strict=False)]
        if fault == "no-softcap":
            attributes.pop("softcap", None)
        outputs = exact_outputs(
            Call(operator, inputs, attributes, opset=self.opset, outputs={*roles}).expected()
        )
        output, keys = outputs[roles[0]], outputs[roles[1]]
        in_layer_1 = node.output[0] == "y1"
        if fault == "large-queries" and np.abs(values[node.input[0]]).max() > 25:
            output *= 0.5
        if fault == "late-cache" and in_layer_1 and self.steps == 3:
            keys[0, 0, 0, 0] += 1
        if fault == "nan" and in_layer_1:
            output[...] = np.nan
        if fault == "fused" and in_layer_1 and "y1" not in [each.name for each in self.graph.output]:
            output *= 0.5
        return [outputs[role] for role in roles]
