"""Writing a case as a model, tensors and a script that needs nothing of the harness."""
