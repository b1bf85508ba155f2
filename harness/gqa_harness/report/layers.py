"""The error of each attention node of a model, as the points of a plot."""

import math
from dataclasses import dataclass

from .table import Column, outcome

DECADES = 3  # on each side of the bound; a ratio beyond them is drawn at the edge


@dataclass(frozen=True)
class PlottedLayer:
    case: str
    outcome: str
    # Of each judged step: how far right and how high it lies, from 0 to 1, and whether it is wrong
    steps: list[tuple[float, float, bool]]
    words: str


def by_layer(column: Column) -> list[PlottedLayer]:
    """Empty unless the results are those of `check`."""
    layers = []
    for row, result in column.results.items():
        if result.step_ratios:
            ratios = [ratio for ratio in result.step_ratios if ratio is not None]
            words = f"at most {max(ratios):.3g} times the bound" if ratios else "not judged"
            steps = [
                ((index + 0.5) / len(result.step_ratios), _height(ratio), not ratio <= 1)
                for index, ratio in enumerate(result.step_ratios)
                if ratio is not None
            ]
            layers.append(PlottedLayer(row, outcome(result), steps, words))
    return layers


def _height(ratio: float) -> float:
    decades = math.log10(max(ratio, 10**-DECADES)) if ratio < 10**DECADES else DECADES
    return 0.5 + decades / (2 * DECADES)
