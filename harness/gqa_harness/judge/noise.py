"""Holding the error of rows, of heads and of a whole tensor against their rounding noise.

The bound of an element must allow every rounding to go one way. Over many elements they do not, so these
tests see far smaller faults. docs/numerics.md derives the limits.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .numbers import Array

CHANCE = 1e-8  # that rounding alone fails one of these tests on one tensor
TESTS = 5
TYPICAL = 0.54  # of the variance that `noise` gives, which is that of numbers just above a power of two
MARGIN = 0.43  # with this share of the margin for the full variance, the typical one keeps to CHANCE
PEAK = 2  # times its drift, a single row may be off

Scope = Literal["row", "head", "tensor"]


@dataclass(frozen=True)
class Figure:
    """One test, on each row, on each head or on the tensor."""

    scope: Scope
    ratios: Array  # (rows, heads), (heads,) or (1,); 1 is the limit
    # A test of size: each row's squared norm of the error, and how much of that is allowed
    # A test of bias: the share by which the values are too large, and how much of that is allowed
    seen: Array
    allowed: Array
    bias: bool = False

    @property
    def test(self) -> str:
        return "bias" if self.bias else self.scope

    @functools.cached_property
    def ratio(self) -> float:
        """An error too large to square is infinite."""
        worst = float(self.ratios.max(initial=0))
        return math.inf if math.isnan(worst) else worst

    def of_rows(self, shape: tuple[int, ...]) -> Array:
        """Each row's part in the result, as (rows, heads) on the host. The largest is `ratio`."""
        ratios = np.broadcast_to(np.nan_to_num(np.asarray(self.ratios), nan=np.inf, posinf=np.inf), shape)
        return ratios if self.bias else np.fmin(ratios, np.asarray(np.sqrt(self.seen / self.allowed)))


def figures(error: Array, expected: Array, noise: Array) -> Iterator[Figure]:
    """The first two are (rows, heads, columns). `noise` has four numbers for each row and head."""
    rows, heads, columns = error.shape
    # The large steps come first, so that a GPU has work while the host hands it the small ones.
    squares, along = np.vecdot(error, error), np.vecdot(error, expected)
    length = np.sqrt(np.vecdot(expected, expected))
    size, drift, freedom, repeats = (noise[..., index] for index in range(4))
    variance, fixed = size * size, drift * drift

    share = np.reciprocal(freedom)  # of the noise, which may all come from one source
    allowed = variance * _limit(_rarity(rows * heads), share, share) + fixed * PEAK**2
    yield Figure("row", np.sqrt(squares / allowed), squares, allowed)

    weight = bias_weights(noise)
    weighted = length * weight
    # What a bias is summed from. A row whose drift is infinite has no weight.
    terms = along * weight, weighted * length, weighted * np.minimum(drift, 1e300)
    scatter, of_heads = weighted * weighted * variance, [_total(heads, x) for x in terms]
    scopes: tuple[tuple[Scope, int, int], ...] = ("head", heads, rows), ("tensor", 1, rows * heads)
    for scope, groups, count in scopes:
        rarity, total = _rarity(groups), functools.partial(_total, groups)
        equal = np.minimum(repeats, count)  # such queries have the same sources
        common = equal * share
        limit = _limit(rarity, total(common) / count**2, common.reshape(-1, groups).max(axis=0) / count)
        allowed = variance * limit + fixed * (equal * ((PEAK**2 - 1) / count) + 1)
        yield Figure(scope, np.sqrt(total(squares / allowed) / count), squares, allowed)
        if columns > 1:  # the log-sum-exp has no direction
            bias, whole, pull = map(total, of_heads)
            most = np.sqrt(2 * TYPICAL * rarity * total(scatter * common)) + pull + 1e-300
            whole += 1e-300
            yield Figure(scope, np.abs(bias) / most, bias / whole, most / whole, bias=True)


def _total(groups: int, x: Array) -> Array:
    return np.asarray(x.reshape(-1, groups).sum(axis=0))


def bias_weights(noise: Array) -> Array:
    """Quiet rows count the most."""
    size, drift = noise[..., 0], noise[..., 1]
    weights: Array = np.reciprocal(size * size + drift * drift)
    return weights


def _rarity(groups: int) -> float:
    """t, such that exp(-t) is the chance that one test of one group may have."""
    return math.log(TESTS * groups / CHANCE)


def _limit(rarity: float, mean_share: Array, largest_share: Array) -> Array:
    """For a sum of squares, over its mean, after Laurent and Massart. It is passed once in exp(rarity)."""
    return (np.sqrt(mean_share * (4 * rarity)) + largest_share * (2 * rarity)) * MARGIN + 1
