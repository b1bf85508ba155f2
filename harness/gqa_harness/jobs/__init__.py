"""From a call of an operator to the job that a provider gets: an ONNX model, its feeds and its outputs."""
