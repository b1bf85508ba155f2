"""ONNX graphs: building a small one, and reading a real one."""
