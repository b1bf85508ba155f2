"""The size that rounding errors have in a row, as against the most that they could have in an element.

docs/numerics.md has the method. The NumPy and the PyTorch engine share this code, so it uses only what
both libraries spell alike. `xp` is one of the two.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import Allowance, Precision

UNIFORM = 1 / 3  # the variance of an error that lies anywhere between -1 and 1
LOGIT_VARIANCE = 2 * UNIFORM / 2.5**2  # over e squared, as e allows 2.5 units for two roundings
SHARED = 0.5  # the part of that variance which like keys may have in common
LOST = 1.0  # from this mean error of its logits on, a row's weights may be anything
VANISHING = 100  # so far below the highest logit, a weight is less than any type's `tiny`


class RowSums(NamedTuple):
    """What the noise of a query row follows from. cuda/noise.cuh has the same names.

    A key has the weight p, the logit error e and the value v, and stands m times among the keys. o is the
    output, and c the mean of the values. The top key is the first that has the largest weight.
    """

    variance: Any  # the sum of m p² (the logit's variance |v - c|² + the weight's variance |v|²)
    largest: Any  # about the most that one of those terms can be
    logit_variance: Any  # the sum of m p² times the logit's variance
    squares: Any  # the sum of m p²
    value_size: Any  # the sum of m p² |v|²
    mass: Any  # the sum of p, which is 1 unless there is a sink
    logit_error: Any  # the sum of p e
    uncertainty: Any  # the sum of p times the value's uncertainty
    visible: Any  # a count of keys
    top_weight: Any
    top_error: Any
    top_repeats: Any
    top_spread: Any  # |v - c|²
    top_gap: Any  # |v - o|²
    size: Any  # |o|²
    off_centre: Any  # |o - c|²
    rest_off_centre: Any  # |the sum of p (v - c)|², without the top key
    overlap: Any  # of `Survey`, as are the next two
    value_squares: Any
    value_sum: Any
    repeats: Any  # how often the query stands among the problem's
    output_drift: Any  # of an `Allowance`
    lse_drift: Any


class Survey:
    """What the keys and values of one KV head in one sequence are like, whoever asks."""

    def __init__(self, xp: Any, keys: Any, values: Any, precision: Precision) -> None:
        self.xp, dot, self.weight_variance = xp, vecdot(xp), weight_variance(precision)
        counts = repeats(xp, keys)
        self.total = xp.ones_like(counts) @ values
        self.centre = self.total / max(len(values), 1)
        centred = values - self.centre
        self.spread, along = dot(centred, centred), dot(centred[1:], centred[:-1])
        self.terms = xp.empty((3, len(keys)), dtype=xp.float64, device=keys.device)
        self.terms[0], self.terms[1], self.terms[2] = self.spread, 1, dot(values, values)
        self.terms *= counts  # m |v - c|², m and m |v|²
        self.widest, self.largest = (row.max() if len(row) else 0.0 for row in self.terms[::2])
        self.squares = counts @ xp.multiply(values, values, out=centred)  # of each channel
        # The root mean square of the cosine between neighbours: 1 if all values lie along one line
        self.overlap = (along @ along / (self.spread[1:] @ self.spread[:-1] + 1e-300)) ** 0.5

    def sums(
        self,
        keys: slice,
        weights: Any,
        logit_error: Any,
        values: Any,
        output: Any,
        known: Sequence[Any],
        more: Allowance | None,
        settled: Any,
    ) -> Any:
        """A tile's `RowSums`, as one array of (field, token, head).

        The arrays are (token, head, key or channel). The bound has `known` already: the fields `logit_error`,
        `uncertainty` and `visible`, with a last axis of 1.
        """
        xp, dot, terms, shape = self.xp, vecdot(self.xp), self.terms[:, keys], weights.shape[:2]
        table = xp.zeros((len(RowSums._fields), *shape), dtype=xp.float64, device=weights.device)
        sums = RowSums(*table)
        for field, given in zip((sums.logit_error, sums.uncertainty, sums.visible), known, strict=True):
            field[:] = given[..., 0]
        sums.overlap[:], sums.value_squares[:] = self.overlap, self.squares.sum()
        sums.value_sum[:] = self.total @ self.total

        top = weights.argmax(-1)
        cells = top + xp.arange(0, math.prod(weights.shape), terms.shape[1], device=top.device).reshape(shape)
        sums.top_weight[:], sums.top_error[:] = weights.ravel()[cells], logit_error.ravel()[cells]
        sums.top_repeats[:], sums.top_spread[:] = terms[1][top], self.spread[keys][top]
        sums.size[:], sums.mass[:] = dot(output, output), weights.sum(-1)
        gap, off_centre = values[top], output - self.centre
        gap -= output
        sums.top_gap[:], sums.off_centre[:] = dot(gap, gap), dot(off_centre, off_centre)
        # In place, `off_centre` becomes the sum of p (v - c) without the top key.
        off_centre *= (sums.mass - sums.top_weight)[..., None]
        gap *= sums.top_weight[..., None]
        off_centre -= gap
        off_centre += (1 - sums.mass)[..., None] * output
        sums.rest_off_centre[:] = dot(off_centre, off_centre)

        squares = (weights * weights).reshape(-1, terms.shape[1])
        sums.squares[:], sums.value_size[:] = (terms[1:] @ squares.T).reshape(2, *shape)
        squares = xp.multiply(weights, logit_error, out=squares.reshape(weights.shape)).reshape(squares.shape)
        squares *= squares
        spreads, sums.logit_variance[:] = LOGIT_VARIANCE * (terms[:2] @ squares.T).reshape(2, *shape)
        sums.variance[:] = spreads + self.weight_variance * sums.value_size
        of_logit = LOGIT_VARIANCE * self.widest * xp.maximum(sums.top_error, sums.logit_error) ** 2
        sums.largest[:] = sums.top_weight**2 * (of_logit + self.weight_variance * self.largest)
        if more:
            scatter = UNIFORM * more.scatter**2
            added = scatter * (terms[2] + sums.size[..., None] * terms[1])
            sums.variance[:] += added.sum(-1)
            sums.largest[:] += xp.amax(added, -1)
            sums.logit_variance[:] += dot(scatter, terms[1])
            sums.output_drift[:] = dot(more.output_drift, more.output_drift) ** 0.5
            sums.lse_drift[:] = more.lse_drift
        if settled is not None:  # the logit's error is left out, and the log-sum-exp has it all the same
            sums.lse_drift[settled[..., 0]] = xp.inf
        return table


def vecdot(xp: Any) -> Callable[[Any, Any], Any]:
    dot: Callable[[Any, Any], Any] = np.vecdot if xp is np else xp.linalg.vecdot
    return dot


def weight_variance(precision: Precision) -> float:
    """The weight is rounded, and so is its split's part of the output, and perhaps its value."""
    return (2 + precision.value_roundings) * UNIFORM * precision.unit**2


