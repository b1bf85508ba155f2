"""Saying where a tensor is wrong: in words, as its worst elements, and as a heat map."""

from itertools import pairwise

import numpy as np

from gqa_references.step import Array

from ..cases.plan import Lengths
from .compare import Rows
from .results import Element, HeatMap

WORST = 5
MAP_ROWS, MAP_COLUMNS = 32, 16


class Explanation:
    def __init__(self, rows: Rows, at: Lengths, paged: bool) -> None:
        self.rows, self.ratios = rows, rows.ratios()
        self.in_cache = rows.kind in ("new", "kept")
        self.axes = ("block" if paged else "batch", "row") if self.in_cache else ("batch", "token")
        self.address = rows.address
        if len(rows.address) == 1:  # PagedAttention's tokens are one run over all sequences
            starts = np.cumsum([0, *at.step.new])
            sequence = np.searchsorted(starts, rows.address[0], side="right") - 1
            self.address = (sequence, rows.address[0] - starts[sequence])

    def _row(self, row: int) -> str:
        return ", ".join(f"{axis} {index[row]}" for axis, index in zip(self.axes, self.address, strict=True))

    def worst(self) -> list[Element]:
        rows, elements = self.rows, []
        # Among errors where none is allowed, the largest says the most.
        error = np.nan_to_num(np.abs(rows.seen - rows.due), nan=np.inf)
        bad = np.flatnonzero(self.ratios > 1)[:1_000_000]
        for flat in bad[np.lexsort((-error.flat[bad], -self.ratios.flat[bad]))[:WORST]]:
            row, head, channel = at = np.unravel_index(flat, self.ratios.shape)
            column = "key" if rows.kind == "scores" else "channel"
            where = f"{self._row(int(row))}, head {head}, {column} {channel}"
            elements.append(Element(where=where, seen=rows.seen[at], due=rows.due[at], bound=rows.bound[at]))
        return elements

    def sentence(self) -> str:
        rows, worst, count = self.rows, self.worst()[0], int((self.ratios > 1).sum())
        what = f"{count:,} of {self.ratios.size:,} values are out of bounds"
        if rows.kind == "kept":
            what = f"{count:,} cells that had to stay were changed"
        unit = " (codes)" if rows.quantised else ""
        return (
            f"{rows.tensor}: {what}\n"
            f"worst at {worst.where}: "
            f"seen {worst.seen:.7g}, due {worst.due:.7g}, bound {worst.bound:.3g}{unit}"
        )

    def heat_map(self) -> HeatMap:
        worst = self.ratios.max(axis=2)
        rows, heads = _edges(worst.shape[0], MAP_ROWS), _edges(worst.shape[1], MAP_COLUMNS)
        pooled = np.maximum.reduceat(np.maximum.reduceat(worst, rows[:-1], axis=0), heads[:-1], axis=1)
        return HeatMap(
            tensor=self.rows.tensor,
            row_axis="cache row" if self.in_cache else "token",
            rows=[self._row(a) + (f" (+{b - a - 1})" if b - a > 1 else "") for a, b in pairwise(rows)],
            columns=[f"{a}" if b - a == 1 else f"{a}-{b - 1}" for a, b in pairwise(heads)],
            # Rounding must not bring a ratio back within the bound.
            ratios=[[r if 1 < r < 1.1 else float(f"{r:.2g}") for r in row] for row in pooled.tolist()],
        )


def _edges(count: int, most: int) -> Array:
    return np.linspace(0, count, min(count, most) + 1).astype(int)
