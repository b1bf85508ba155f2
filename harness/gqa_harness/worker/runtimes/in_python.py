"""What the runtimes share that take NumPy arrays and raise Python's own exceptions."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..protocol import Request, Stop
from ..wire import Tensor

# These say nothing about the input, and must not pass for a clean refusal.
BREAKDOWNS = (ImportError, NameError, MemoryError, OSError, subprocess.SubprocessError)


@contextmanager
def refusals() -> Iterator[None]:
    """Gives a verdict to what the runtime raises."""
    try:
        yield
    except NotImplementedError as error:
        raise Stop("unsupported", str(error) or "not implemented") from None
    except BREAKDOWNS:
        raise
    except Exception as error:
        cause = error.__cause__ or error  # onnx's evaluator wraps it in a list of the node's arguments
        raise Stop("refused", f"{type(cause).__name__}: {cause}") from None


def changed_inputs(request: Request, arrays: dict[str, Any]) -> tuple[str, ...]:
    """`arrays` are the copies of the feeds that the runtime was given."""
    return tuple(
        f"changed its input {name}"
        for name, feed in request.feeds.items()
        if name not in request.in_place and not np.array_equal(Tensor.of(arrays[name]).data, feed.data)
    )
