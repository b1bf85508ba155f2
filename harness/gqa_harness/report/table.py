"""A run as a table of cases by providers, with the counts that the page and the summary share."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from packaging.version import InvalidVersion, Version

from ..trials import requiring
from ..trials.results import FAILING, CaseInfo, CaseResult, FindingInfo, Origin, ProviderInfo, Run

Outcome = Literal["new", "known", "advisory", "pass", "body", "weak", "unsupported"]
TITLES = {
    "pass": "Passed",
    "body": "Passed by function body",
    "weak": "Weak passes",
    "new": "New failures",
    "known": "Known",
    "advisory": "Advisory",
    "unsupported": "Unsupported",
}


def outcome(result: CaseResult) -> Outcome:
    """The verdict, with failures split by what they ask of the reader, and passes by what ran."""
    if result.verdict == "pass":
        return "pass" if result.proves else "body" if result.by_body else "weak"
    if result.verdict not in FAILING:
        return "unsupported"
    if result.fails_run:
        return "new"
    return "known" if result.known else "advisory"


@dataclass
class Column:
    provider: ProviderInfo
    origins: list[Origin]
    results: dict[str, CaseResult]  # by row

    @property
    def name(self) -> str:
        return self.provider.name

    @property
    def typed(self) -> str:
        return self.provider.typed or self.provider.name

    @property
    def release(self) -> str:
        return next(iter(self.provider.versions.values()), "")

    @property
    def version(self) -> Version | None:
        try:
            return Version(self.release)
        except InvalidVersion:
            return None

    @property
    def family(self) -> str:
        """The name as typed, without its release."""
        return re.sub("@[^:]*", "", self.typed)

    @property
    def complete(self) -> bool:
        return all(origin.complete for origin in self.origins)

    def counts(self) -> Counter[str]:
        """By outcome; and, overlapping those, the results whose known failure is `stale`."""
        counts = Counter[str](map(outcome, self.results.values()))
        counts["stale"] = sum(result.stale_known for result in self.results.values())
        return counts


@dataclass
class Table:
    rows: dict[str, CaseInfo]
    columns: list[Column]
    unproven: bool = False  # the run itself says so
    complete: bool = True
    findings: dict[str, FindingInfo] = field(default_factory=dict)

    @property
    def doubts(self) -> list[str]:
        """Of each provider that proved nothing."""
        return list(filter(None, (requiring.unproven(c.provider, c.results.values()) for c in self.columns)))

    @property
    def proven(self) -> bool:
        return bool(self.columns) and not (self.unproven or self.doubts)

    def total(self) -> Counter[str]:
        return sum((column.counts() for column in self.columns), Counter[str]())

    def titles(self) -> dict[str, str]:
        """Of the counts to show."""
        total = self.total()
        return {key: title for key, title in TITLES.items() if total[key] or key not in ("body", "weak")}


def tabulate(run: Run) -> Table:
    """Gives every result a cell, even one whose provider is not listed or whose id is repeated."""
    providers = {provider.name: provider for provider in run.providers}
    for result in run.results:
        if result.provider not in providers:
            providers[result.provider] = ProviderInfo(name=result.provider)
    origin = Origin(started=run.started, seed=run.seed, complete=run.complete)
    columns = {name: Column(info, info.origins or [origin], {}) for name, info in providers.items()}
    rows = dict(run.cases)
    repeats = Counter[tuple[str, str]]()
    for result in run.results:
        cells, row = columns[result.provider].results, result.case
        while row in cells:
            repeats[result.provider, result.case] += 1
            row = f"{result.case} ({repeats[result.provider, result.case] + 1})"
        cells[row] = result
        if row not in rows:
            rows[row] = run.cases.get(result.case) or CaseInfo()
    # Where another provider took the case, the cell says why this one did not.
    for column in columns.values():
        absent = column.provider.unsupported()
        column.results |= {row: absent[row] for row in rows if row in absent and row not in column.results}
    return Table(rows, by_release(list(columns.values())), run.unproven, run.complete, run.findings)


def by_release(columns: list[Column]) -> list[Column]:
    """The releases of one provider stand together, the oldest first."""
    families = list(dict.fromkeys(column.family for column in columns))
    return sorted(columns, key=lambda c: (families.index(c.family), not c.version, c.version or Version("0")))


def unjudged(table: Table) -> str:
    """How much a verdict on the whole leaves out."""
    cells = len(table.rows) * len(table.columns)
    unsupported = sum(column.counts()["unsupported"] for column in table.columns)
    counts = {"unsupported": unsupported, "not run": cells - sum(len(c.results) for c in table.columns)}
    counts["left out"] = sum(len(c.provider.unsupported().keys() - table.rows.keys()) for c in table.columns)
    cells += counts["left out"]
    if not (total := sum(counts.values())):
        return ""
    share = min(max(round(100 * total / cells), 1), 99) if total < cells else 100
    return f"{share}% not judged: " + ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)


def headline(table: Table) -> str:
    total = table.total()
    problems = [
        plural(total[key], noun)
        for key, noun in (("new", "new failure"), ("stale", "stale known failure"))
        if total[key]
    ]
    if problems:
        return " and ".join(problems)
    best = {
        "pass": "No new failures",
        "weak": "No new failures",
        "body": "Only the function body passed",
        "known": "Only known failures",
    }
    return next((text for key, text in best.items() if total[key]), "Nothing passed")


def title(table: Table, baseline_headline: str = "") -> str:
    """What the page, the summary and the terminal lead with."""
    return (baseline_headline or headline(table)) + " (unproven)" * (table.complete and not table.proven)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
