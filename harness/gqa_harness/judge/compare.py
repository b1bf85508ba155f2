"""Holding actual tensors against the expected ones, element by element.

A large array may be a `Resident` on the GPU, so this and `explain` keep to what that does in place.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .expected import Expectations, Expected
from .numbers import CODES, Array, decode, name_of

MAX_KEPT_ROWS = 4096  # of the old cache rows that have changed, those that are looked at closely


@dataclass(frozen=True)
class Rows:
    """Some rows of one tensor. The arrays are (row, head, column)."""

    name: str
    tensor: Expected
    kept: bool  # they are old cache rows, which had to stay
    address: tuple[Array, ...]
    actual: Array
    expected: Array
    bound: Array

    @property
    def quantised(self) -> bool:
        return self.tensor.dtype in CODES

    def ratios(self) -> Array:
        """Error over bound. NaN, and any error where none is allowed, count as infinite."""
        with np.errstate(all="ignore"):
            ratios: Array = np.abs((self.actual - self.expected) / self.bound)  # a bound may be -0.0
        if not np.isfinite(ratios.max(initial=0)):
            ratios[np.isnan(ratios)] = np.inf
            ratios[self.actual == self.expected] = 0  # an exact copy, where 0 / 0 is no fault
        if self.tensor.role == "lse":  # of a row that sees no key, it may be anything
            ratios[np.isinf(self.bound)] = 0
        return ratios


@dataclass(frozen=True)
class Comparison:
    ratio: float  # the worst error over its bound; above 1 is wrong
    wrong: list[Rows]
    malformed: str = ""  # a missing output, or one of another shape or type


def compare(expectations: Expectations, outputs: Mapping[str, Array]) -> Comparison:
    worst, wrong = 0.0, []
    for name, expected in expectations.items():
        if name not in outputs:
            return Comparison(np.inf, [], f"{name} is missing")
        actual = outputs[name]
        if (actual.shape, name_of(actual.dtype)) != (expected.shape, expected.dtype):
            found, wanted = (
                f"{name_of(actual.dtype)}{list(actual.shape)}",
                f"{expected.dtype}{list(expected.shape)}",
            )
            return Comparison(np.inf, [], f"{name} is {found}, where {wanted} is due")
        for rows in _rows(name, expected, actual):
            ratio = float(rows.ratios().max(initial=0))
            if ratio > 1:
                wrong.append(rows)
            # A code is right or wrong: its ratio says nothing about how near a kernel comes to the bound.
            worst = max(worst, ratio if ratio > 1 or not rows.quantised else 0)
    return Comparison(worst, wrong)


def _rows(name: str, expected: Expected, actual: Array) -> Iterator[Rows]:
    computed = decode(expected.computed_rows(actual))
    yield Rows(name, expected, False, expected.address, computed, expected.values, expected.bound)
    if expected.stored is None or expected.kept is None:
        return
    actual, stored = expected.by_row(actual), expected.by_row(expected.stored)
    changed = _rows_that_differ(actual, stored) & expected.kept
    # Other bits may hold the same number, so the search goes on until some rows really differ.
    everywhere = np.nonzero(changed)
    for first in range(0, len(everywhere[0]), MAX_KEPT_ROWS):
        address = tuple(axis[first : first + MAX_KEPT_ROWS] for axis in everywhere)
        now, before = decode(actual[address]), decode(stored[address])
        still_nan = np.isnan(now) & np.isnan(before)
        now[still_nan] = before[still_nan] = 0
        if (now != before).any():
            yield Rows(name, expected, True, address, now, before, np.zeros_like(before))
            return


def _rows_that_differ(a: Array, b: Array) -> Array:
    """In any bit. Wide words are quicker to compare than cells."""
    dense = a.strides[-1] == b.strides[-1] == a.itemsize
    word = f"u{math.gcd(8, a.shape[-1] * a.itemsize) if dense else a.itemsize}"
    return np.asarray((a.view(word) != b.view(word)).any(axis=(-2, -1)))


def exactly(expectations: Expectations, outputs: Mapping[str, Array]) -> Expectations:
    """What is expected of a run that must repeat these outputs in every specified cell."""
    return {
        name: replace(
            expected,
            values=decode(expected.computed_rows(outputs[name])).astype(np.float64),
            bound=np.where(np.isinf(expected.bound), np.inf, 0),
        )
        for name, expected in expectations.items()
    }


def zeros_would_pass(expected: Expected) -> bool:
    return bool((np.abs(expected.values) <= expected.bound).all())
