"""What the rest of the harness knows of a provider."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..case_files.abilities import Abilities
from ..cases.schema import Case
from ..judge.outcome import Ran
from ..operators.base import Call


@dataclass(frozen=True)
class Identity:
    versions: dict[str, str]  # the runtime's own comes first
    device: str
    details: dict[str, str]


@dataclass(frozen=True)
class Task:
    """One step of a case. An ONNX provider builds a model of the call, and a kernel gets its problem."""

    case: Case
    features: frozenset[str]
    call: Call
    shapes: dict[str, tuple[int, ...]] | None  # of the outputs, unless the call must be refused
    first: bool  # it begins a new case
    meanwhile: Callable[[], object] | None = None  # other work, which a provider may do while it waits


class Provider(Protocol):
    """Its traits and abilities are final once it has been started."""

    name: str  # as typed
    traits: frozenset[str]  # keys of TRAITS
    pinned_backend: str | None  # a case that this backend served in no step is unsupported

    @property
    def abilities(self) -> Abilities: ...

    def run(self, task: Task) -> Ran:
        """Raises Stopped if there are no outputs."""
