"""Counts results by feature, and finds the features that account for a provider's failures."""

import functools
import operator
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from ..features import FEATURES
from ..trials.results import FAILING
from .table import Column, Table, outcome

# A pair can always shed a few passing cases from a single feature, so it has to do clearly better.
PAIR_WEIGHT = 0.8
LEAST_SCORE = 2

State = Literal[
    "suspect",
    "wrong",
    "bystander",
    "right",
    "body",
    "weak",
    "assisted",
    "unsupported",
    "left out",
    "untested",
]


@dataclass
class Suspect:
    features: tuple[str, ...]  # of a pair, the one with fewer passes is first, and takes the blame
    failed: int
    judged: int
    cases: int  # as bits, by the position of each result in its column

    @property
    def name(self) -> str:
        return " with ".join(self.features)


@dataclass
class Cell:
    state: State
    passed: int  # with partners, each count is of the cases that also have one of those
    by_body: int  # passes that are not among `passed`, since no kernel earned them
    weak: int  # nor are these
    failed: int
    new: int  # of the failures
    blamed: int  # of the new ones; for a suspect, only those that are put down to it
    unsupported: int
    partners: list[str]  # of a suspect that fails only together with another feature
    assisted: bool  # the harness computed the feature, so the passes say nothing about it


@dataclass
class FeatureTable:
    rows: dict[str, list[Cell]]  # the worst first
    suspects: list[list[Suspect]]  # by column


def by_feature(table: Table) -> FeatureTable:
    used = [case.features for case in table.rows.values()]
    used += [r.definition.features for c in table.columns for r in c.results.values() if r.definition]
    names = list(dict.fromkeys([*FEATURES, *(name for features in used for name in features)]))
    if not any(used):
        return FeatureTable({}, [[] for _ in table.columns])
    columns = [_column(table, column, names) for column in table.columns]
    rows = {name: [cells[name] for cells, _ in columns] for name in names}

    def rank(name: str) -> tuple[float, ...]:
        states = Counter(cell.state for cell in rows[name])
        new = sum(cell.blamed for cell in rows[name] if cell.state == "suspect")
        share = max((c.failed / (c.failed + c.passed) for c in rows[name] if c.state == "wrong"), default=0)
        return -new, -states["suspect"], -share, states["untested"] == len(columns)

    return FeatureTable({name: rows[name] for name in sorted(rows, key=rank)}, [s for _, s in columns])


def _column(table: Table, column: Column, names: list[str]) -> tuple[dict[str, Cell], list[Suspect]]:
    # Sets of results are held as the bits of an integer, which makes trying every pair cheap.
    using, having = defaultdict[str, int](int), defaultdict[str, int](int)
    for index, (row, result) in enumerate(column.results.items()):
        bit = 1 << index
        having[outcome(result)] |= bit
        if result.verdict in FAILING:
            having["failed"] |= bit
        for name in (result.definition or table.rows[row]).features:
            using[name] |= bit
    suspects, unexplained = _suspects(using, having["pass"] | having["body"], having["failed"])
    blamed = _blame(suspects, having["new"])
    cells = {}
    for name in names:
        groups = [suspect.features for suspect in suspects if name == suspect.features[0]]
        partners = [] if (name,) in groups else [group[1] for group in groups]
        counted = using[name] & (functools.reduce(operator.or_, map(using.__getitem__, partners), 0) or -1)
        passed, by_body, weak, failed, new, unsupported = (
            (counted & having[key]).bit_count()
            for key in ("pass", "body", "weak", "failed", "new", "unsupported")
        )
        assisted, own = bool(passed) and name in column.provider.supplied, new
        # Refusing an invalid case does not show that a provider can compute a feature.
        works = passed and (name == "rejection" or using[name] & having["pass"] & ~using["rejection"])
        state: State
        if groups:
            state, own = "suspect", sum(blamed[group] for group in groups)
        elif assisted:
            state = "wrong" if failed else "assisted"
        elif failed:
            # A few passes among many failures do not show that the feature is sound, whoever is to blame.
            state = "bystander" if works and passed >= failed and not using[name] & unexplained else "wrong"
        elif not works and using[name] & having["body"] & ~using["rejection"]:
            state = "body"
        elif weak and not works:
            state = "weak"
        elif unsupported and not works:
            state = "unsupported"
        elif not using[name] and any(name in each.features for each in column.provider.left_out):
            state = "left out"
        else:
            state = "right" if passed else "body" if by_body else "untested"
        cells[name] = Cell(state, passed, by_body, weak, failed, new, own, unsupported, partners, assisted)
    return cells, suspects


def _suspects(using: dict[str, int], passed: int, failed: int) -> tuple[list[Suspect], int]:
    """Takes the feature or pair whose failures most outnumber its passes, sets those aside, and repeats.

    Also returns the failures that are left.
    """
    involved = [name for name in using if using[name] & failed]
    involved.sort(key=lambda name: (using[name] & passed).bit_count())
    groups: dict[tuple[str, ...], int] = {(name,): using[name] for name in involved}
    groups |= {(a, b): using[a] & using[b] for a, b in combinations(involved, 2)}
    # Unless some case passes without it, nothing speaks against a feature in particular.
    groups = {group: cases for group, cases in groups.items() if passed & ~cases}

    def score(group: tuple[str, ...]) -> float:
        lead = (groups[group] & left).bit_count() - (groups[group] & passed).bit_count()
        return lead * (PAIR_WEIGHT if len(group) == 2 else 1)

    suspects, left = [], failed
    while groups := {group: cases for group, cases in groups.items() if score(group) >= LEAST_SCORE}:
        best = max(groups, key=score)
        cases = groups[best]
        judged = cases & (failed | passed)
        suspects.append(Suspect(best, (cases & failed).bit_count(), judged.bit_count(), cases))
        left &= ~cases
    return suspects, left


def _blame(suspects: list[Suspect], new: int) -> dict[tuple[str, ...], int]:
    """Gives each new failure to one suspect, so that a known fault does not look new beside another."""
    blamed = {}
    for suspect in sorted(suspects, key=lambda s: (s.cases & new).bit_count() / s.failed, reverse=True):
        blamed[suspect.features] = (suspect.cases & new).bit_count()
        new &= ~suspect.cases
    return blamed
