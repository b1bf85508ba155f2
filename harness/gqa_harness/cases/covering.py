"""Covering arrays: few and cheap cases, in which every two variants of different axes meet."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gqa_references.problem import Array

from .choosing import hashed


def cost(sizes: Mapping[str, Array]) -> Array:
    """About the microseconds that a step takes on one core, with its inputs and its reference.

    The terms in `batch` are for padding: the other sequences are short, but a dense tensor has room for all.
    """
    batch, past, new, query, kv, size = (
        sizes[name] for name in ("batch", "past", "new", "query", "kv", "size")
    )
    keys = past + new
    logits = new * keys * query * (0.01 + size / 20_000 + 0.006 * batch)
    cache = keys * kv * size * (0.025 + 0.009 * batch)
    queries = new * query * size * (0.02 + 0.04 * batch)
    return np.asarray(np.minimum(12_000 + 200 * batch * kv + logits + cache + queries, 2**40), np.int64)


def cover(candidates: Array, costs: Array, name: str) -> Iterator[int]:
    """Some rows of `candidates`, that together hold every pair of values which any row holds.

    A row has the index of a variant for each axis. The dearest pair is placed first, in the row that covers
    most for its cost, where a pair is worth what its cheapest row would cost. So large sizes meet only where
    a pair demands it. Another name gives another array.
    """
    pairs = _pairs_in(candidates)
    worth = np.full(pairs.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(worth, pairs.ravel(), np.repeat(costs, pairs.shape[1]))
    worth[np.bincount(pairs.ravel()) == 0] = 0
    column_of = np.zeros_like(worth)
    column_of[pairs] = np.arange(pairs.shape[1])
    # Costs are raised by up to a tenth, to decide between rows that are about as good.
    luck = (np.arange(len(costs)) + 1) ** 2 % 65521 * (hashed(name) % 65519 + 1) % 65521
    costs = costs + costs * (luck % 100) // 1000
    while worth.any():
        dearest = worth.argmax()
        rows = np.flatnonzero(pairs[:, column_of[dearest]] == dearest)
        best = rows[(worth[pairs[rows]].sum(axis=1) / costs[rows]).argmax()]
        worth[pairs[best]] = 0
        yield int(best)


def _pairs_in(candidates: Array) -> Array:
    """For each row and each two axes, a number that stands for the two variants."""
    counts: Sequence[int] = (candidates.max(axis=0) + 1).tolist()
    columns, first = [], 0
    for a, b in itertools.combinations(range(len(counts)), 2):
        columns.append(first + candidates[:, a] * counts[b] + candidates[:, b])
        first += counts[a] * counts[b]
    return np.stack(columns, axis=1)
