"""Whether known failures account for all that is wrong with a step."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..faults.together import together
from ..judge.compare import compare
from ..loading.catalogue import is_bundled
from ..loading.entry import Entry
from ..operators.base import exact_outputs
from .known import Listing
from .results import CaseResult
from .stage import Stage
from .symptoms import Failure, Symptom

CLEARLY = 3  # times the bound, which no rounding of the provider's brings back within it


@dataclass(frozen=True)
class Excuse:
    listings: list[Listing]  # those that account for some of it
    left: list[Symptom]
    fault: str = ""  # the seeded faults that reproduce the wrong values

    @property
    def whole(self) -> bool:
        return bool(self.listings) and not self.left


class Excuses:
    """The known failures of one provider, as they bear on one case."""

    def __init__(self, entry: Entry, listings: Sequence[Listing]) -> None:
        self.entry = entry
        bundled = bool(listings) and is_bundled(entry.path)
        self.foreign = [listing for listing in listings if listing.shipped and not bundled]
        self.covering = [
            each for each in listings if (bundled or not each.shipped) and each.failure.covers(entry)
        ]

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
            return
        for listing in excuse.listings:
            left = "; ".join(symptom.text.partition("\n")[0] for symptom in excuse.left)
            result.message += f"\n{listing.place} excuses a part of this, but not: {left}"
        alike = [listing for listing in self.foreign if listing.failure.may_resemble(self.entry)]
        for listing in _excuse(failure, result.diagnosis, alike).listings:
            result.message += (
                f"\nIt resembles the known failure at {listing.place}, which excuses only the catalogue's "
                f"cases: {listing.failure.reason}"
            )

    def mark_stale(self, result: CaseResult, stages: Iterator[Stage]) -> None:
        """Flag a pass where a known failure had to show. `stages` are made only if they are needed."""
        due = [
            each
            for each in self.covering
            if not each.failure.intermittent and each.failure.holds_on(result.kernel)
        ]
        if due and all(each.failure.seeded for each in due):
            # A case that may be refused also passes without any values.
            due = [] if result.error_ratio is None else _showing(due, stages)
        for listing in sorted(due, key=lambda each: bool(each.failure.seeded))[:1]:
            result.stale_known = True
            result.known_reason, result.known_link = listing.failure.reason, listing.failure.link
            result.message = f"passes, but {listing.path.name}:{listing.line} lists it as a known failure"


def _showing(listings: list[Listing], stages: Iterator[Stage]) -> list[Listing]:
    """One whose seeded fault would clearly fail the case. A window that hides no key may be ignored."""
    before = None
    for stage in stages:
        for listing in listings:
            faulty = listing.failure.seeded and listing.failure.seeded.attempt(stage.call, before)
            if faulty and compare(stage.expected, exact_outputs(faulty)).ratio > CLEARLY:
                return [listing]
        before = stage.call
    return []


def _excuse(failure: Failure, diagnosis: str, listings: Sequence[Listing]) -> Excuse:
    verdict, said = failure.judgement.verdict, f"{failure.message}\n{diagnosis}"
    fitting = [
        listing
        for listing in listings
        if listing.failure.describes(verdict, said) and listing.failure.holds_on(failure.outcome.backend)
    ]
    seeded, says, ratios = _reproduce(failure, [listing for listing in fitting if listing.failure.seeded])
    # A refusal, a crash or an accepted step is excused by its verdict and its words. Harm comes on top.
    by_words = verdict != "wrong" or not failure.symptoms
    used = [listing for listing in fitting if by_words and not listing.failure.seeded][:1]
    left = []
    for symptom in failure.symptoms:
        ratio = ratios.get(symptom.tensor, symptom.ratio)
        naming = [each for each in fitting if each.failure.names(symptom, ratio, failure.symptoms)][:1]
        excusing = seeded if symptom.tensor in ratios and ratio <= 1 else naming
        used += excusing
        left += [] if excusing else [symptom]
    return Excuse(list(dict.fromkeys(used)), left, says if max(ratios.values(), default=0) <= 1 else "")


def _reproduce(failure: Failure, listings: list[Listing]) -> tuple[list[Listing], str, dict[str, float]]:
    """The listings whose seeded faults together come nearest, and each wrong output's ratio against them."""
    own = {each.tensor: 0.0 for each in failure.symptoms if each.tensor}
    for symptom in (each for each in failure.symptoms if each.tensor):
        own[symptom.tensor] = max(own[symptom.tensor], symptom.ratio)
    best: tuple[list[Listing], str, dict[str, float]] = [], "", own
    by_fault = {each.failure.fault: each for each in reversed(listings)} if own else {}
    for count in range(1, len(by_fault) + 1):
        for chosen in itertools.combinations(by_fault.values(), count):
            fault = together([each.failure.seeded for each in chosen if each.failure.seeded])
            if fault is None:
                continue
            ratios = own | dict(failure.ratios_against(fault))
            if _distance(ratios) < _distance(best[2]):
                best = list(chosen), fault.says, ratios
            if max(ratios.values()) <= 1:
                return best
    return best


def _distance(ratios: dict[str, float]) -> tuple[int, float]:
    return sum(ratio > 1 for ratio in ratios.values()), max(ratios.values())
