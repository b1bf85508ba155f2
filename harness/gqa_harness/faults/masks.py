"""Faults in which keys a token sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem

from .fault import Changed, Fault, first_sequence_for_all, without

MANY = "prompt|chunk"


@dataclass
class Masked(NumpyEngine):
    # From the right mask, the queries' positions as a column, the keys' as a row, and the sequence's length.
    change: Callable[[Array, Array, Array, int], Array]

    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        right = super().in_reach(problem, sequence, queries, keys)
        return self.change(right, queries[:, None], keys[None], int(problem.key_lengths[sequence]))


@dataclass
class Misplaced(NumpyEngine):
    """The mask takes the new tokens to start somewhere else than after the past."""

    start: Callable[[Array], int]  # from the pasts of all sequences

    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        pasts = problem.first_positions
        return super().in_reach(problem, sequence, queries - pasts[sequence] + self.start(pasts), keys)


class SpareRow(NumpyEngine):
    def locate(self, problem: Problem, sequence: int) -> tuple[Array, Array]:
        positions, slots = super().locate(problem, sequence)
        if not len(slots) or (slots[-1] + 1) % problem.block_size == 0:
            return positions, slots
        return np.append(positions, positions[-1]), np.append(slots, slots[-1] + 1)


class WindowOfLastToken(NumpyEngine):
    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        right = super().in_reach(problem, sequence, queries, keys)
        return np.asarray(
            right
            & ((keys >= problem.key_lengths[sequence] - 1 - problem.reach[0]) | (keys == queries[:, None]))
        )


class WindowOnBothSides(NumpyEngine):
    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        return np.asarray(np.abs(queries[:, None] - keys) <= problem.reach[0])


class WindowInDecodeOnly(NumpyEngine):
    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        one = problem.query_lengths.max() == 1
        return super().in_reach(problem if one else replace(problem, window=None), sequence, queries, keys)


def _mask(change: Callable[[Problem, Array], Array]) -> Changed:
    return Changed(mask=lambda p: None if p.mask is None else change(p, p.mask))


class ChunksFromTheFirstQuery(NumpyEngine):
    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        first = problem.first_positions[sequence]
        return super().in_reach(problem, sequence, queries - first, keys - first)


FAULTS = [
    Fault("the window ignored", without("window"), ignores="window"),
    Fault("causal=0 ignored", Changed(causal=lambda p: True), ignores="bidirectional"),
    Fault("the causal mask left out", Changed(causal=lambda p: False), f"{MANY} -bidirectional"),
    Fault("a window one key too wide", Changed(window=lambda p: p.reach[0] + 2), "window"),
    Fault("a window one key too narrow", Changed(window=lambda p: max(p.reach[0], 1)), "window"),
    Fault("the last token's window for every token", WindowOfLastToken(), f"window {MANY}"),
    Fault("the window cut on the right too", WindowOnBothSides(), "window bidirectional"),
    Fault("the window masked in decodes only", WindowInDecodeOnly(), f"window {MANY}"),
    Fault(
        "one future key visible",
        Masked(lambda right, q, k, n: right | (k == q + 1)),
        f"{MANY} -bidirectional",
    ),
    Fault("each token's own key dropped", Masked(lambda right, q, k, n: right & ((k != q) | (q == 0)))),
    Fault("the first key dropped", Masked(lambda right, q, k, n: right & ((k != 0) | (q == 0)))),
    Fault("the middle key dropped", Masked(lambda right, q, k, n: right & ((k != n // 2) | (n < 3)))),
    Fault("the last key of each tile of 64 dropped", Masked(lambda right, q, k, n: right & (k % 64 != 63))),
    Fault(
        "the last, partial tile of 128 keys dropped",
        Masked(lambda right, q, k, n: right & ((k < n // 128 * 128) | (n < 128))),
    ),
    Fault("key 2,048 dropped", Masked(lambda right, q, k, n: right & (k != 2048))),
    Fault("keys from 4,096 on dropped", Masked(lambda right, q, k, n: right & (k < 4096))),
    Fault(
        "the diagonal tile of 16 not masked",
        Masked(lambda right, q, k, n: right | (k // 16 == q // 16)),
        f"{MANY} -bidirectional",
    ),
    Fault("the mask aligned to the first key, not to the past", Misplaced(lambda pasts: 0), "chunk"),
    Fault(
        "the first sequence's past in every mask",
        Misplaced(lambda pasts: pasts[0]),
        "batch chunk|decode",
    ),
    Fault("one row read past the end", SpareRow(), "static_cache|paged|kernel|batch"),
    Fault("the chunks ignored", without("chunk"), ignores="chunked_local"),
    Fault(
        "a sliding window in place of the chunks",
        Changed(window=lambda p: p.chunk, chunk=lambda _: None),
        "chunked_local -window",
    ),
    Fault("chunks counted from the first new token", ChunksFromTheFirstQuery(), "chunked_local chunk|decode"),
    Fault("the right window ignored", without("window_right"), ignores="window_right"),
    Fault("a right window one key too wide", Changed(window_right=lambda p: p.reach[1] + 1), "window_right"),
    Fault("the queries aligned to the last key", without("query_offsets"), ignores="query_offsets"),
    Fault("the mask ignored", without("mask"), ignores="mask"),
    Fault("the mask inverted", _mask(lambda p, mask: ~mask), "mask"),
    Fault("the first head's mask for all", _mask(lambda p, mask: mask[:, :1]), "mask"),
    Fault(
        "the first entry's mask for all",
        Changed(mask_rows=lambda p: first_sequence_for_all(p, p.mask_rows)),
        "mask batch",
    ),
]
