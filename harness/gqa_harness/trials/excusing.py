"""Whether known failures account for all that is wrong with a step."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..case_files.catalogue import is_bundled
from ..case_files.entry import Entry
from ..faults.together import together
from ..judge.compare import Rows, compare
from ..judge.explain import Explanation
from ..operators.base import exact_outputs
from .known import Listing
from .prepared_step import PreparedStep
from .results import CaseResult
from .symptoms import Failure, Symptom, beside, on_host

CLEARLY = 3  # times the bound, which no rounding of the provider's brings back within it


@dataclass
class Excuse:
    listings: list[Listing] = field(default_factory=list)  # those that account for some of it
    left: list[Symptom] = field(default_factory=list)  # each without the values that are excused
    unreproduced: int = 0  # how many symptoms are wrong values that no seeded fault gives
    fault: str = ""  # the seeded faults, if they reproduce all wrong values

    @property
    def whole(self) -> bool:
        return bool(self.listings) and not self.left

    @property
    def partial(self) -> bool:
        return bool(self.listings and self.left)

    @property
    def distance(self) -> tuple[int, int, int]:
        return len(self.left), sum(_count(each.rows) for each in self.left), self.unreproduced


class Excuses:
    """The known failures of one provider, as they bear on one case."""

    def __init__(self, entry: Entry, listings: Sequence[Listing]) -> None:
        self.entry = entry
        bundled = bool(listings) and is_bundled(entry.path)
        self.foreign = [
            listing for listing in listings if listing.shipped and listing.excuses and not bundled
        ]
        self.naming = [
            each for each in listings if (bundled or not each.shipped) and each.failure.covers(entry)
        ]
        self.covering = [each for each in self.naming if each.excuses]

    @property
    def by_words(self) -> bool:
        """Whether a diagnosis could make a difference."""
        return any(listing.failure.message for listing in self.covering)

    def of(self, failure: Failure, diagnosis: str = "") -> Excuse:
        return _excuse(failure, diagnosis, self.covering)

    def mark(self, result: CaseResult, failure: Failure, excuse: Excuse) -> None:
        if excuse.whole:
            failures = [listing.failure for listing in excuse.listings]
            result.known, result.known_reason = True, " ".join(dict.fromkeys(f.reason for f in failures))
            result.known_link = next((each.link for each in failures if each.link), "")
            result.findings = _findings(excuse)
            return
        if len(self.naming) > len(self.covering):
            result.findings = _findings(_excuse(failure, result.diagnosis, self.naming))
        for listing in excuse.listings:
            result.message += f"\n{listing.place} excuses another part of this step: {listing.failure.reason}"
        alike = [listing for listing in self.foreign if listing.failure.may_resemble(self.entry)]
        for listing in _excuse(failure, result.diagnosis, alike).listings:
            result.message += (
                f"\nIt resembles the known failure at {listing.place}, which excuses only the catalogue's "
                f"cases: {listing.failure.reason}"
            )

    def mark_stale(self, result: CaseResult, steps: Callable[[], Iterator[PreparedStep]]) -> None:
        """Flag a pass where a known failure had to show. Only the user's own entries then fail the run."""
        for shipped in (False, True):
            due = [
                each
                for each in self.covering
                if each.shipped == shipped
                and not each.failure.intermittent
                and each.failure.holds_on(result.kernel)
            ]
            if due and all(each.failure.seeded for each in due):
                # A case that may be refused also passes without any values.
                due = [] if result.error_ratio is None else _showing(due, steps())
            for listing in sorted(due, key=lambda each: bool(each.failure.seeded))[:1]:
                result.stale_known, result.mended_known = not shipped, shipped
                result.known_reason, result.known_link = listing.failure.reason, listing.failure.link
                result.message = f"passes, but {listing.path.name}:{listing.line} lists it as a known failure"
                if shipped:
                    result.message = f"passes, so the shipped known failure {listing.place} no longer applies"
                return


def _findings(excuse: Excuse) -> list[str]:
    """Nothing, unless they account for all of it."""
    names = dict.fromkeys(each.finding for each in excuse.listings)
    return list(names) if excuse.whole and all(names) else []


