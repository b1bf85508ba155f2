"""Running seeded faults against cases."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gqa_references.arithmetic import STRICTER

from ..case_files.abilities import EVERYTHING
from ..case_files.coverage import PHASES, phase_of, sizes_of
from ..case_files.entry import MEMORY_LIMIT_GIB, Entry
from ..faults import FAULTS
from ..faults.corners import CORNERS, Corner
from ..faults.fault import Fault
from ..judge.outcome import Ran, Stopped
from ..operators.base import Call, exact_outputs
from ..providers.base import Task
from .runner import Trial

PROGRESS_SECONDS = 5


class Seeded:
    """A provider that is the reference with one fault. It is judged like any other."""

    name, abilities = "seeded", EVERYTHING
    traits = frozenset({"sanitises", "masks_unmapped", "ort_checks"})
    pinned_backend: str | None = None

    def __init__(self, fault: Fault, arithmetic: frozenset[str] = frozenset()) -> None:
        self.fault, self.traits = fault, self.traits | arithmetic
        self.before: Call | None = None

    def run(self, task: Task) -> Ran:
        faulty, self.before = self.fault.attempt(task.call, None if task.first else self.before), task.call
        if faulty is None:  # no credit: only a difference in values counts as a catch
            raise Stopped("unsupported", "the fault does not apply")
        return Ran(exact_outputs(faulty))


@dataclass
class Audit:
    enough: int | None  # catches after which a fault is left alone in a dtype
    memory_limit: float = MEMORY_LIMIT_GIB
    arithmetic: frozenset[str] = frozenset()  # what the faulty provider declares
    # By fault and dtype, for those that apply to some case: the cases that catch it.
    catches: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    # By corner, fault and operator: a case that catches the fault when it acts in that corner alone, or "".
    corners: dict[tuple[str, str, str], str] = field(default_factory=dict)
    # Features that do not move a case's result.
    idle: list[tuple[Entry, str]] = field(default_factory=list)

    def add_all(
        self, entries: list[Entry], seed: int, check_idle: bool, progress: Callable[[str], None] = print
    ) -> None:
        entries, shown = _varied_first(_judging(entries)), time.monotonic()
        for entry in entries:
            self._add(
                entry,
                [fault for fault in _applying(entry.features) if fault.marker in entry.case.tags],
                seed,
                False,
            )
        for done, entry in enumerate(entries, 1):
            others = [fault for fault in _applying(entry.features) if fault.marker not in entry.case.tags]
            self._add(entry, others, seed, check_idle)
            if time.monotonic() - shown >= PROGRESS_SECONDS:
                shown = time.monotonic()
                progress(f"{done:,} of {len(entries):,} cases")

    def _add(self, entry: Entry, faults: list[Fault], seed: int, check_idle: bool) -> None:
        case, trial = entry.case, self._trial(entry, seed)
        for fault in faults:
            caught = self.catches.setdefault((fault.says, case.dtype), [])
            wanted = self.enough is None or len(caught) < self.enough
            probes = check_idle and fault.ignores and fault.ignores not in case.idle
            if not wanted and not probes:
                continue
            verdict = self._verdict(trial, fault)
            if verdict == "wrong" and wanted:
                caught.append(case.id)
            elif verdict == "pass" and probes:
                self.idle.append((entry, fault.ignores))

    def add_corners(
        self, entries: list[Entry], arrays: list[Entry], seed: int, progress: Callable[[str], None] = print
    ) -> None:
        """`arrays` are the catalogue's covering arrays, which tell what a corner can hold."""
        entries = sorted(_judging(entries), key=lambda entry: entry.footprint + entry.work // 16)
        for number, corner in enumerate(CORNERS, 1):
            progress(f"corner {number} of {len(CORNERS)}: {corner.says}")
            self.corners |= dict.fromkeys(_possible(corner, entries, arrays), "")
            for entry in (entry for entry in entries if reaches(entry, corner)):
                trial = self._trial(entry, seed)
                for fault in corner.faults:
                    key = corner.says, fault.says, entry.case.op
                    if self.corners.get(key) == "" and fault.applies(entry.features):
                        self.corners[key] = entry.case.id if self._verdict(trial, fault) == "wrong" else ""

    def _verdict(self, trial: Trial, fault: Fault) -> str:
        return trial.run(Seeded(fault, self.arithmetic.union(trial.entry.case.needs))).verdict

    def _trial(self, entry: Entry, seed: int) -> Trial:
        return Trial(entry, seed, "numpy", self.memory_limit, shared=True, diagnose=False)

    @property
    def missed(self) -> list[tuple[str, str]]:
        return [key for key, cases in self.catches.items() if not cases]


@functools.cache
def _applying(features: frozenset[str]) -> list[Fault]:
    return [fault for fault in FAULTS if fault.applies(features)]


def _judging(entries: list[Entry]) -> list[Entry]:
    """The others judge no values, or fail no run."""
    return [
        entry
        for entry in entries
        if "rejection" not in entry.features
        and entry.case.level != "advisory"
        and STRICTER.issuperset(entry.case.needs)
    ]


def _possible(corner: Corner, entries: list[Entry], arrays: list[Entry]) -> list[tuple[str, str, str]]:
    """The faults that apply to some of the cases, and that the covering arrays take into the corner."""
    other_phases = set(PHASES) - {corner.phase}
    kinds = {
        (each.case.op, each.features - other_phases) for each in entries if corner.phase in each.features
    }
    inside = (
        each
        for each in arrays
        if reaches(each, corner) and phase_of(sizes_of(each)["steps"][0]) == corner.phase
    )
    there = {(each.case.op, each.features, each.fitted) for each in inside}
    return sorted(
        (corner.says, fault.says, op)
        for op in {op for op, _ in kinds}
        for fault in corner.faults
        if any(each == op and fault.applies(features) for each, features in kinds)
        and any(
            each == op and fault.ignores in ("", *fitted) and fault.applies(features)
            for each, features, fitted in there
        )
    )


def reaches(entry: Entry, corner: Corner) -> bool:
    heads = entry.case.heads
    sizes = heads.size, heads.query // heads.kv, entry.plan.window
    may = (
        corner.phase in entry.features
        and corner.size in (0, heads.size)
        and corner.sequence < entry.case.batch
    )
    return may and any(
        corner.tokens(np.array(at.step.new), np.array(at.before), *sizes).any() for at in entry.plan.steps
    )


def _varied_first(entries: list[Entry]) -> list[Entry]:
    """The largest expansion of each written case, small cases first. They leave few faults for the rest."""
    by_work = sorted(entries, key=lambda entry: entry.work)
    largest = {(entry.path, entry.line, entry.case.dtype): entry for entry in by_work}
    first = {entry.case.id for entry in largest.values()}
    return sorted(
        by_work,
        key=lambda entry: (
            "sizes" in entry.case.tags,
            "pairs" in entry.case.tags,
            entry.case.id not in first,
        ),
    )
