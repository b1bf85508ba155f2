"""What the rest of the harness knows of a provider."""

from dataclasses import dataclass
from typing import Protocol

from ..jobs.job import Job
from ..judge.outcome import Ran


@dataclass(frozen=True)
class Identity:
    versions: dict[str, str]  # the runtime's own comes first
    device: str
    details: dict[str, str]


class Provider(Protocol):
    name: str  # as typed
    family: str  # the name of its known-failure file, such as "ort-cuda" for "ort-cuda:xqa@1.31.0"
    traits: frozenset[str]  # keys of TRAITS; final once `start` has returned
    pinned_backend: str | None  # a case that this backend served in no step is unsupported

    def start(self) -> Identity:
        """Get ready, or raise UserError with the remedy."""

    def declines(self, op: str, features: frozenset[str]) -> str | None:
        """Why there is no point in making the tensors of such a case, if that is known from the start."""

    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        """Run one step of a case that uses `features`, or raise Stopped. `first` begins a new case."""

    def close(self) -> None: ...
