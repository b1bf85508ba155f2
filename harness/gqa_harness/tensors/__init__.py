"""From a case and a seed to the tensors of each step. Each operator adds its own to `base.StepInputs`."""
