"""Known failures: strict expectations that never change a verdict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import Field, field_validator, model_validator

from ..cases import document
from ..cases.document import Closed, Lined, Mistake, word
from ..cases.features import FEATURES
from ..cases.schema import Listed, one_of
from ..judge.outcome import Failing
from ..loading.catalogue import matches
from ..loading.entry import Entry
from .results import CaseResult

SHIPPED = Path(__file__).parents[1] / "known_failures"

Texts = Annotated[tuple[str, ...], Listed]
Features = Annotated[tuple[Annotated[str, word(*FEATURES)], ...], Listed]


class KnownFailure(Closed):
    cases: Texts = ()
    """Ids, in which `*` stands for any text. An id as written covers all of its expansions."""
    features: Features = ()
    """Only cases that use all of these."""
    without: Features = ()
    """Only cases that use none of these."""
    but: Texts = ()
    """Ids that are left out."""
    providers: Texts = ("*",)
    """Providers as typed, without their release."""
    kernels: Texts = ()
    """Only where one of these backends served the case."""
    releases: str = ""
    """A range such as '>=1.27,<1.33'."""
    verdict: Annotated[tuple[Annotated[Failing, one_of(Failing)], ...], Listed, Field(min_length=1)]
    """The verdict, or several if the fault is undefined behaviour."""
    message: Texts = ()
    """Texts that the message or diagnosis must all contain, so that no other fault hides behind this one."""
    intermittent: bool = False
    """The fault depends on leftover memory or on timing, so a pass does not show that it is gone."""
    reason: Annotated[str, Field(min_length=1)]
    """The cause."""
    link: str = ""
    """Where the fault is described."""

    @field_validator("releases", mode="before")
    @classmethod
    def _range(cls, text: object) -> str:
        if not isinstance(text, str):  # YAML reads 1.30 as 1.3
            raise ValueError("write the range in quotes, like '==1.30.*'")
        text = f"=={text}" if text[:1].isdigit() else text
        try:
            SpecifierSet(text)
        except InvalidSpecifier:
            raise ValueError(f"{text!r} is no range of releases; write it like '>=1.27,<1.33'") from None
        return text

    @field_validator("providers")
    @classmethod
    def _no_release(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if any("@" in name for name in names):
            raise ValueError("leave out the @, and put the release under `releases`")
        return names

    @model_validator(mode="after")
    def _names_cases(self) -> Self:
        if not self.cases and not self.features:
            raise ValueError("a known failure needs `cases` or `features`")
        return self

    def holds_for(self, provider: str, release: str) -> bool:
        named = any(matches(pattern, provider.partition("@")[0]) for pattern in self.providers)
        return named and (
            not self.releases or SpecifierSet(self.releases).contains(release, prereleases=True)
        )

    def describes(self, result: CaseResult) -> bool:
        said = f"{result.message}\n{result.diagnosis}"
        return result.verdict in self.verdict and all(text in said for text in self.message)

    def covers(self, entry: Entry) -> bool:
        return (
            entry.features.issuperset(self.features)
            and entry.features.isdisjoint(self.without)
            and any(matches(pattern, entry.case.id) for pattern in self.cases or ("*",))
            and not any(matches(pattern, entry.case.id) for pattern in self.but)
        )


@dataclass(frozen=True)
class Listing:
    failure: KnownFailure
    path: Path
    line: int


def load(path: Path) -> list[Listing]:
    try:
        top = document.read(path)
        if not isinstance(top, list) or not all(isinstance(item, Lined) for item in top):
            state = (
                "is empty; write [] for none"
                if top is None
                else "must be a list of entries, each starting with '-'"
            )
            raise Mistake(getattr(top, "line", 1), f"the known-failure file {state}")
        return [Listing(document.validate(KnownFailure, item), path, item.line) for item in top]
    except Mistake as mistake:
        raise mistake.in_file(path) from None


def shipped(family: str) -> list[Listing]:
    """A folder of SHIPPED may hold more entries for the family, such as those of one operator."""
    files = sorted(file for file in SHIPPED.rglob("*.yaml") if file.stem == family)
    return [listing for file in files for listing in load(file)]


def applying(listings: list[Listing], provider: str, versions: dict[str, str]) -> list[Listing]:
    release = next(iter(versions.values()), "0")
    return [listing for listing in listings if listing.failure.holds_for(provider, release)]


def unmatched(listings: list[Listing], entries: list[Entry]) -> list[str]:
    """A note for each id or set of features that names none of the cases."""
    notes = []
    for listing in listings:
        failure = listing.failure
        for part in [failure.model_copy(update={"cases": (pattern,)}) for pattern in failure.cases] or [
            failure
        ]:
            if not any(part.covers(entry) for entry in entries):
                names = ", ".join(part.cases or part.features)
                notes.append(
                    f"{listing.path}:{listing.line}: the known failure {names!r} matches no case here"
                )
    return notes


def mark(result: CaseResult, entry: Entry, listings: list[Listing]) -> None:
    """Flag a result that a known failure covers, or one that passes although it is covered."""
    for listing in listings:
        failure = listing.failure
        served = not failure.kernels or set(failure.kernels) & set((result.kernel or "").split("+"))
        if not served or not failure.covers(entry):
            continue
        as_listed = failure.describes(result)
        if as_listed or (result.verdict == "pass" and not failure.intermittent):
            result.known, result.stale_known = as_listed, not as_listed
            result.known_reason, result.known_link = failure.reason, failure.link
            if not as_listed:
                result.message = f"passes, but {listing.path.name}:{listing.line} lists it as a known failure"
            return
