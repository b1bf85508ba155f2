"""The words of `where` and `seen`, which confine a known failure that no seeded fault reproduces."""

import functools
from collections.abc import Callable, Iterator, Sequence

import ml_dtypes
import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem

from ..judge.compare import Rows
from ..operators.base import Call

MOST_SPLITS = 128  # of the keys, in FlashAttention
LARGE = 10  # times any real value


class Scene:
    """What a step's inputs say about the reach of a fault."""

    def __init__(self, call: Call) -> None:
        self.call = call

    @functools.cached_property
    def problem(self) -> Problem:
        """With the new keys and values in its pools."""
        problem = self.call.lower().problems[0]
        NumpyEngine().append(problem)
        return problem

    @functools.cached_property
    def query(self) -> Array:
        return NumpyEngine().prepared_query(self.problem).astype(np.float64)

    def by_token(self, of_sequences: Array) -> Array:
        return np.repeat(of_sequences, self.problem.query_lengths)[:, None, None]

    def heads(self) -> Iterator[tuple[slice, int, Array, Array]]:
        """For each sequence and query head: the tokens, the head, and the keys and values in their reach."""
        problem, engine = self.problem, NumpyEngine()
        for sequence in np.flatnonzero(problem.query_lengths).tolist():
            tokens, slots = slice(*problem.query_starts[sequence:][:2]), engine.locate(problem, sequence)[1]
            for kv_head in range(problem.kv_heads):
                keys = engine.read(problem.key_pool, slots, kv_head)
                values = engine.read(problem.value_pool, slots, kv_head) if problem.value_pool else keys
                for head in engine.group(problem, kv_head):
                    yield tokens, head, keys, values[:, : problem.value_size]

    def cells(self, rows: Rows, where: str, seen: Sequence[str]) -> Array:
        """Those that lie `where`, and hold one of the kinds in `seen`."""
        cells = np.ones(rows.expected.shape, bool)
        with np.errstate(all="ignore"):
            if where:
                reach = WHERE[where](self, rows)
                if rows.tensor.role in ("cache", "gradient"):  # its heads are others, and its rows may be too
                    by_token = not rows.kept and len(reach) == len(cells)
                    reach = np.asarray(reach.any(axis=(1, 2) if by_token else None, keepdims=True))
                cells &= reach
            if seen:
                cells &= functools.reduce(np.logical_or, (SEEN[kind](self, rows) for kind in seen))
        return cells


def _overflowing(scene: Scene, _: Rows) -> Array:
    largest = np.zeros((len(scene.query), 1, 1))
    for tokens, head, keys, _values in scene.heads():
        products = np.abs(scene.query[tokens, head] @ keys.T).max(axis=1, initial=0)
        largest[tokens] = np.maximum(largest[tokens], products[:, None, None])
    return largest > np.finfo(np.float16).max


def _square(scene: Scene, rows: Rows) -> Array:
    """Padding counts as tokens."""
    tokens, heads = scene.problem.query.shape[:2]
    width = rows.tensor.shape[rows.tensor.axes.index("token")] if rows.tensor.role == "output" else 0
    return np.full((tokens, 1, 1), width == heads)


def _mixture(scene: Scene, rows: Rows) -> Array:
    """The rows that attention could give with other weights."""
    within, engine = np.zeros((*rows.actual.shape[:2], 1), bool), NumpyEngine()
    rounding = max(4 * float(ml_dtypes.finfo(scene.call.dtype).eps), 1e-3)
    for tokens, head, keys, values in scene.heads() if rows.tensor.role in ("output", "lse") else ():
        seen, due, bound = (x[tokens, head] for x in (rows.actual, rows.expected, rows.bound))
        if rows.tensor.role == "output":
            within[tokens, head, 0] = _among(values, seen, due, bound, rounding)
        else:  # it lies between that of one key and that of all, and `due` has the sink
            logits = engine.logits(
                scene.problem, scene.problem.scale * scene.query[tokens, head] @ keys.T, None
            )
            logits = np.concatenate([logits, due], axis=1)
            least, most = logits.min(axis=1)[:, None], np.logaddexp.reduce(logits, axis=1)[:, None]
            within[tokens, head] = (seen >= least - bound) & (seen <= most + bound)
    return within


def _among(values: Array, seen: Array, due: Array, bound: Array, rounding: float) -> Array:
    """A mixture leads no further in any direction than one of the values, or 0 for a sink.

    That is tried for each channel, and for the direction of the error.
    """
    slack, error = bound + rounding * np.abs(values).max(axis=0, initial=0), seen - due
    fits = (seen <= values.max(axis=0, initial=0) + slack) & (seen >= values.min(axis=0, initial=0) - slack)
    furthest = (error @ values.T + rounding * np.abs(error) @ np.abs(values).T).max(axis=1, initial=0)
    near = np.vecdot(seen, error) <= furthest + np.vecdot(bound, np.abs(error))
    return np.asarray(fits.all(axis=1) & near & seen.any(axis=1))


def _shrunk(_: Scene, rows: Rows) -> Array:
    seen, due, weights = rows.actual, rows.expected, 1 / np.maximum(rows.bound, 1e-100) ** 2
    factor = np.vecdot(seen * weights, due) / np.vecdot(due * weights, due)
    factor = factor.clip(1 / MOST_SPLITS, 1)[..., None]
    # The factor is fitted to rounded values, so it brings an error of its own.
    return np.asarray((np.abs(seen - factor * due) <= 2 * rows.bound).all(axis=2, keepdims=True))


def _leftover(scene: Scene, rows: Rows) -> Array:
    """Anything but one large number throughout, since leftover memory is read beside real values."""
    first = rows.actual.flat[0]
    if rows.kept or rows.quantised or not np.isfinite(first) or (rows.actual != first).any():
        return np.array(True)
    real = [values for *_, values in scene.heads()] if rows.tensor.role == "output" else [rows.expected]
    return np.array(abs(first) <= LARGE * max(np.abs(each).max(initial=0) for each in real))


# Each gives a mask that broadcasts to (token, head, column). docs/known-failures.md describes them.
Mask = Callable[[Scene, Rows], Array]
WHERE: dict[str, Mask] = {
    "on a past": lambda s, _: s.by_token(s.problem.key_lengths > s.problem.query_lengths),
    "after the first sequence": lambda s, _: s.by_token(np.arange(len(s.problem.key_lengths)) > 0),
    "beyond the length": lambda s, rows: np.arange(rows.actual.shape[2]) >= s.by_token(s.problem.key_lengths),
    "rows that see nothing": lambda _, rows: ~np.asarray(rows.expected.any(axis=2))[..., None],
    "products beyond float16": _overflowing,
    "as many tokens as heads": _square,
}
SEEN: dict[str, Mask] = {
    "nan": lambda _, rows: np.isnan(rows.actual),
    "inf": lambda _, rows: np.isinf(rows.actual),
    "zero": lambda _, rows: rows.actual == 0,
    "mixture": _mixture,
    "shrunk": _shrunk,
    "leftover": _leftover,
}
