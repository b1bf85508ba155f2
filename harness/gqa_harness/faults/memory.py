"""Faults in addressing: heads, strides, cache writes and paging."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Pool, Problem, Solution

from .fault import Changed, Fault, first_sequence_for_all


class HeadsByRemainder(NumpyEngine):
    def group(self, problem: Problem, kv_head: int) -> Array:
        return np.arange(kv_head, problem.query.shape[1], problem.kv_heads)


class EightHeadsAtMost(NumpyEngine):
    def group(self, problem: Problem, kv_head: int) -> Array:
        return super().group(problem, kv_head)[:8]


@dataclass
class Misread(NumpyEngine):
    change: Callable[[Array, int, Pool], tuple[Array, int]]  # of slots and head
    values_only: bool = False

    def run(self, problem: Problem) -> Solution:
        self.key_pool = problem.key_pool
        return super().run(problem)

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        if not (self.values_only and pool is self.key_pool):
            slots, head = self.change(slots, head, pool)
        return super().read(pool, slots % np.prod(pool.cells.shape[:2]), head)


class ReadBeforeWrite(NumpyEngine):
    def run(self, problem: Problem) -> Solution:
        unstored = None if problem.slots is None else np.full_like(problem.slots, -1)
        solution = super().run(replace(problem, slots=unstored))
        self.append(problem)
        return solution


@dataclass
class Channels(NumpyEngine):
    """Q times K leaves out the channels from some point on."""

    kept: Callable[[int], int]

    def product(self, problem: Problem, query: Array, keys: Array) -> Array:
        kept = self.kept(query.shape[2])
        return super().product(problem, query[..., :kept], keys[:, :kept])


def _slots(change: Callable[[Problem, Array], Array]) -> Changed:
    return Changed(slots=lambda p: None if p.slots is None else change(p, p.slots))


def _after_longest(problem: Problem, slots: Array) -> Array:
    """Every sequence's rows go where the longest one's do, as a concatenation would put them."""
    past = problem.key_lengths - problem.query_lengths
    return np.asarray(slots + (past.max() - past)[slots // problem.block_size])


FAULTS = [
    Fault("query heads mapped to KV heads by remainder", HeadsByRemainder()),
    Fault("only 8 query heads of each group computed", EightHeadsAtMost()),
    Fault("the first KV head read for all", Misread(lambda slots, head, pool: (slots, 0))),
    Fault(
        "V read from the next head",
        Misread(lambda s, head, pool: (s, (head + 1) % pool.cells.shape[2]), True),
    ),
    Fault(
        "V one row off against K",
        Misread(lambda slots, head, pool: (np.roll(slots, 1), head), True),
    ),
    Fault(
        "the first entry's cache read for all",
        Misread(lambda s, head, pool: (s % pool.cells.shape[1], head)),
        "-paged -kernel batch",
    ),
    Fault("channels from 128 on left out of the product", Channels(lambda size: 128)),
    Fault(
        "channels past the last 32 whole ones left out",
        Channels(lambda size: size // 32 * 32 or size),
    ),
    Fault(
        "K and V swapped in the packed input",
        Changed(new_key=lambda p: p.new_value, new_value=lambda p: p.new_key),
        "packed_qkv",
    ),
    Fault(
        "the first entry's Q for all",
        Changed(query=lambda p: first_sequence_for_all(p, p.query)),
        "-paged -kernel batch",
    ),
    Fault("the new rows not stored", _slots(lambda p, slots: np.full_like(slots, -1)), "-empty_kv"),
    Fault("the cache read before the new rows are stored", ReadBeforeWrite(), "-empty_kv"),
    Fault(
        "the new rows stored one row early",
        _slots(lambda p, slots: np.where(slots % p.block_size > 0, slots - 1, -1)),
        "-empty_kv",
    ),
    Fault(
        "the new rows stored after the longest past",
        _slots(_after_longest),
        "-paged -kernel batch -empty_kv -more_keys",
    ),
    Fault(
        "only the first 64 new rows stored",
        _slots(lambda p, slots: np.where(np.arange(len(slots)) < 64, slots, -1)),
        "-empty_kv",
    ),
    Fault(
        "blocks taken to be consecutive",
        Changed(
            block_table=lambda p: (
                (p.block_table[:, :1] + np.arange(p.block_table.shape[1])) % len(p.key_pool.cells)
            )
        ),
        "paged|kernel",
    ),
    Fault(
        "the first sequence's block table read for all",
        Changed(block_table=lambda p: np.broadcast_to(p.block_table[:1], p.block_table.shape)),
        "paged|kernel batch",
    ),
    Fault(
        "block ids cut to 8 bits",
        Changed(block_table=lambda p: np.where(p.block_table < 0, -1, p.block_table % 256)),
        "paged|kernel",
    ),
    Fault(
        "evicted columns squeezed out of the table",
        Changed(
            block_table=lambda p: np.take_along_axis(
                p.block_table, np.argsort(p.block_table < 0, kind="stable"), 1
            )
        ),
        "unmapped_blocks",
    ),
    Fault(
        "rows within a block taken modulo 16",
        Misread(lambda s, head, pool: (s - s % pool.cells.shape[1] + s % 16, head)),
        "paged|kernel",
    ),
]
