"""ONNX Runtime's CPU provider as a `backend:`, with a fault in every case that it runs."""

import numpy as np
import onnxruntime


class prepare:
    def __init__(self, model, fault):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.fault, self.session = fault, onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.names = [each.name for each in self.session.get_inputs()]

    def run(self, arrays):
        feeds = dict(zip(self.names, arrays, strict=True))
        for name in feeds.keys() & {"query", "Q"} if self.fault == "scale" else ():
            feeds[name] = (1.05 * feeds[name]).astype(feeds[name].dtype)
        outputs = self.session.run(None, feeds)
        if self.fault == "noise":  # which no seeded fault explains
            outputs[0] = np.roll(outputs[0], 1, axis=-1)
        return outputs
