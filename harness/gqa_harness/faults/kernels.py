"""Faults in what only a kernel is given: odd pages, views, trees, float8 queries and empty sequences."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gqa_references import codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Pool, Problem, Solution
from gqa_references.tile import Tile

from ..operators.kernel.problem import KernelProblem
from .fault import Changed, Fault, without


class RowByBitMask(NumpyEngine):
    """`position & (rows - 1)` in place of `position % rows`."""

    def locate(self, problem: Problem, sequence: int) -> tuple[Array, Array]:
        (positions, slots), rows = super().locate(problem, sequence), problem.block_size
        return positions, slots // rows * rows + (positions & (rows - 1))


class TilesWithinAPage(NumpyEngine):
    """The table is looked up once for every 32 keys, as if no tile crossed the edge of a page."""

    def locate(self, problem: Problem, sequence: int) -> tuple[Array, Array]:
        (positions, _), rows = super().locate(problem, sequence), problem.block_size
        tile = positions // 32 * 32
        first = problem.block_table[sequence, tile // rows] * rows + tile % rows
        return positions, (first + positions % 32) % (len(problem.key_pool.cells) * rows)


class StridesIgnored(NumpyEngine):
    """Pools that lie in memory with rows before heads are read with heads before rows."""

    def run(self, problem: Problem) -> Solution:
        self.misread = isinstance(problem, KernelProblem) and problem.layout == "rows_first"
        return super().run(problem)

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        blocks, rows, heads, _ = pool.cells.shape
        if self.misread:
            pool = replace(pool, cells=pool.cells.reshape(blocks, heads, rows, -1).swapaxes(1, 2))
        return super().read(pool, slots, head)


class WholeLastPage(NumpyEngine):
    """The unused rows get a weight of 0, and their values are multiplied all the same."""

    def run(self, problem: Problem) -> Solution:
        solution, rows = super().run(problem), problem.block_size
        values, group = problem.value_pool or problem.key_pool, problem.query.shape[1] // problem.kv_heads
        for sequence in np.flatnonzero(problem.key_lengths % rows):
            column, used = divmod(problem.key_lengths[sequence], rows)
            unused = values.cells[problem.block_table[sequence, column], used:, :, : problem.value_size]
            tokens = slice(*problem.query_starts[sequence : sequence + 2])
            solution.output.expected[tokens] += (0 * unused.astype(np.float64)).sum(0).repeat(group, 0)
        return solution


class ZeroOverZero(NumpyEngine):
    def mix(self, weights: Array, values: Array) -> Array:
        return np.where(weights.any(axis=-1, keepdims=True), super().mix(weights, values), np.nan)


class LseWithoutMaximum(NumpyEngine):
    def log_sum_exp(self, logits: Array, sink: Array) -> Array:
        top = np.maximum(logits.max(axis=-1, initial=np.finfo(np.float64).min), sink)
        return np.asarray(super().log_sum_exp(logits, sink) - top)


class AlibiFromTheFirstQuery(NumpyEngine):
    """It shifts all logits of a row alike, which only a sink or the log-sum-exp shows."""

    def bias(self, problem: Problem, tile: Tile) -> Array | None:
        if problem.alibi is None:
            return super().bias(problem, tile)
        first = np.full_like(tile.query_positions, problem.first_positions[tile.sequence])
        return np.asarray(problem.alibi[tile.heads, None] * (tile.key_positions - first[:, None, None]))


def _empty_sequences_skipped(problem: Problem) -> Array:
    """The sequences are numbered by their queries, so those after an empty one read an earlier row."""
    return np.asarray(problem.block_table[np.maximum(np.cumsum(problem.query_lengths > 0) - 1, 0)])


def _new_columns(problem: Problem, change: Callable[[Array, Array], None]) -> Array | None:
    """`change` fills in a sequence's rows of an open mask, given its tree."""
    if problem.mask is None:
        return None
    mask = np.ones_like(problem.mask)
    for start, new, keys in zip(
        problem.query_starts, problem.query_lengths, problem.key_lengths, strict=False
    ):
        rows = slice(start, start + new)
        change(mask[rows, 0, :keys], problem.mask[rows, 0, keys - new : keys])
    return mask


def _on_first_keys(rows: Array, tree: Array) -> None:
    rows[:, : len(tree)] = tree


def _one_tree(problem: Problem) -> Array | None:
    first, keys = problem.query_lengths[0], problem.key_lengths[0]

    def change(rows: Array, tree: Array) -> None:
        assert problem.mask is not None
        shared, past = min(first, len(tree)), rows.shape[1] - len(tree)
        rows[:, past:] = tree
        rows[:shared, past : past + shared] = problem.mask[:shared, 0, keys - first : keys - first + shared]

    return _new_columns(problem, change)


def _query_codes(problem: Problem) -> Array:
    scale = problem.query_scale if isinstance(problem, KernelProblem) else None
    return problem.query if scale is None else problem.query / scale[:, None]


