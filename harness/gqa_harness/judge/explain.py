"""Saying where a tensor is wrong: in words, as its worst elements, and as a heat map.

The words and the keys are those of results.json, where `seen` is the actual value and `due` the expected one.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from .compare import Rows
from .expected import has_columns, row_axes
from .noise import Figure
from .numbers import Array

WORST, SEARCHED = 5, 2048
MAP_ROWS, MAP_COLUMNS = 32, 16


class Explanation:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.ratios = rows, rows.ratios()
        self.peaks = self.ratios.max(axis=2)  # (row, head)
        self.axes, self.address = row_axes(rows.tensor.axes), rows.address
        if (starts := rows.tensor.starts) is not None:
            sequence = np.searchsorted(starts, rows.address[0], side="right") - 1
            self.axes, self.address = ("batch", "token"), (sequence, rows.address[0] - starts[sequence])

    def _row(self, row: int) -> str:
        return ", ".join(f"{axis} {index[row]}" for axis, index in zip(self.axes, self.address, strict=False))

    def worst(self) -> list[dict[str, Any]]:
        rows, elements, peaks = self.rows, [], self.peaks.ravel()
        # The worst elements lie in the worst pairs of row and head.
        pairs = np.flatnonzero(peaks > 1)
        pairs = np.sort(pairs[np.argsort(-peaks[pairs], kind="stable")[:SEARCHED]])
        where = np.unravel_index(pairs, self.peaks.shape)
        ratios, seen, due, bound = (
            np.asarray(x[where]) for x in (self.ratios, rows.actual, rows.expected, rows.bound)
        )
        wrong = ratios[ratios > 1]
        least = np.partition(wrong, -WORST)[-WORST] if len(wrong) > WORST else 1  # the rest need no sorting
        bad = np.nonzero((ratios > 1) & (ratios >= least))
        # Among errors where none is allowed, the largest says the most.
        with np.errstate(invalid="ignore"):
            error = np.nan_to_num(np.abs(seen[bad] - due[bad]), nan=np.inf)
        for index in np.lexsort((-error, -ratios[bad]))[:WORST]:
            pair, column = at = tuple(int(axis[index]) for axis in bad)
            row, head = (int(axis[pair]) for axis in where)
            axes = rows.tensor.axes
            column_name = f", {'key' if axes[-1] == 'key' else 'channel'} {column}" * has_columns(axes)
            elements.append(
                {
                    "where": f"{self._row(row)}, head {head}{column_name}".removeprefix(", "),
                    "seen": float(seen[at]),
                    "due": float(due[at]),
                    "bound": float(bound[at]),
                }
            )
        return elements

    def sentence(self) -> str:
        if self.rows.failed:
            return self._noise_sentence()
        rows, worst, count = self.rows, self.worst()[0], int((self.ratios > 1).sum())
        what = f"{count:,} of {self.ratios.size:,} values are out of bounds"
        if rows.kept:
            what = f"{count:,} cells that had to stay were changed"
        unit = " (codes)" if rows.quantised else ""
        return (
            f"{rows.name}: {what}\n"
            f"worst at {worst['where']}: "
            f"seen {worst['seen']:.7g}, due {worst['due']:.7g}, bound {worst['bound']:.3g}{unit}"
        )

    def _noise_sentence(self) -> str:
        rows, worst = self.rows, self.worst()[0]
        # A bias says more than a size does, and that of the whole tensor the most.
        biases = [each for each in rows.failed if each.bias]
        told = [rows.failed[0], *(sorted(biases, key=lambda each: each.scope == "head")[:1])]
        said = [_said(each) for each in told[: 1 if rows.failed[0].bias else 2]]
        return (
            f"{rows.name}: each value is within its bound, but {'; and '.join(said)}\n"
            f"worst at {worst['where']}: seen {worst['seen']:.7g}, due {worst['due']:.7g}"
        )

    def heat_map(self) -> dict[str, Any]:
        worst = self.peaks
        rows, heads = _edges(worst.shape[0], MAP_ROWS), _edges(worst.shape[1], MAP_COLUMNS)
        pooled = np.maximum.reduceat(np.maximum.reduceat(worst, rows[:-1], axis=0), heads[:-1], axis=1)
        return {
            "tensor": self.rows.name,
            "row_axis": "cache row" if self.rows.tensor.role == "cache" else "token",
            "rows": [self._row(a) + (f" (+{b - a - 1})" if b - a > 1 else "") for a, b in pairwise(rows)],
            "columns": [f"{a}" if b - a == 1 else f"{a}-{b - 1}" for a, b in pairwise(heads)],
            # A ratio is infinite for a value that is, and for any error where the bound is 0.
            "finite": bool((np.isfinite(self.ratios) | np.isfinite(self.rows.actual)).all()),
            # Rounding must not bring a ratio back within the bound.
            "ratios": [[r if 1 < r < 1.1 else float(f"{r:.2g}") for r in row] for row in pooled.tolist()],
        }


def _said(figure: Figure) -> str:
    ratios = np.asarray(figure.ratios)
    worst, count = int(ratios.argmax()), f"{int((ratios > 1).sum()):,} of {ratios.size:,}"
    where = {"row": f"{count} rows", "head": f"{count} heads (head {worst} most)", "tensor": "the whole"}
    if not figure.bias:
        return f"the error of {where[figure.scope]} is {figure.ratio:.3g} times what rounding noise allows"
    bias, allowed = (100 * float(np.asarray(x)[worst]) for x in (figure.seen, figure.allowed))
    return (
        f"the values of {where[figure.scope]} are {abs(bias):.2g}% too {'large' if bias > 0 else 'small'}, "
        f"where rounding allows a bias of {allowed:.2g}%"
    )


def _edges(count: int, most: int) -> Array:
    return np.linspace(0, count, min(count, most) + 1).astype(int)
