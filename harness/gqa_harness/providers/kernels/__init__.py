"""Plain attention functions as providers. All but `provider` runs in the worker, in this environment."""
