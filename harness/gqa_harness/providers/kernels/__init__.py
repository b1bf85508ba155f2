"""Plain attention functions as providers. worker/runtimes/libraries/ has those that are shipped."""
