"""What the page shows once a case is opened."""

import base64
import gzip
import json
import math
from bisect import bisect_left
from typing import Any

from ..trials.results import CaseResult, Element, HeatMap
from .baseline import BaselineDiff, describe
from .causes import suspects_at
from .features import Suspect
from .table import Column, Table, outcome

# Upper edges of error over bound. A heat map keeps only each patch's band, which keeps the page small.
HEAT_BANDS = (0.1, 0.5, 1, 3, 10, 100)
BISECT = "gqa-harness bisect "


def packed(table: Table, comparison: BaselineDiff | None, suspects: dict[str, list[Suspect]]) -> str:
    """For each row of the table, as compressed JSON. `suspects` are by provider."""
    changes = comparison.changes.values() if comparison else ()
    before = {(change.case, change.provider): describe(change.before) for kind in changes for change in kind}
    old = {(change.case, change.provider) for change in comparison.changes["still"]} if comparison else set()
    columns = {column.name: _results(column, suspects.get(column.name, [])) for column in table.columns}

    def cell(row: str, name: str) -> dict[str, Any]:
        fields = columns[name].get(row, {}) | ({"before": before[row, name]} if (row, name) in before else {})
        if (row, name) in old:  # no release broke it since
            fields["next"] = [each for each in fields.get("next", ()) if not each[1].startswith(BISECT)]
        return fields

    rows = [
        case.model_dump(exclude={"op", "features"}) | {"results": [cell(row, name) for name in columns]}
        for row, case in table.rows.items()
    ]
    text = json.dumps(rows, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _results(column: Column, suspects: list[Suspect]) -> dict[str, dict[str, Any]]:
    results = {}
    for position, (row, result) in enumerate(column.results.items()):
        fields = results[row] = _result(result)
        if outcome(result) == "new":
            fields["suspects"] = [(s.features, s.failed, s.judged) for s in suspects_at(position, suspects)]
    return results


def _result(result: CaseResult) -> dict[str, Any]:
    elsewhere = {"case", "provider", "verdict", "kernel", "seconds", "error_ratio", "worst", "heat_maps"}
    fields = result.model_dump(
        exclude_defaults=True, exclude={*elsewhere, "step_ratios", "timing", "findings"}
    )
    if result.step_ratios:
        fields["steps"] = ", ".join("not judged" if r is None else ratio_text(r) for r in result.step_ratios)
    if result.error_ratio is not None:
        fields["ratio"] = ratio_text(result.error_ratio)
    if result.worst:
        fields["worst"] = [_element(element) for element in result.worst]
    if result.heat_maps:
        # In a file from before `finite`, the worst element tells it for the first map.
        told = [bool(result.worst) and math.isfinite(result.worst[0].seen), *[False] * len(result.heat_maps)]
        fields["maps"] = [
            _heat_map(each, each.finite or old) for each, old in zip(result.heat_maps, told, strict=False)
        ]
    return fields


def ratio_text(ratio: float) -> str:
    """Three digits, or more where three would round a ratio to the limit."""
    text = f"{ratio:.3g}"
    return f"{ratio:.9g}" if text == "1" else text


def _element(element: Element) -> list[str]:
    """Four digits where they show the error, and otherwise all those of a float32."""
    digits = 9 if math.isclose(element.seen, element.due, rel_tol=0.05) else 4
    return [element.where, f"{element.seen:.{digits}g}", f"{element.due:.{digits}g}", f"{element.bound:.3g}"]


def _heat_map(heat_map: HeatMap, finite: bool) -> dict[str, Any]:
    def band(ratio: float | None) -> str:
        if ratio is None:
            return "-"
        if math.isfinite(ratio):
            return str(bisect_left(HEAT_BANDS, ratio))
        return "=" if finite and ratio == math.inf else "x"

    bands = ["".join(map(band, row)) for row in heat_map.ratios]
    return heat_map.model_dump(exclude={"ratios", "finite"}) | {"bands": bands}