def _showing(listings: list[Listing], steps: Iterator[PreparedStep]) -> list[Listing]:
    """One whose seeded fault would clearly fail the case. A window that hides no key may be ignored."""
    before = None
    for step in steps:
        for listing in listings:
            faulty = listing.failure.seeded and listing.failure.seeded.attempt(step.call, before)
            if faulty and compare(step.expected, exact_outputs(faulty)).ratio > CLEARLY:
                return [listing]
        before = step.call
    return []


def _excuse(failure: Failure, diagnosis: str, listings: Sequence[Listing]) -> Excuse:
    verdict, said = failure.judgement.verdict, f"{failure.message}\n{diagnosis}"
    fitting = [
        listing
        for listing in listings
        if listing.failure.describes(verdict, said) and listing.failure.holds_on(failure.outcome.backend)
    ]
    if not fitting:
        return Excuse(left=failure.symptoms)
    best = _weigh(failure, fitting, [], {})
    by_fault = {each.failure.fault: each for each in reversed(fitting) if each.failure.seeded}
    for count in range(1, len(by_fault) + 1):
        for chosen in itertools.combinations(by_fault.values(), count):
            if not best.unreproduced:
                return best
            if fault := together([each.failure.seeded for each in chosen if each.failure.seeded]):
                excuse = _weigh(failure, fitting, list(chosen), failure.against(fault))
                excuse.fault = "" if excuse.unreproduced else fault.says
                best = min(best, excuse, key=lambda each: each.distance)
    return best


def _weigh(
    failure: Failure, listings: list[Listing], seeded: list[Listing], still: dict[str, list[Rows]]
) -> Excuse:
    """`still` is what stays wrong with each output if the reference has the faults of `seeded`."""
    excuse = Excuse()
    # A refusal, a crash or an accepted step is excused by its verdict and its words. Harm comes on top.
    if failure.judgement.verdict != "wrong" or not failure.symptoms:
        excuse.listings += [listing for listing in listings if not listing.failure.seeded][:1]
    for symptom in failure.symptoms:
        naming = [each for each in listings if each.failure.names(symptom, failure.symptoms)]
        if (rows := symptom.rows) is None:
            used = [each for each in naming if symptom.harm or not each.failure.confined][:1]
            excuse.left += [] if used else [symptom]
        else:
            parts = [_confine(failure, naming, each) for each in still.get(rows.name, [rows])]
            confining = [listing for part, _ in parts for listing in part]
            used = (seeded if rows.name in still else []) + confining
            excuse.unreproduced += bool(parts)
            if rests := [rest for _, rest in parts if rest]:
                left = _remainder(rows, rests) if used else None
                # A few rows may fit a seeded fault by chance.
                if left and (confining or 2 * _count(left) <= _count(rows)):
                    excuse.left.append(Symptom.of(Explanation(left)))
                else:
                    excuse.left.append(symptom)
                    used = []
        excuse.listings = list(dict.fromkeys(excuse.listings + used))
    return excuse


def _confine(failure: Failure, listings: list[Listing], rows: Rows) -> tuple[list[Listing], Rows | None]:
    """Those that excuse some of the wrong values, and what they leave."""
    used: list[Listing] = []
    for listing in listings:
        known = listing.failure
        if not known.confined:
            return [listing], None
        rows = on_host(rows)
        cells = failure.scene.cells(rows, known.where, known.seen)
        worst = rows.ratios()[cells].max(initial=0)
        if worst > 1 and (rows.kept or worst <= known.max_ratio):
            used.append(listing)
            if (rest := beside(rows, cells)) is None:
                return used, None
            rows = rest
    return used, rows


def _remainder(rows: Rows, rests: list[Rows]) -> Rows | None:
    """What is wrong with `rows` in the cells that are not excused, if the two can be laid over each other."""
    if len(rests) > 1 or rests[0].kept or rows.kept or rests[0].actual.shape != rows.actual.shape:
        return None
    return beside(on_host(rows), np.asarray(rests[0].ratios() <= 1))


def _count(rows: Rows | None) -> int:
    """Of the pairs of row and head that hold a wrong value."""
    return int((rows.ratios().max(axis=2) > 1).sum()) if rows else 0
