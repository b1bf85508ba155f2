"""Running steps in another process, so that a crash or a hang costs one case.

`client`, `process` and `messages` are our side of the pipe. `__main__` and `runtimes/` are the other side,
which may run under another interpreter. Everything here imports only the judge, NumPy and the runtime under
test, so an exported reproducer takes it along.
"""