def repeats(xp: Any, rows: Any) -> Any:
    """How often each row stands among them. Equal numbers are rounded alike, so their errors add up."""
    return counts(xp, marks(xp, rows))


def marks(xp: Any, rows: Any) -> Any:
    """A number for each row, which only equal rows share."""
    return vecdot(xp)(rows, markers(xp, rows.shape[-1], rows.device))


def counts(xp: Any, x: Any) -> Any:
    """How often each number stands along the last axis. For NumPy that must be the only one."""
    ordered = np.sort(x) if xp is np else (x := x.contiguous()).sort().values
    if xp is np and (ordered[1:] > ordered[:-1]).all():
        return np.ones_like(x)
    found = xp.searchsorted(ordered, x, side="right") - xp.searchsorted(ordered, x)
    return xp.asarray(found, dtype=xp.float64).clip(min=1)


@functools.cache
def markers(xp: Any, size: int, device: Any) -> Any:
    return xp.asarray(np.random.default_rng(0).uniform(1, 2, size), device=device)


def settled(xp: Any, logits: Any, logit_error: Any, sink: Any, mean_error: Any) -> Any:
    """The rows that would be lost, had one key not such a lead that it gets all the weight in any case.

    The logits are minus infinity where hidden. The result is shaped like `mean_error`: (token, head, 1).
    """
    least_top = xp.amax(logits - logit_error, -1)[..., None]
    rivals = (logits + logit_error > least_top - VANISHING).sum(-1)[..., None]
    return (mean_error > LOST) & (rivals == 1) & (sink[:, None] < least_top - VANISHING)


