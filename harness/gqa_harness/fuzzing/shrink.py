"""From a failing case to the simplest one that fails in the same way."""

import math
import re
import time
from dataclasses import dataclass, field, replace

from ..case_files.entry import MEMORY_LIMIT_GIB, Entry
from ..cases.schema import Case
from ..errors import UserError
from ..providers.hosted import Hosted
from ..tensors.base import Caches
from ..trials import known
from ..trials.prepared_step import PreparedStep
from ..trials.results import FAILING, CaseResult
from ..trials.runner import Trial
from .moves import simpler

DEFAULT_SEED = 0


@dataclass(frozen=True)
class Attempt:
    entry: Entry
    seed: int
    result: CaseResult
    step: PreparedStep | None  # the last step that ran

    @property
    def rule(self) -> str:
        """What that step broke, in a case that expects a refusal."""
        return self.step.invalid if self.step else ""

    @property
    def shrinkable(self) -> bool:
        return self.rule != "the case expects a refusal"

    @property
    def failed(self) -> bool:
        return self.result.verdict in FAILING and not self.result.known

    @property
    def symptom(self) -> tuple[str, ...]:
        """What stays the same while a failure shrinks."""
        message = self.result.message.partition("\n")[0].partition(". Its last output")[0]
        if self.result.worst:
            message = message.partition(":")[0]  # the tensor
        backend = (self.result.kernel or "").rpartition("+")[2]
        return self.entry.case.op, self.result.verdict, backend, _gist(message), _gist(self.rule)

    def fails_like(self, other: "Attempt") -> bool:
        """An overflow stays one. Just short of it lie errors of rounding, which are another matter."""
        return self.failed and self.symptom == other.symptom and self._overflows >= other._overflows

    @property
    def _overflows(self) -> bool:
        return any(not math.isfinite(element.seen) for element in self.result.worst)


def _gist(text: str) -> str:
    """Without numbers, and without the place in the source that an error comes from."""
    return re.sub(r"\w+\.(cc|cu|h):\d+( [A-Z]\w+)?|-?(0x[0-9a-f]+|\d[\d,. ]*)", "#", text)


class _Watched(Trial):
    last: PreparedStep | None = None

    def step(self, index: int, caches: Caches | None, traits: frozenset[str]) -> PreparedStep:
        self.last = super().step(index, caches, traits)
        return self.last


@dataclass
class Bench:
    """A started provider, and how cases are judged on it."""

    provider: Hosted
    listings: list[known.Listing] = field(default_factory=list)
    reference: str = "auto"
    memory_limit: float = MEMORY_LIMIT_GIB

    def attempt(self, entry: Entry, seed: int = DEFAULT_SEED, diagnose: bool = False) -> Attempt:
        """Raises UserError if the case itself is at fault."""
        trial = _Watched(entry, seed, self.reference, self.memory_limit, diagnose=diagnose)
        # A search is for new faults, so here the shipped entries hold beyond the catalogue.
        result = trial.run(self.provider, [replace(listing, shipped=False) for listing in self.listings])
        return Attempt(entry, seed, result, trial.last)


def shrink(bench: Bench, failure: Attempt, deadline: float) -> tuple[Attempt, bool]:
    """The simplest failure found, and whether that was before the deadline on the monotonic clock."""
    if not failure.shrinkable:
        raise UserError(
            f"{failure.entry.case.id} cannot be shrunk: the reference does not know which rule it breaks, "
            "so a simpler case might break none"
        )
    best = _at_default_seed(bench, failure)
    tried = {best.entry.case.model_dump_json()}
    # After a success the round goes on from the same move, as those before it have just failed.
    position, improved = 0, False
    while time.monotonic() < deadline:
        for index, data in enumerate(simpler(best.entry)):
            if index < position or time.monotonic() >= deadline:
                continue
            try:
                entry = Entry.of(Case.model_validate(data))
                if (key := entry.case.model_dump_json()) in tried:
                    continue
                tried.add(key)
                attempt = bench.attempt(entry, best.seed)
            except (ValueError, UserError):  # no valid case
                continue
            if attempt.fails_like(best):
                best, position, improved = attempt, max(index - 2, 0), True
                break
        else:
            if not improved:
                break
            position, improved = 0, False
    return _at_default_seed(bench, best), time.monotonic() < deadline


def _at_default_seed(bench: Bench, failure: Attempt) -> Attempt:
    if failure.seed == DEFAULT_SEED:
        return failure
    attempt = bench.attempt(failure.entry)
    return attempt if attempt.fails_like(failure) else failure
