"""A provider over its releases: when each fault came, and when it went."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from ..trials.results import FAILING
from .causes import symptom
from .faults import Place, named_faults
from .table import Column, Table

Presence = Literal["bad", "good", "unknown"]


@dataclass(frozen=True)
class Episode:
    """One unbroken stretch of releases with a fault. A fault that came back has several."""

    says: str
    cases: list[str]
    presence: list[Presence]  # in each release
    first_bad: Column
    from_start: bool  # no earlier release is known to be good
    first_good: Column | None
    example: str  # a case that shows it in `first_bad`

    @property
    def came(self) -> str:
        return self.first_bad.release + " or earlier" * self.from_start

    @property
    def went(self) -> str:
        return self.first_good.release if self.first_good else "none"


@dataclass(frozen=True)
class Trend:
    name: str
    columns: list[Column]  # the oldest first
    episodes: list[Episode]


def trends(table: Table) -> list[Trend]:
    series = defaultdict[tuple[str, str], dict[str, Column]](dict)
    for column in (column for column in table.columns if column.version):
        series[column.family, column.provider.device].setdefault(column.release, column)
    found = [(name, list(columns.values())) for (name, _), columns in series.items() if len(columns) > 1]
    named = named_faults(table) if found else {}
    return [Trend(name, columns, _episodes(table, columns, named)) for name, columns in found]


def _episodes(table: Table, columns: list[Column], named: dict[Place, list[str]]) -> list[Episode]:
    rows = defaultdict[str, list[list[str]]](lambda: [[] for _ in columns])  # by fault, and then by release
    for position, column in enumerate(columns):
        for row, result in column.results.items():
            if result.verdict in FAILING and not result.advisory:
                for key in named.get((row, column.name), [symptom(result)]):
                    rows[key][position].append(row)
    episodes = []
    for key, failing in rows.items():
        says = table.findings[key].title if key in table.findings else key
        cases = list(dict.fromkeys(row for each in failing for row in each))
        releases = list(zip(failing, columns, strict=True))
        in_body = all(column.results[row].by_body for own, column in releases for row in own)
        presence: list[Presence] = [
            "bad" if own else _without(column, cases, in_body) for own, column in releases
        ]
        judged = [
            (state, column) for state, column in zip(presence, columns, strict=True) if state != "unknown"
        ]
        for index, (state, column) in enumerate(judged):
            if state == "bad" and (index == 0 or judged[index - 1][0] == "good"):
                mended = next((later for then, later in judged[index:] if then == "good"), None)
                example = next(own[0] for own, at in releases if at is column)
                episodes.append(Episode(says, cases, presence, column, index == 0, mended, example))
    return sorted(episodes, key=lambda each: (bool(each.first_good), each.from_start, -len(each.cases)))


def _without(column: Column, cases: list[str], in_body: bool) -> Presence:
    """A release that lacks the feature, or fails it in another way, has not mended the fault.

    Nor has a pass by the function body, unless the fault was `in_body`.
    """
    results = [column.results[row] for row in cases if row in column.results]
    passed = sum(result.verdict == "pass" and (in_body or not result.by_body) for result in results)
    return "good" if passed > sum(result.verdict in FAILING for result in results) else "unknown"
