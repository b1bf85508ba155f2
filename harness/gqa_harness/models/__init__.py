"""From a step's tensors to an ONNX model."""
