"""Holding actual tensors against the expected ones: element by element, and then by their noise.

A large array may be a `Resident` on the GPU, so this and `explain` keep to what that does in place.
"""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .expected import Expectations, Expected
from .noise import Figure, figures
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
    failed: tuple[Figure, ...] = ()  # tests of noise, the worst first, if each element is within its bound

    @property
    def quantised(self) -> bool:
        return self.tensor.dtype in CODES

    @functools.cached_property
    def error(self) -> Array:
        with np.errstate(all="ignore"):
            error: Array = self.actual - self.expected
        if self.tensor.role == "lse":  # of a row that sees no key, it may be anything, or be infinite
            error[np.isinf(self.bound) | (self.actual == self.expected)] = 0
        return error

    def ratios(self) -> Array:
        """Error over bound. NaN, and any error where none is allowed, count as infinite.

        After a failed test of noise, each element has the ratio of its row.
        """
        if self.failed:
            return np.broadcast_to(
                self.failed[0].of_rows(self.expected.shape[:2])[..., None], self.expected.shape
            )
        ratios = self._quotients()
        self._settle(ratios)
        return ratios

    def tested(self) -> tuple[float, list[Figure]]:
        """The largest of `ratios`, and the tests of noise unless that is above 1."""
        quotients, tests = self._quotients(), functools.cache(self.figures)
        if not isinstance(quotients, np.ndarray):
            tests()  # while the GPU divides, the host has time for their many small steps
        ratio = self._settle(quotients)
        return ratio, tests() if ratio <= 1 else []

    def _quotients(self) -> Array:
        with np.errstate(all="ignore"):
            quotients: Array = np.abs(self.error / self.bound)  # a bound may be -0.0
        return quotients

    def _settle(self, quotients: Array) -> float:
        """Turns them into ratios, in place, and returns the largest."""
        if not np.isfinite(worst := quotients.max(initial=0)):
            quotients[np.isnan(quotients)] = np.inf
            quotients[self.actual == self.expected] = 0  # an exact copy, where 0 / 0 is no fault
            worst = quotients.max()
        return float(worst)

    def figures(self) -> list[Figure]:
        """The tests of noise, the worst first."""
        if self.tensor.noise is None or not self.expected.size:
            return []
        with np.errstate(all="ignore"):
            return sorted(figures(self.error, self.expected, self.tensor.noise), key=lambda each: -each.ratio)


@dataclass(frozen=True)
class Comparison:
    ratios: dict[str, float]  # for "element" and each test of noise: the worst error over its limit
    wrong: list[Rows]
    malformed: str = ""  # a missing output, or one of another shape or type

    @property
    def ratio(self) -> float:
        """Above 1 is wrong."""
        return max(self.ratios.values())


def compare(expectations: Expectations, outputs: Mapping[str, Array]) -> Comparison:
    """A tensor with an element out of bounds is not tested for its noise."""
    worst, wrong = {"element": 0.0}, []
    for name, expected in expectations.items():
        if malformed := _malformed(name, expected, outputs):
            return Comparison({"element": np.inf}, [], malformed)
        for rows in _rows(name, expected, outputs[name]):
            ratio, found = rows.tested()
            if ratio > 1:
                wrong.append(rows)
            # A code is right or wrong: its ratio says nothing about how near a kernel comes to the bound.
            worst["element"] = max(worst["element"], ratio if ratio > 1 or not rows.quantised else 0)
            for figure in found:
                worst[figure.test] = max(worst.get(figure.test, 0), figure.ratio)
            if failed := tuple(figure for figure in found if figure.ratio > 1):
                wrong.append(replace(rows, failed=failed))
    return Comparison(worst, wrong)


def _malformed(name: str, expected: Expected, outputs: Mapping[str, Array]) -> str:
    if name not in outputs:
        return f"{name} is missing"
    found, wanted = (
        f"{name_of(outputs[name].dtype)}{list(outputs[name].shape)}",
        f"{expected.dtype}{list(map(int, expected.shape))}",
    )
    return "" if found == wanted else f"{name} is {found}, where {wanted} is due"


def head_ratios(expected: Expected, seen: Array, scopes: tuple[str, ...] = ("row", "head")) -> Array:
    """The ratio that each head would get if it alone held `seen`, which is shaped like the values.

    Far beyond the limit, it may be given too low.
    """
    rows = Rows("", expected, False, expected.address, decode(seen), expected.values, expected.bound)
    ratios: Array = rows.ratios().max(axis=2, initial=0).max(axis=0, initial=0)
    for figure in rows.figures() if (ratios <= 2).any() else ():
        if figure.scope in scopes:
            ratios = np.fmax(ratios, figure.ratios.reshape(-1, len(ratios)).max(axis=0))
    return ratios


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
            noise=None,
        )
        for name, expected in expectations.items()
    }
