"""The shipped kernels: one `@kernel` function for each library. They run in the worker."""
