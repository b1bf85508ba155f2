"""The code that runs in a worker process.

It may run under another interpreter, so it imports only itself, NumPy and the runtime under test.
"""
