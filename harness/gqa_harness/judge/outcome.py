"""What came of giving a step to an implementation: it ran, or it stopped."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .numbers import Array

Failing = Literal["wrong", "refused", "accepted", "crash", "timeout"]
Verdict = Literal["pass", Failing, "unsupported"]

# The backends of a standard ONNX operator: a runtime's own kernel, or the simpler operators that define it.
KERNEL, FUNCTION_BODY = "kernel", "function body"
SUPPLIED = "; harness: "  # in a kernel's backend, ahead of the work that the harness did for it


class Executed(NamedTuple):
    """A node of the graph that a runtime made of a whole model."""

    name: str
    op: str
    fallback: str = ""  # the execution provider that ran it, if that is not the one under test


@dataclass(frozen=True)
class Ran:
    outputs: dict[str, Array]  # may be empty for a step that had to be refused
    backend: str | None = None  # the code path that served the step, if the implementation tells
    damaged: tuple[str, ...] = ()  # each a clause, such as "changed its input query"
    remark: str = ""  # how the backend went about the step, which a failure passes on
    executed: tuple[Executed, ...] = ()  # in the first step of a whole model, if the runtime tells


class Stopped(Exception):
    """A step gave no outputs. `wrong` is for an output of another shape or type than its bound buffer."""

    def __init__(
        self,
        verdict: Literal["refused", "unsupported", "wrong", "crash", "timeout"],
        message: str,
        backend: str | None = None,
    ) -> None:
        super().__init__(message)
        self.verdict, self.backend = verdict, backend
