"""ONNX Runtime, but the logits of the last layer's attention are too large by the option `gain`."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper


class prepare:
    def __init__(self, model, gain):
        graph = model.graph
        at, node = [(at, node) for at, node in enumerate(graph.node) if "attention" in node.name][-1]
        if node.op_type == "Softmax":
            graph.initializer.append(numpy_helper.from_array(np.float32(gain), "gain"))
            logits, node.input[0] = node.input[0], "raised"
            graph.node.insert(at, helper.make_node("Mul", [logits, "gain"], ["raised"]))
        else:
            node.attribute.append(helper.make_attribute("scale", float(gain) / 4))
        self.session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(self, arrays):
        names = (each.name for each in self.session.get_inputs())
        return self.session.run(None, dict(zip(names, arrays, strict=True)))