def of_output(xp: Any, precision: Precision, sums: RowSums, channels: int) -> Any:
    """`Bounded.noise`."""
    p, unit = sums.top_weight, precision.unit
    # An error of a logit moves the output towards v, and so by |v - o|. That is nearly 0 for a key that has
    # nearly all the weight, so the top key is taken out of the sums and counted exactly.
    top_logit = LOGIT_VARIANCE * (p * sums.top_error) ** 2 * sums.top_repeats
    top = top_logit * sums.top_gap
    rest = (sums.variance - top_logit * sums.top_spread).clip(min=0)
    pull = (sums.logit_variance - top_logit).clip(min=0) * sums.off_centre

    # A rounded Q or scale gives like keys a like error. It counts against the top key and against the sink,
    # and among the rest as far as their values lie together.
    rest_error = (sums.logit_error - p * sums.top_error).clip(min=0) / (sums.mass - p).clip(min=1e-4)
    shared = SHARED * LOGIT_VARIANCE * rest_error**2
    against = shared * p**2 * sums.top_gap
    against += LOGIT_VARIANCE * ((1 / sums.mass.clip(min=1e-300) - 1) * sums.logit_error) ** 2 * sums.size
    among = (shared * sums.rest_off_centre - rest).clip(min=0)

    # A key may have a far larger error than the top one, as a new code that may flip does. It is one source.
    usual = LOGIT_VARIANCE * sums.squares * xp.maximum(sums.top_error, sums.logit_error) ** 2
    lone = rest * (1 - usual / (sums.logit_variance + 1e-300)).clip(min=0)

    rest += UNIFORM * precision.tiny**2 * sums.value_squares  # subnormal weights
    variance = rest + top + against + pull + among
    # The variance along the one direction that has the most
    alike = (sums.size * sums.squares / (sums.value_size + 1e-300)).clip(max=1)  # 1 if the values all are
    widest = xp.maximum(sums.largest * sums.top_repeats, top + against) + lone + pull + among
    widest += xp.maximum(sums.overlap, alike).clip(min=1 / channels) * rest

    # The output is rounded. Equal weights are all rounded one way, and so are the splits of equal values.
    evenness, scale = _evenness(sums), precision.scale_rounding / unit
    share = unit * ((UNIFORM**0.5 + evenness + precision.value_roundings) ** 2 + alike + scale**2) ** 0.5
    share += precision.drift * sums.visible / 4 * (1 + 3 * xp.maximum(evenness, alike**0.5))
    drift = share * sums.size**0.5 + (2.5 * precision.tiny + sums.uncertainty) * channels**0.5
    drift += precision.tiny * sums.value_sum**0.5 + sums.output_drift
    # All rows have one scale. They may have one top key too, whose rounding then adds to the scale's.
    common = ((scale + UNIFORM**0.5) ** 2 * top + scale**2 * against / SHARED) / (2 * UNIFORM)
    drift = (drift**2 + common) ** 0.5
    return _stacked(xp, sums, variance, drift, (variance / (widest + 1e-300)).clip(min=1))


def of_lse(xp: Any, precision: Precision, sums: RowSums, lse: Any) -> Any:
    """The denominator's relative error is the absolute error of its logarithm."""
    shared = LOGIT_VARIANCE * sums.logit_error**2
    variance = xp.maximum(sums.logit_variance, shared) + UNIFORM * precision.unit**2 * sums.squares
    drift = precision.unit * _evenness(sums) + precision.drift * sums.visible + sums.logit_error / 2
    drift += precision.wide_rounding * abs(lse) + sums.lse_drift
    drift = xp.where(sums.mass > 0, drift, xp.inf)
    return _stacked(xp, sums, variance, drift, xp.ones_like(drift))


def _evenness(sums: RowSums) -> Any:
    """1 if many weights are equal to the largest, and so are all rounded one way."""
    p = sums.top_weight
    return ((sums.squares - p * p) / (p * sums.mass + 1e-300)).clip(0, 1)


def _stacked(xp: Any, sums: RowSums, variance: Any, drift: Any, freedom: Any) -> Any:
    size = variance**0.5 * (1 + sums.logit_error / 4)  # beyond the first order
    kept = (sums.logit_error <= LOST) & (size < xp.inf)
    return xp.stack(
        [xp.where(kept, size, 0), xp.where(kept, drift, xp.inf), xp.where(kept, freedom, 1), sums.repeats], -1
    )
