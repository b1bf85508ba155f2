"""A run's failures as faults: its findings, the user's known failures, and the causes of the rest."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

from ..trials.results import FAILING, CaseResult, FindingInfo
from .causes import Cause, symptom
from .table import Column, Table

Place = tuple[str, str]  # a row, and the name of a column
# A wrong answer comes first, since nothing else tells a user of it.
GRAVITY = ("wrong", "crash", "timeout", "refused", "accepted", "pass")


@dataclass(frozen=True)
class ListedFault:
    key: str  # a finding's id, or else the title
    record: FindingInfo | None
    results: dict[Place, CaseResult]
    columns: list[Column]

    @property
    def title(self) -> str:
        return self.record.title if self.record else self.key

    @property
    def anchor(self) -> str:
        """Its name in a link. A title may be long, and holds the user's text."""
        return self.key if self.record else hashlib.sha1(self.key.encode(errors="replace")).hexdigest()[:8]

    @property
    def cases(self) -> int:
        return len({row for row, _ in self.results})

    @property
    def new(self) -> bool:
        return any(result.fails_run for result in self.results.values())

    @property
    def verdict(self) -> str:
        return min((result.verdict for result in self.results.values()), key=GRAVITY.index)

    @property
    def where(self) -> str:
        """Its providers, each with its releases."""
        releases = defaultdict[str, dict[str, None]](dict)
        for column in self.columns:
            releases[column.family][column.release] = None
        return "; ".join(f"{family} {', '.join(own)}".strip() for family, own in releases.items())


def named_faults(table: Table) -> dict[Place, list[str]]:
    """The keys of each failure that a finding or a known failure accounts for.

    One that nothing excuses takes those of its like in another release, which may have had other entries.
    """
    failures = [
        (row, column, result)
        for column in table.columns
        for row, result in column.results.items()
        if result.verdict in FAILING
    ]

    def own(result: CaseResult) -> list[str]:
        return result.findings or [result.known_reason or "known, with no reason"] * result.known

    twins = {(row, column.family, r.verdict): r for row, column, r in failures if own(r)}
    named = {}
    for row, column, result in failures:
        twin = twins.get((row, column.family, result.verdict))
        alike = twin and (symptom(twin) == symptom(result) or (twin.worst and not twin.diagnosis))
        if keys := own(result) or (own(twin) if twin and alike else []):
            named[row, column.name] = keys
    return named


def faults_of(table: Table, causes: dict[str, list[Cause]]) -> list[ListedFault]:
    """The gravest first. `causes` are by column. A result with two faults is in both."""
    keys = {(row, name): [each.says] for name in causes for each in causes[name] for row in each.results}
    columns = {column.name: column for column in table.columns}
    groups = defaultdict[str, dict[Place, CaseResult]](dict)
    for (row, name), own in (keys | named_faults(table)).items():
        for key in own:
            groups[key][row, name] = columns[name].results[row]
    faults = []
    for key, results in groups.items():
        names = {name for _, name in results}
        own_columns = [column for column in table.columns if column.name in names]
        faults.append(ListedFault(key, table.findings.get(key), results, own_columns))
    return sorted(faults, key=lambda each: (GRAVITY.index(each.verdict), not each.new, -each.cases))
