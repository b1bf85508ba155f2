"""Faults in addressing: heads, strides, cache writes, paging, and state left from the step before."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references import Cache
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Array, Outcome, Pool, Step

from ..models.call import Call, Due
from .fault import Fault, Run, on_call, on_engine, on_input, on_step, without


class HeadsByRemainder(NumpyEngine):
    def group(self, step: Step, head: int) -> Array:
        return np.arange(head, step.query.shape[1], step.key_pool.cells.shape[2])


class EightHeadsAtMost(NumpyEngine):
    def group(self, step: Step, head: int) -> Array:
        return super().group(step, head)[:8]


@dataclass
class Misread(NumpyEngine):
    change: Callable[[Array, int, Pool], tuple[Array, int]]  # of slots and head
    values_only: bool = False

    def run(self, step: Step) -> Outcome:
        self.key_pool = step.key_pool
        return super().run(step)

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        if not (self.values_only and pool is self.key_pool):
            slots, head = self.change(slots, head, pool)
        return super().read(pool, slots % np.prod(pool.cells.shape[:2]), head)


class ReadBeforeWrite(NumpyEngine):
    def run(self, step: Step) -> Outcome:
        outcome = super().run(replace(step, slots=np.full_like(step.slots, -1)))
        super().run(step)
        return outcome


@dataclass
class Channels(NumpyEngine):
    """Q times K leaves out the channels from some point on."""

    kept: Callable[[int], int]

    def product(self, step: Step, query: Array, keys: Array) -> Array:
        kept = self.kept(query.shape[2])
        return super().product(step, query[..., :kept], keys[:, :kept])


def on_caches(change: Callable[[Array, Cache], None]) -> Run:
    """The output is right, and a cache is spoilt afterwards. The change gets it as (block, row, ...)."""

    def run(call: Call, _: Call | None) -> Due:
        due = call.due()
        for part in due.values():
            if isinstance(part, Cache) and len(part.due):
                change(part.by_row(part.stored), part)
        return due

    return run


def _clear_first_row(rows: Array, _: Cache) -> None:
    rows[0, 0] = 0


def _spill(rows: Array, cache: Cache) -> None:
    block, row = cache.written[0][-1], cache.written[1][-1]
    rows[block, min(row + 1, rows.shape[1] - 1)] = rows[block, row]


def _lose_old_rows(rows: Array, cache: Cache) -> None:
    new = rows[cache.written]
    rows[...] = 0
    rows[cache.written] = new


def _skip_eviction(rows: Array, cache: Cache) -> None:
    new = rows[cache.written]
    rows[...] = np.roll(rows, 1, axis=1)
    rows[cache.written] = new


def stale(*names: str) -> Run:
    def run(call: Call, before: Call | None) -> Due:
        old = {name: x for name, x in (before or call).inputs.items() if name in names}
        kept = {name: x for name, x in old.items() if x.shape == call.inputs[name].shape}
        return replace(call, inputs={**call.inputs, **kept}).due()

    return run


def _bad_ids_to_block_0(call: Call) -> Call:
    table = call.inputs["block_table"]
    table = np.where((table < 0) | (table >= len(call.inputs["key_cache"])), 0, table)
    return replace(call, inputs={**call.inputs, "block_table": table})


def _after_longest(step: Step) -> Array:
    """Every sequence's rows go where the longest one's do, as a concatenation would put them."""
    new = np.diff(step.starts)
    past = step.lengths - new
    return np.asarray(step.slots + np.repeat(past.max() - past, new)[: len(step.slots)])


def _rows(step: Step) -> int:
    return int(step.key_pool.cells.shape[1])


FAULTS = [
    Fault("query heads mapped to KV heads by remainder", on_engine(HeadsByRemainder())),
    Fault("only 8 query heads of each group computed", on_engine(EightHeadsAtMost())),
    Fault("the first KV head read for all", on_engine(Misread(lambda slots, head, pool: (slots, 0)))),
    Fault(
        "V read from the next head",
        on_engine(Misread(lambda s, head, pool: (s, (head + 1) % pool.cells.shape[2]), True)),
    ),
    Fault(
        "V one row off against K",
        on_engine(Misread(lambda slots, head, pool: (np.roll(slots, 1), head), True)),
    ),
    Fault(
        "the first entry's cache read for all",
        on_engine(Misread(lambda s, head, pool: (s % pool.cells.shape[1], head))),
        "gqa batch",
    ),
    Fault("channels from 128 on left out of the product", on_engine(Channels(lambda size: 128))),
    Fault(
        "channels past the last 32 whole ones left out",
        on_engine(Channels(lambda size: size // 32 * 32 or size)),
    ),
    Fault(
        "K and V swapped in the packed input",
        on_step(key=lambda s: s.value, value=lambda s: s.key),
        "packed_qkv",
    ),
    Fault(
        "the first entry's Q for all",
        on_input("query", lambda x: np.broadcast_to(x[:1], x.shape)),
        "gqa batch",
    ),
    Fault(
        "the longest length for every entry",
        on_input("seqlens_k", lambda x: np.full_like(x, x.max())),
        "gqa batch",
    ),
    Fault(
        "query_seqlens ignored",
        on_call(
            lambda c: replace(
                c,
                inputs={
                    **c.inputs,
                    "query_seqlens": np.minimum(
                        c.inputs["seqlens_k"].ravel() + 1, c.inputs["query"].shape[1]
                    ),
                },
            )
        ),
        "query_seqlens padding",
    ),
    Fault("the new rows not stored", on_step(slots=lambda s: np.full_like(s.slots, -1))),
    Fault("the cache read before the new rows are stored", on_engine(ReadBeforeWrite())),
    Fault(
        "the new rows stored one row early",
        on_step(slots=lambda s: np.where(s.slots % _rows(s) > 0, s.slots - 1, -1)),
    ),
    Fault("the new rows stored after the longest past", on_step(slots=_after_longest), "gqa batch"),
    Fault(
        "only the first 64 new rows stored",
        on_step(slots=lambda s: np.where(np.arange(len(s.slots)) < 64, s.slots, -1)),
    ),
    Fault("the first cache row cleared", on_caches(_clear_first_row)),
    Fault("the past not copied to the present", on_caches(_lose_old_rows), "gqa chunk|decode"),
    Fault("the old rows not moved up on eviction", on_caches(_skip_eviction), "windowed_cache"),
    Fault("one more slot written after the last token", on_caches(_spill), "paged"),
    Fault("slot_mapping ignored", without("slot_mapping"), ignores="slot_mapping"),
    Fault("bad block ids mapped to block 0", on_call(_bad_ids_to_block_0), "unmapped_blocks|sanitising"),
    Fault(
        "blocks taken to be consecutive",
        on_step(
            block_table=lambda s: (
                (s.block_table[:, :1] + np.arange(s.block_table.shape[1])) % len(s.key_pool.cells)
            )
        ),
        "paged",
    ),
    Fault(
        "the first sequence's block table read for all",
        on_step(block_table=lambda s: np.broadcast_to(s.block_table[:1], s.block_table.shape)),
        "paged batch",
    ),
    Fault(
        "block ids cut to 8 bits",
        on_step(block_table=lambda s: np.where(s.block_table < 0, -1, s.block_table % 256)),
        "paged",
    ),
    Fault(
        "evicted columns squeezed out of the table",
        on_input("block_table", lambda x: np.take_along_axis(x, np.argsort(x < 0, axis=1, kind="stable"), 1)),
        "unmapped_blocks",
    ),
    Fault(
        "rows within a block taken modulo 16",
        on_engine(Misread(lambda s, head, pool: (s - s % pool.cells.shape[1] + s % 16, head))),
        "paged",
    ),
    Fault("the lengths of the step before", stale("seqlens_k", "past_seqlens"), "decode"),
    Fault("the query of the step before", stale("query"), "decode"),
    Fault("the block table of the step before", stale("block_table"), "unmapped_blocks"),
    Fault("the position_ids of the step before", stale("position_ids"), "position_ids rotary"),
]