def _slopes_by_kv_head(problem: Problem) -> Array | None:
    heads = problem.query.shape[1]
    return None if problem.alibi is None else problem.alibi[np.arange(heads) // (heads // problem.kv_heads)]


class OtherScales(NumpyEngine):
    """The codes are multiplied by other scales. `change` takes those of (block, row, head, channels)."""

    def __init__(self, change: Callable[[Problem, Array], Array]) -> None:
        self.change = change

    def run(self, problem: Problem) -> Solution:
        if isinstance(problem, KernelProblem) and problem.codes and problem.value_pool:
            keys, values = (
                replace(pool, cells=pool.cells * self._factor(problem, stored.scale, pool.channels))
                for pool, stored in zip(
                    (problem.key_pool, problem.value_pool), problem.codes.values(), strict=True
                )
            )
            problem = replace(problem, key_pool=keys, value_pool=values)
        return super().run(problem)

    def _factor(self, problem: Problem, scale: Array | None, channels: int) -> Array:
        assert scale is not None
        return np.asarray(self.change(problem, scale) / scale).repeat(channels // scale.shape[3], 3)


def _first_sequences(problem: Problem, scale: Array) -> Array:
    return np.asarray(scale[problem.block_table[0, :1] % len(scale)])


class HalvesSwapped(NumpyEngine):
    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        return super().read(pool, slots, head)[:, np.arange(pool.channels) ^ 1]


class ValuesOfTheFirstRun(NumpyEngine):
    """That run had the same values, with their channels rolled by 3."""

    def mix(self, weights: Array, values: Array) -> Array:
        return super().mix(weights, np.roll(values, 3, -1))


class E5m2AsE4m3(NumpyEngine):
    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        numbers = super().read(pool, slots, head)
        if not self.stored:
            return numbers
        cells = self.stored[pool is self.values].cells[*np.divmod(slots, pool.cells.shape[1]), head]
        true, misread = cells.astype(np.float64), np.nan_to_num(cells.view(codes.FLOAT8).astype(np.float64))
        return np.asarray(numbers * misread / np.where(true == 0, 1, true))

    def run(self, problem: Problem) -> Solution:
        own = problem.codes if isinstance(problem, KernelProblem) else None
        self.stored, self.values = list((own or {}).values()), problem.value_pool
        return super().run(problem)


def _with_key(position: Callable[[Problem], Array]) -> Changed:
    """A query that has an index of -1 sees this key of its sequence too."""

    def mask(problem: Problem) -> Array | None:
        if not isinstance(problem, KernelProblem) or problem.key_indices is None or problem.mask is None:
            return problem.mask
        wider, tokens = problem.mask.copy(), np.flatnonzero((problem.key_indices < 0).any(axis=1))
        wider[tokens, :, np.repeat(position(problem), problem.query_lengths)[tokens]] = True
        return wider

    return Changed(mask=mask)


def _first_rows(name: str) -> Changed:
    """Every token reads the first row, or else its own, as if the table were not broadcast."""

    def rows(problem: Problem) -> Array | None:
        own, table = getattr(problem, f"{name}_rows"), getattr(problem, name)
        return None if own is None else np.arange(len(own)) % len(table) if own[:2].sum() == 0 else own * 0

    return Changed(**{f"{name}_rows": rows})


FAULTS = [
    Fault("the first sequence's scales for all", OtherScales(_first_sequences), "sequence_scales batch"),
    Fault(
        "the scale of a page's first token for all of them",
        OtherScales(lambda _, x: x[:, :1]),
        "token_scales",
    ),
    Fault(
        "the scale of the first block of channels for all",
        OtherScales(lambda _, x: x[..., :1]),
        "block_scales",
    ),
    Fault("the two float4 codes of a byte swapped", HalvesSwapped(), "float4_cache"),
    Fault("e5m2 codes read as e4m3", E5m2AsE4m3(), "e5m2_cache"),
    Fault("key_indices ignored", without("mask"), ignores="key_indices"),
    Fault("an index of -1 taken as key 0", _with_key(lambda p: 0 * p.key_lengths), "key_indices"),
    Fault("an index of -1 taken as the last key", _with_key(lambda p: p.key_lengths - 1), "key_indices"),
    Fault("a broadcast bias read with another stride", _first_rows("bias"), "broadcast bias"),
    Fault("a broadcast mask read with another stride", _first_rows("mask"), "broadcast mask"),
    Fault("the values of the plan's first run", ValuesOfTheFirstRun(), "replanned"),
    Fault("the row in a page taken by a bit mask", RowByBitMask(), "any_block_size"),
    Fault("one page looked up for each tile of 32 keys", TilesWithinAPage(), "any_block_size"),
    Fault("K and V read as if they were contiguous", StridesIgnored(), "strided -channel_stride"),
    Fault("NaN from the unused rows of the last page", WholeLastPage(), "nan_padding"),
    Fault("NaN for a query that sees no key", ZeroOverZero(), "kernel empty_rows"),
    Fault(
        "no row of the block table for a sequence without queries",
        Changed(block_table=_empty_sequences_skipped),
        "no_queries",
    ),
    Fault("the tree mask ignored", without("mask"), ignores="tree_mask"),
    Fault(
        "the tree mask laid on the first keys",
        Changed(mask=lambda p: _new_columns(p, _on_first_keys)),
        "tree_mask",
    ),
    Fault("the first sequence's tree for all", Changed(mask=_one_tree), "tree_mask batch"),
    Fault("q_scale ignored", Changed(query=_query_codes), ignores="float8_query"),
    Fault("ALiBi's slopes indexed by KV head", Changed(alibi=_slopes_by_kv_head), "kernel alibi"),
    Fault("ALiBi counted from the first new token", AlibiFromTheFirstQuery(), "kernel alibi sink"),
    Fault("the maximum left out of the log-sum-exp", LseWithoutMaximum(), "lse"),
]
