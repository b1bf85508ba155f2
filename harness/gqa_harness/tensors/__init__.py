"""From a case and a seed to the tensors of each step."""
