"""What the rest of the harness knows of a provider."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from gqa_references.step import Array

from ..models.job import Job


class Stopped(Exception):
    """A step gave no outputs. `wrong` is for an output of another shape or type than its bound buffer."""

    def __init__(
        self,
        verdict: Literal["refused", "unsupported", "wrong", "crash", "timeout"],
        message: str,
        kernel: str | None = None,
    ) -> None:
        super().__init__(message)
        self.verdict, self.kernel = verdict, kernel


@dataclass(frozen=True)
class Ran:
    # Each name in the job's `outputs` and `shared`. It may be empty if no shape is due.
    outputs: dict[str, Array]
    kernel: str | None = None  # the backend that served the node
    damaged: tuple[str, ...] = ()  # each a clause, such as "changed its input query"
    remark: str = ""  # how the backend went about the step, which a failure passes on


@dataclass(frozen=True)
class Identity:
    versions: dict[str, str]  # the runtime's own comes first
    device: str
    details: dict[str, str]


class Provider(Protocol):
    name: str  # as typed
    family: str  # the name of its known-failure file, such as "ort-cuda" for "ort-cuda:xqa@1.31.0"
    traits: frozenset[str]  # keys of TRAITS; final once `start` has returned
    no_kernel: Mapping[str, str]  # why, for each "operator dtype" that it knows from the start to lack
    pinned_kernel: str | None  # a case that this backend served in no step is unsupported

    def start(self) -> Identity:
        """Get ready, or raise UserError with the remedy."""

    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        """Run one step of a case that uses `features`, or raise Stopped. `first` begins a new case."""

    def close(self) -> None: ...
