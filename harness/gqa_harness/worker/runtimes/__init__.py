"""One module for each way to run a step. Its `start(config)` returns a `protocol.Runtime`."""
