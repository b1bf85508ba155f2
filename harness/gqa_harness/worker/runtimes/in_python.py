"""What the runtimes share that take NumPy arrays and raise Python's own exceptions."""

import dis
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from ..protocol import Request, Stop
from ..wire import Tensor

# These say nothing about the input, and must not pass for a clean refusal.
BREAKDOWNS = (ImportError, NameError, MemoryError, OSError, subprocess.SubprocessError)
SHOWN_FRAMES = 5  # at each end of a traceback


def look_first_in(folders: Sequence[str]) -> None:
    """For imports. In the user's own process they are on the path already, and each start would double it."""
    sys.path[:] = dict.fromkeys([*folders, *sys.path])


def declining(error: Exception, users: Sequence[str] = ()) -> Stop | None:
    """`unsupported`, if a `raise NotImplementedError` of the code under test gave the error.

    PyTorch gives the same error for a mistake, such as an operation on the wrong type. `users` are the user's
    modules. Without any, the libraries are what is tested, and every `raise` of theirs counts.
    """
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not (last and isinstance(error, NotImplementedError)):
        return None
    # Native code has no frame, so its error seems to come from the line that called it.
    raised = last.tb_frame.f_code.co_code[last.tb_lasti :][:1] == bytes([dis.opmap["RAISE_VARARGS"]])
    if raised and (not users or _is_users(last.tb_frame, users)):
        return Stop("unsupported", str(error) or "not implemented")
    return None


def trace_of(error: Exception, users: Sequence[str]) -> str:
    """To follow its message: the last line of the user's code that the error passed, and its traceback."""
    frames = list(traceback.walk_tb(error.__traceback__))
    first = next((index for index, each in enumerate(frames) if _is_users(each[0], users)), None)
    if first is None:
        return ""
    last = traceback.StackSummary.extract(each for each in frames if _is_users(each[0], users))[-1]
    stack = list(traceback.StackSummary.extract(iter(frames[first:])))
    lines = [
        f"at {Path(last.filename).name}:{last.lineno}: {last.line}",
        "Traceback (most recent call last):",
    ]
    for index, at in enumerate(stack):
        if index < SHOWN_FRAMES or index >= len(stack) - SHOWN_FRAMES:  # reports get shared, so no folders
            lines += [f'  File "{Path(at.filename).name}", line {at.lineno}, in {at.name}', f"    {at.line}"]
        elif index == SHOWN_FRAMES:
            lines += ["  ..."]
    cause = [f"caused by {type(error.__cause__).__name__}: {error.__cause__}"] * bool(error.__cause__)
    return "\n".join(["", *lines, *cause])


def _is_users(frame: FrameType, users: Sequence[str]) -> bool:
    """Of the package of one of the modules, or of no installed library."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)
    foreign = installed or package in ("torch", "gqa_harness", "gqa_worker", *sys.stdlib_module_names)
    return package in (module.partition(".")[0] for module in users) or not foreign


@contextmanager
def refusals() -> Iterator[None]:
    """Gives a verdict to what the runtime raises."""
    try:
        yield
    except BREAKDOWNS:
        raise
    except Exception as error:
        if stop := declining(error):
            raise stop from None
        cause = error.__cause__ or error  # onnx's evaluator wraps it in a list of the node's arguments
        raise Stop("refused", f"{type(cause).__name__}: {cause}") from None


def changed_inputs(request: Request, arrays: dict[str, Any]) -> tuple[str, ...]:
    """`arrays` are the copies of the feeds that the runtime was given."""
    return tuple(
        f"changed its input {name}"
        for name, feed in request.feeds.items()
        if name not in request.in_place and not np.array_equal(Tensor.of(arrays[name]).data, feed.data)
    )
