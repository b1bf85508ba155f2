"""The error of each attention node of a model, as the points of a plot."""

import math
from dataclasses import dataclass

from .table import Column, outcome

DECADES = 3  # on each side of the bound; a ratio beyond them is drawn at the edge


@dataclass(frozen=True)
class PlottedLayer:
    case: str
    outcome: str
    steps: list[tuple[float, bool]]  # of each judged step: its height from 0 to 1, and whether it is wrong
    words: str


def by_layer(column: Column) -> list[PlottedLayer]:
    """Empty unless the results are those of `check`."""
    layers = []
    for row, result in column.results.items():
        if result.step_ratios:
            ratios = [ratio for ratio in result.step_ratios if ratio is not None]
            words = f"at most {max(ratios):.3g} times the bound" if ratios else "not judged"
            steps = [(_height(ratio), not ratio <= 1) for ratio in ratios]
            layers.append(PlottedLayer(row, outcome(result), steps, words))
    return layers


def _height(ratio: float) -> float:
    decades = math.log10(max(ratio, 10**-DECADES)) if ratio < 10**DECADES else DECADES
    return 0.5 + decades / (2 * DECADES)
