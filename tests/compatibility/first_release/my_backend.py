import onnxruntime

TRAITS = ["prompt_base_position", "checks_values"]
DEVICE = "my device"
__version__ = "1.0"


class prepare:
    def __init__(self, model, threads="1"):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(threads)
        self.names = [each.name for each in model.graph.input]
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, arrays):
        return self.session.run(None, dict(zip(self.names, arrays, strict=True)))
