"""The HTML page: one file that needs no network.

The overview is rendered here. The script draws the matrix from a plain index, and a case from
compressed details.
"""

import base64
import gzip
import json
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..cases.features import FEATURES
from ..running.results import CaseResult, Element, HeatMap, Run
from .baseline import KINDS, BaselineDiff, describe
from .features import by_feature
from .layers import by_layer
from .table import Column, Table, headline, outcome, plural, tabulate

# Upper edges of error over bound. A heat map keeps only each patch's band, which keeps the page small.
HEAT_BANDS = (0.1, 0.5, 1, 3, 10, 100)
MARGIN_BINS = 20


def render(run: Run, comparison: BaselineDiff | None = None) -> str:
    table = tabulate(run)
    templates = Environment(
        loader=PackageLoader("gqa_harness.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "plural": plural, "describe": describe}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(
        run=run,
        table=table,
        headline=headline(table),
        comparison=comparison,
        kinds=KINDS,
        features=by_feature(table),
        meanings=FEATURES,
        margins=[_margin(column) for column in table.columns],
        layers={column.name: plot for column in table.columns if (plot := by_layer(column))},
        index=_index(table, comparison),
        details=_details(table, comparison),
        link=_link,
    )


def _link(**state: str) -> str:
    return "#" + urlencode(state, errors="replace")


def _index(table: Table, comparison: BaselineDiff | None) -> dict[str, Any]:
    """What the matrix needs. Most cells are alike, so each is the number of one of a few `states`."""
    changed = defaultdict[tuple[str, str], list[str]](list)
    for kind, changes in comparison.changes.items() if comparison else ():
        for change in changes:
            changed[change.case, change.provider].append(kind)
    states: dict[tuple[object, ...], int] = {}
    features: dict[str, int] = {}

    def cell(row: str, column: Column) -> int:
        r = column.results.get(row)
        state = (
            (outcome(r), r.verdict, r.kernel, r.stale_known) if r else ("untested", "not run", None, False)
        )
        return states.setdefault((*state, tuple(changed.get((row, column.name), ()))), len(states))

    rows = [
        [
            row,
            case.op,
            [features.setdefault(name, len(features)) for name in case.features],
            [cell(row, column) for column in table.columns],
        ]
        for row, case in table.rows.items()
    ]
    return {
        "providers": [column.name for column in table.columns],
        "features": list(features),
        "states": list(states),
        "rows": rows,
        "kinds": KINDS,
        "bands": HEAT_BANDS,
    }


def _details(table: Table, comparison: BaselineDiff | None) -> str:
    changes = comparison.changes.values() if comparison else ()
    before = {(change.case, change.provider): describe(change.before) for kind in changes for change in kind}
    rows = [
        case.model_dump(exclude={"op", "features"})
        | {"results": [_result(c.results.get(row), before.get((row, c.name))) for c in table.columns]}
        for row, case in table.rows.items()
    ]
    text = json.dumps(rows, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _result(result: CaseResult | None, before: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"before": before} if before else {}
    if result is None:
        return fields
    elsewhere = {"case", "provider", "verdict", "kernel", "seconds", "error_ratio", "worst", "heat_maps"}
    fields |= result.model_dump(exclude_defaults=True, exclude={*elsewhere, "step_ratios"})
    if result.step_ratios:
        fields["steps"] = ", ".join("not judged" if r is None else _ratio(r) for r in result.step_ratios)
    if result.error_ratio is not None:
        fields["ratio"] = _ratio(result.error_ratio)
    if result.worst:
        fields["worst"] = [_element(element) for element in result.worst]
    if result.heat_maps:
        fields["maps"] = [_heat_map(heat_map) for heat_map in result.heat_maps]
    return fields


def _ratio(ratio: float) -> str:
    """Three digits, or more where three would round a ratio to the limit."""
    text = f"{ratio:.3g}"
    return f"{ratio:.9g}" if text == "1" else text


def _element(element: Element) -> list[str]:
    """Four digits where they show the error, and otherwise all those of a float32."""
    digits = 9 if math.isclose(element.seen, element.due, rel_tol=0.05) else 4
    return [element.where, f"{element.seen:.{digits}g}", f"{element.due:.{digits}g}", f"{element.bound:.3g}"]


def _heat_map(heat_map: HeatMap) -> dict[str, Any]:
    def band(ratio: float | None) -> str:
        if ratio is None:
            return "-"
        return str(bisect_left(HEAT_BANDS, ratio)) if math.isfinite(ratio) else "x"

    bands = ["".join(map(band, row)) for row in heat_map.ratios]
    return heat_map.model_dump(exclude={"ratios"}) | {"bands": bands}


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
        "ratio": _ratio(ratios[nearest]),
    }
