"""The HTML page: one file that needs no network.

The overview is rendered here. The script draws the matrix from a plain index, and a case from
compressed details.
"""

import functools
import math
import os
from collections import Counter, defaultdict
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined, Template

from .. import writing
from ..features import FEATURES
from ..trials.results import ProviderInfo, Run
from . import details, timings
from .baseline import KINDS, BaselineDiff, describe
from .causes import causes_of
from .details import HEAT_BANDS, ratio_text
from .faults import ListedFault, faults_of
from .features import by_feature
from .layers import by_layer
from .merge import why_apart
from .table import Column, Table, outcome, plural, tabulate, title, unjudged
from .trend import trends

MARGIN_BINS = 20


def render(run: Run, comparison: BaselineDiff | None = None) -> str:
    table = tabulate(run)
    features = by_feature(table)
    suspects = {column.name: found for column, found in zip(table.columns, features.suspects, strict=True)}
    causes = {column.name: causes_of(column, suspects[column.name]) for column in table.columns}
    faults = faults_of(table, causes)
    red = any(causes.values()) or (comparison and comparison.fails(strict=False))
    green = table.total()["pass"] and run.complete and table.proven and not (comparison and comparison.lost)
    return _template().render(
        run=run,
        table=table,
        headline=title(table, f"{comparison.headline} since the baseline" if comparison else ""),
        notes=list(dict.fromkeys([*table.doubts, *run.notes])),
        comparison=comparison,
        kinds=KINDS,
        mood="bad" if red else "good" if green else "",
        unjudged=unjudged(table),
        apart=[why_apart(column, table.columns) for column in table.columns],
        faults=faults,
        timings=[timings.HEAD, *timings.rows_of(table)],
        trends=trends(table),
        features=features,
        meanings={name: row.means for name, row in FEATURES.items()},
        margins=[_margin(column) for column in table.columns],
        layers={column.name: plot for column in table.columns if (plot := by_layer(column))},
        index=_index(table, comparison, faults),
        details=details.packed(_with_the_missing(table, comparison), comparison, suspects),
        link=_link,
    )


@functools.cache
def _template() -> Template:
    cache = writing.cache_folder()
    templates = Environment(
        loader=PackageLoader("gqa_harness.report", "assets"),
        bytecode_cache=FileSystemBytecodeCache(str(cache)) if os.access(cache, os.W_OK) else None,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "plural": plural, "describe": describe}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html")


def _link(**state: str) -> str:
    return "#" + urlencode({key: text for key, text in state.items() if text}, errors="replace")


def _with_the_missing(table: Table, comparison: BaselineDiff | None) -> Table:
    """After its own rows and columns, those that only the baseline has a change in."""
    rows, columns = dict(table.rows), {column.name: column for column in table.columns}
    for change in (change for kind in comparison.changes.values() for change in kind) if comparison else ():
        assert comparison
        if change.case not in rows:
            rows[change.case] = comparison.cases[change.case]
        if change.provider not in columns:
            columns[change.provider] = Column(ProviderInfo(name=change.provider), [], {})
    return Table(rows, list(columns.values()))


def _index(table: Table, comparison: BaselineDiff | None, faults: list[ListedFault]) -> dict[str, Any]:
    """What the matrix needs. Most cells are alike, so each is the number of one of a few `states`."""
    changed = defaultdict[tuple[str, str], list[str]](list)
    for kind, changes in comparison.changes.items() if comparison else ():
        for change in changes:
            changed[change.case, change.provider].append(kind)
    own_faults = defaultdict[tuple[str, str], list[int]](list)
    for number, fault in enumerate(faults):
        for place in fault.results:
            own_faults[place].append(number)
    states: dict[tuple[object, ...], int] = {}
    features: dict[str, int] = {}

    def cell(row: str, column: Column) -> int:
        r, place = column.results.get(row), (row, column.name)
        state = (
            (outcome(r), r.verdict, r.kernel, r.stale_known) if r else ("untested", "not run", None, False)
        )
        own_features = tuple(r.definition.features) if r and r.definition else None
        more = tuple(changed.get(place, ())), tuple(own_faults.get(place, ())), own_features
        return states.setdefault((*state, *more), len(states))

    matrix = _with_the_missing(table, comparison)
    rows = [
        [
            row,
            case.op,
            [features.setdefault(name, len(features)) for name in case.features],
            [cell(row, column) for column in matrix.columns],
        ]
        for row, case in matrix.rows.items()
    ]
    return {
        "providers": [column.name for column in matrix.columns],
        "own": {"rows": len(table.rows), "providers": len(table.columns)},
        "features": list(features),
        "states": list(states),
        "rows": rows,
        "faults": [[each.anchor, each.title, each.record and each.record.model_dump()] for each in faults],
        "kinds": KINDS,
        "bands": HEAT_BANDS,
    }


def _margin(column: Column) -> dict[str, Any] | None:
    """A histogram of error over bound in the passing cases, and the case that came nearest."""
    ratios = {
        row: result.error_ratio
        for row, result in column.results.items()
        if result.verdict == "pass" and result.error_ratio is not None and math.isfinite(result.error_ratio)
    }
    if not ratios:
        return None
    bins = Counter(min(max(int(ratio * MARGIN_BINS), 0), MARGIN_BINS - 1) for ratio in ratios.values())
    nearest = max(ratios, key=ratios.__getitem__)
    return {
        "name": column.name,
        "bins": [bins[index] for index in range(MARGIN_BINS)],
        "case": nearest,
        "ratio": ratio_text(ratios[nearest]),
    }
