"""One module for each sub-command of `gqa-harness`."""
