"""Faults of an online softmax over split keys: in its running maximum, its rescaling and its merge.

Most do no harm until logits are far apart, or far from 0. The cases with the marker `logits` show them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem
from gqa_references.tile import Tile, Weighed

from .fault import Fault

TILE, TILES = 64, 4  # keys in a tile, and tiles in a split
LOWEST = -65504.0  # float16's. Whatever shows this floor shows the higher ones too, such as -1e4
NOTHING = -1e30  # the maximum of no logits, in a kernel that is right


def _exp(x: Array) -> Array:
    """With the range of float32, and no subnormals."""
    return np.where(x < -87.3, 0, np.exp(np.where(x > 88.7, np.inf, x)))


def _running(tops: Array) -> Array:
    return np.maximum.accumulate(tops, axis=-1)


def _highest(x: Array) -> Array:
    return np.asarray(x.max(axis=-1, keepdims=True))


def _bfloat16(x: Array) -> Array:
    return x.astype(np.float32).astype(ml_dtypes.bfloat16).astype(np.float64)


def _merged(maxima: Array, sums: Array) -> Array:
    return sums * _exp(maxima - _highest(maxima))


@dataclass
class Online(NumpyEngine):
    """Each field is one stage, and is right by default. Arrays end in (split, tile) or in (split)."""

    hidden: float = -np.inf  # the logit of a key that is masked, in a tile that has a visible one
    maximum: Callable[[Array], Array] = _running  # what is taken off each tile, from the tiles' own maxima
    remembered: Callable[[Array], Array] = np.asarray  # that maximum, as the next tile finds it
    weight: Callable[[Array], Array] = _exp  # from a logit less the maximum
    factor: Callable[[Array], Array] = _exp  # on what came before a tile, from the old maximum less the new
    rescales: tuple[str, ...] = ("output", "sum")
    merge: Callable[[Array, Array], Array] = _merged  # the splits' weights, from their maxima and their sums
    sink_in_each_split: bool = False

    def attend(self, problem: Problem, tile: Tile) -> Weighed:
        right = super().attend(problem, tile)
        if not len(tile.keys):
            return right
        keys = tile.key_positions - tile.key_positions[0] // (TILE * TILES) * (TILE * TILES)
        rows, splits = right.logits.shape[:2], keys.max() // (TILE * TILES) + 1
        logits = np.full((*rows, splits, TILES, TILE), -np.inf)
        in_order = logits.reshape(*rows, -1)
        in_order[..., keys] = np.where(tile.visible, right.logits, -np.inf)
        walked: Array = np.asarray(
            (logits > -np.inf).any(axis=-1, keepdims=True)
        )  # a kernel skips the other tiles
        logits = np.where(walked & (logits == -np.inf), self.hidden, logits)
        weights = self._weights(logits, self.sink(problem, tile)).reshape(*rows, -1)[..., keys]
        weights[~walked.any(axis=(2, 3, 4))] = 0
        return Weighed(right.product, right.logits, weights, self.mix(weights, tile.values))

    def _weights(self, logits: Array, sink: Array) -> Array:
        maxima = self.maximum(np.maximum(logits.max(axis=-1), NOTHING))
        own = np.where(logits > -np.inf, self.weight(logits - maxima[..., None]), 0)
        seen = np.logical_or.accumulate((logits > -np.inf).any(axis=-1), axis=-1)
        factors = np.where(
            seen[..., :-1], self.factor(self.remembered(maxima[..., :-1]) - maxima[..., 1:]), 1
        )
        # What is left of each tile once all later ones have rescaled it
        left = np.ones_like(maxima)
        left[..., :-1] = np.cumprod(factors[..., ::-1], axis=-1)[..., ::-1].astype(np.float32)
        output, total = (
            own * left[..., None] if part in self.rescales else own for part in ("output", "sum")
        )
        sums, used = total.sum(axis=(-2, -1)), seen[..., -1]

        # The sink is one more split, which has no value.
        sinks = used.sum(axis=-1, keepdims=True) if self.sink_in_each_split else np.ones_like(sums[..., :1])
        shares = self.merge(
            np.append(np.where(used, maxima[..., -1], -np.inf), sink[:, None] + 0 * sinks, axis=-1),
            np.append(sums, sinks * (sink[:, None] > -np.inf), axis=-1),
        )
        shares = shares[..., :-1] / shares.sum(axis=-1, keepdims=True) / np.where(used, sums, 1)
        return np.asarray(output * shares[..., None, None])


class FiniteMask(Online):
    """It needs the hidden keys of each tile that it walks, which the engine would leave out."""

    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        return np.ones((len(queries), len(keys)), bool)

    def attend(self, problem: Problem, tile: Tile) -> Weighed:
        in_reach = super().in_reach(problem, tile.sequence, tile.query_positions, tile.key_positions)
        return super().attend(problem, replace(tile, visible=tile.visible & in_reach[:, None]))


def _own(tops: Array) -> Array:
    """A tile that is skipped keeps the maximum of the one before."""
    last_walked = _running(np.where(tops > NOTHING, np.arange(TILES), 0))
    return np.take_along_axis(tops, last_walked, axis=-1)


def _first(x: Array) -> Array:
    """Of those that had a logit."""
    return np.broadcast_to(np.take_along_axis(x, (x > NOTHING).argmax(axis=-1, keepdims=True), -1), x.shape)


def _by_lse(change: Callable[[Array], Array]) -> Online:
    """Each split leaves its log-sum-exp, which `change` spoils."""
    return Online(merge=lambda maxima, sums: _merged(change(maxima + np.log(sums)), np.ones_like(sums)))


def _with_empty_splits(lse: float) -> Online:
    """The last, which is the sink's, stays out."""
    return _by_lse(lambda x: np.append(np.where(x > -np.inf, x, lse)[..., :-1], x[..., -1:], axis=-1))


