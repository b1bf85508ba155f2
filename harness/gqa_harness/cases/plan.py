"""The lengths of every step of a case, and the size of its cache."""

import functools
from dataclasses import dataclass

from .document import At
from .schema import Case, Step

SPARE_ROWS = 5  # of a static cache: poison for a kernel that reads too far


@dataclass(frozen=True)
class PlannedStep:
    """One run of the node. The tuples have an element for each sequence."""

    step: Step
    index: int  # of that step in the case's list
    before: tuple[int, ...]  # tokens ahead of its queries
    after: tuple[int, ...]  # tokens once it is done
    rows: int  # query rows of a batch entry, padding included
    total: int  # the most keys that the node is told of


@dataclass(frozen=True)
class Plan:
    past: tuple[int, ...]
    steps: tuple[PlannedStep, ...]
    window: int = 0  # keys that a token sees at and before its own position; 0 for all
    capacity: int = 0  # rows of the first step's past, or of a whole pool of blocks
    columns: int = 0  # of a block table

    @functools.cached_property  # each step asks, and there may be 10,000
    def longest(self) -> int:
        return max(max(*step.after, step.total) for step in self.steps)


def unroll(case: Case) -> Plan:
    """The steps with their repeats and cycles written out. An operator adds what is its own."""
    past = lengths = case.past or (0,) * case.batch
    steps = []
    for index, step in list(enumerate(case.steps)) * case.cycles:
        for _ in range(step.repeat):
            undo = step.undo or (0,) * case.batch
            lengths = tuple(n - undone for n, undone in zip(lengths, undo, strict=True))
            after = tuple(n + new * step.append for n, new in zip(lengths, step.new, strict=True))
            before = tuple(n - new for n, new in zip(after, step.new, strict=True))
            if min(before) < 0:
                raise At("the step reaches back past the first token", "steps", index)
            if max(after) >= 2**31:
                raise At("the length does not fit in int32", "steps", index)
            rows = max(step.new) if step.rows is None else step.rows
            steps.append(PlannedStep(step, index, before, after, rows, max(after)))
            lengths = past if case.cache.mode == "none" else after
    return Plan(past, tuple(steps))
