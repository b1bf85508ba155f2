"""How near the reference with a fault comes to what a provider returned."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np

from gqa_references.problem import Array

from ..faults.fault import Sample
from ..judge.compare import compare
from ..judge.expected import Expectations, Expected
from ..judge.noise import figures
from ..judge.numbers import decode

# A fault can have so wide a bound of its own that anything lies within it. So a match is held to the true
# bound. Only where the fault moves a row much further than that may rounding add this share of the move.
SHARE_OF_MOVE = 1 / 32
HONEST = 0.8  # of the limit on a whole tensor's noise. Right kernels stay below it
UNEXPLAINED = 0.5  # the share of the error that may be left once a fault is allowed for


def misfit(seen: Array, faulty: Array, due: Array, bound: Array, own_bound: Array | float = np.inf) -> Array:
    """Each value's distance from the faulty one, over what rounding allows. Above 1 it does not match."""
    move = np.nan_to_num(np.abs(faulty - due)).max(axis=-1, keepdims=True, initial=0)
    ratios = np.abs(seen - faulty) / np.maximum(bound, np.fmin(own_bound, SHARE_OF_MOVE * move))
    same = (seen == faulty) | (np.isnan(seen) & np.isnan(faulty)) | np.isinf(bound)
    return np.where(same, 0, np.nan_to_num(ratios, nan=np.inf, posinf=np.inf))


class Evidence:
    """A step's outputs beside what was due, in the tokens and heads of a sample."""

    def __init__(self, right: Expectations, outputs: Mapping[str, Array], sample: Sample) -> None:
        self.right, self.outputs, self.sample = right, outputs, sample
        self.computed = {
            name: (
                decode(sample.of(each.computed_rows(outputs[name]))),
                *map(sample.of, (each.values, each.bound)),
            )
            for name, each in right.items()
            if each.role != "cache"
        }

    def distance(self, faulty: Expectations, part: Array | None = None) -> float:
        """The root mean square of the misfit, or infinity for no match. `part` is a mask of (row, head).

        Caches are left out.
        """
        squares, count = 0.0, 0
        for name, (seen, _, _) in self.computed.items():
            if not (own := _on_rows_of(self.right[name], faulty[name])):
                return np.inf
            right, own = self.right[name].part(self.sample.of), own.part(self.sample.of)
            if part is not None:
                inside = itemgetter((self.sample.of(part), None))  # as the rows of one head
                seen, right, own = inside(seen), right.part(inside), own.part(inside)
            ratios = misfit(seen, own.values, right.values, right.bound, own.bound)
            if ratios.max(initial=0) > 1 or not _explains(seen, own, right):
                return np.inf
            squares, count = squares + float(np.square(ratios).sum()), count + ratios.size
        return float(np.sqrt(squares / max(count, 1)))

    def cache_ratio(self, faulty: Expectations, names: list[str]) -> float:
        """Rows are only rotated and rounded on their way to a cache, so no fault widens their bounds."""
        return compare({name: faulty[name] for name in names}, self.outputs).ratio


def _on_rows_of(right: Expected, faulty: Expected) -> Expected | None:
    """The faulty values in the rows that the truth specifies, unless it leaves some out."""
    if faulty.shape != right.shape:
        return None
    if all(map(np.array_equal, faulty.address, right.address)):
        return faulty
    sizes = right.by_row(np.broadcast_to(0, right.shape)).shape[:-2]
    own, wanted = (np.ravel_multi_index(each.address, sizes) for each in (faulty, right))
    rows = np.isin(own, wanted)
    return faulty.part(lambda x: x[rows]) if rows.sum() == len(wanted) else None


def _explains(seen: Array, faulty: Expected, right: Expected) -> bool:
    """A result near the bound is within it of many a fault. What a match leaves must be rounding noise."""
    error, left = seen - right.values, seen - faulty.values
    wrong = (np.abs(error) > right.bound) & np.isfinite(error)
    if np.linalg.norm(left[wrong]) > UNEXPLAINED * np.linalg.norm(error[wrong]):
        return False
    if right.noise is None or faulty.noise is None or not left.size:
        return True
    finite = np.isfinite(left) & np.isfinite(error)
    left, move, values = (np.where(finite, x, 0) for x in (left, error - left, faulty.values))
    most = SHARE_OF_MOVE * np.linalg.norm(move, axis=-1, keepdims=True)
    noise = np.concatenate(
        [
            np.maximum(right.noise[..., :2], np.fmin(faulty.noise[..., :2], most)),  # its size and its drift
            np.fmin(right.noise[..., 2:3], faulty.noise[..., 2:3]),
            np.fmax(right.noise[..., 3:], faulty.noise[..., 3:]),
        ],
        axis=-1,
    )
    return all(
        each.ratio <= (HONEST if each.test == "tensor" else 1) for each in figures(left, values, noise)
    )