_STAGES = [
    # The running maximum
    Fault("a running maximum that starts from 0", Online(maximum=lambda t: _running(t).clip(min=0))),
    Fault(
        "a running maximum that starts from a finite floor",
        Online(maximum=lambda t: _running(t).clip(min=LOWEST)),
    ),
    Fault(
        "a finite floor for the logits of hidden keys", FiniteMask(hidden=LOWEST), "prompt|chunk|window|mask"
    ),
    Fault("the first tile's maximum kept for all", Online(maximum=_first)),
    Fault("each tile's own maximum in place of the running one", Online(maximum=_own)),
    Fault("the maximum taken of the logits' sizes", Online(maximum=lambda t: np.abs(_running(t)))),
    Fault("the running maximum stored in bfloat16", Online(remembered=_bfloat16)),
    Fault("exp's argument clamped at -8", Online(weight=lambda x: _exp(x.clip(min=-8)))),
    Fault("weights below exp(-8) of the largest dropped", Online(weight=lambda x: _exp(x) * (x > -8))),
    # The rescaling
    Fault("the output not rescaled when the maximum rises", Online(rescales=("sum",))),
    Fault("the sum of the weights not rescaled when the maximum rises", Online(rescales=("output",))),
    Fault("earlier tiles rescaled by the inverse factor", Online(factor=lambda x: _exp(-x))),
    Fault("earlier tiles rescaled twice", Online(factor=lambda x: _exp(2 * x))),
    Fault("earlier tiles rescaled in base 2", Online(factor=np.exp2)),
    Fault("earlier tiles rescaled a tile late", Online(factor=lambda x: _exp(np.roll(x, 1, axis=-1)))),
    Fault("no rescaling where the maximum rises by less than 1", Online(factor=lambda x: _exp(x * (x < -1)))),
    Fault("the rescaling factor kept above exp(-5)", Online(factor=lambda x: _exp(x.clip(min=-5)))),
    Fault(
        "earlier tiles dropped where the maximum rises by more than 4",
        Online(factor=lambda x: _exp(x) * (x > -4)),
    ),
    # The merge
    Fault("splits averaged without their weights", Online(merge=lambda maxima, sums: 1.0 * (sums > 0))),
    Fault("splits merged by their sums, without their maxima", Online(merge=lambda maxima, sums: sums)),
    Fault(
        "splits merged by their maxima, without their sums",
        Online(merge=lambda m, sums: _merged(m, 1.0 * (sums > 0))),
    ),
    Fault("splits merged with no maximum taken off", Online(merge=lambda maxima, sums: sums * _exp(maxima))),
    Fault(
        "splits merged with a maximum of at least 0",
        Online(merge=lambda m, sums: sums * _exp(m - _highest(m).clip(min=0))),
    ),
    Fault(
        "splits merged with the first one's maximum", Online(merge=lambda m, sums: sums * _exp(m - _first(m)))
    ),
    Fault("the splits' log-sum-exp taken to be in base 2", _by_lse(lambda lse: lse * np.log(2))),
    Fault("the splits' log-sum-exp left in base 2", _by_lse(lambda lse: lse / np.log(2))),
    Fault("the splits' log-sum-exp stored in bfloat16", _by_lse(_bfloat16)),
    Fault("a log-sum-exp of 0 for a split that sees no key", _with_empty_splits(0), "prompt|chunk"),
    Fault("a finite floor for a split that sees no key", _with_empty_splits(LOWEST), "prompt|chunk"),
    Fault("the sink counted in each split", Online(sink_in_each_split=True), "sink|smooth_softmax"),
]
FAULTS = [replace(fault, marker="logits") for fault in _STAGES]
