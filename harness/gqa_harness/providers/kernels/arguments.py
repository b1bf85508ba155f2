"""From a problem to the arguments of a `@kernel` function, and from its results back."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gqa_references import Pool, Problem, codes
from gqa_references.engines.cache import Caching
from gqa_references.problem import Array

from ...features import OPTIONS, Option, arguments_of
from ...operators.kernel.problem import KernelProblem
from ...worker.protocol import Request
from ...worker.runtimes.buffers import UNWRITTEN
from ...worker.wire import Tensor
from .paging import Paging
from .scope import Declared, as_tree, handles_cells
from .views import views_of

# In value rows that no query may see: finite, so a right kernel is unmoved, and large, so a wrong one shows.
POISON = 1000.0


class Prepared:
    """A problem once the harness has done what the function does not declare. Its pools hold the new rows."""

    def __init__(
        self, problem: Problem, declared: Declared, block_size: int | None, padding: float | None
    ) -> None:
        self.problem, self.declared, self.padding = problem, declared, padding
        self.layout = "packed" if "strided" in declared else "contiguous"
        self.query_scale = None
        if isinstance(problem, KernelProblem):
            self.layout, self.query_scale = problem.layout, problem.query_scale
        self.dtype = problem.activation_type or problem.query.dtype
        self.pools = {"k": problem.key_pool, "v": problem.value_pool or problem.key_pool}
        dense = problem.block_table.shape[1] == 1 and (problem.block_table >= 0).all()
        self.paging = Paging(len(problem.key_pool.cells), problem.block_size, block_size if dense else None)
        self.writes = problem.slots is not None and len(problem.slots) > 0
        self.old = {name: pool.cells.copy() for name, pool in self.pools.items() if "append" in declared}
        caching = Caching()
        self.new_key, self.new_value = caching.append(problem)
        mine = replace(problem, rotary=None) if "rotary" in declared else problem
        self.query = caching.prepared_query(mine)
        if "append" in declared:
            keys = problem.new_key if self.writes else None
            if keys is None:  # the function gets rows all the same, with slots of -1
                keys = np.ones((len(self.query), problem.kv_heads, self.query.shape[2]))
            self.keys = caching.prepared_query(replace(mine, query=keys, query_norm=problem.key_norm))
            values = problem.new_value if self.writes else None
            self.values = self.keys[..., : problem.value_size] if values is None else values
            if values is None and problem.value_pool:
                self.values = np.ones((*keys.shape[:2], problem.value_size))

    @property
    def supplied(self) -> set[str]:
        problem, declared = self.problem, self.declared
        work = {
            "cache writes": problem.new_key is not None and "append" not in declared,
            "batching": np.count_nonzero(problem.query_lengths) > 1 and not self.batches,
            "norm": problem.query_norm is not None,
            "quantisation": problem.key_pool.scale is not None and not handles_cells(declared),
            "rotary": problem.rotary is not None and "rotary" not in declared,
        }
        return {name for name, done in work.items() if done}

    @property
    def batches(self) -> bool:
        return not self.declared.isdisjoint(("batch", "varlen"))

    def groups(self) -> list[Array]:
        """The sequences of each call. Only `varlen` gets those that have no queries."""
        active = np.flatnonzero(self.problem.query_lengths)
        if not len(active) or not self.batches:
            return list(active[:, None])
        return [np.arange(len(self.problem.key_lengths)) if "varlen" in self.declared else active]


class Invocation:
    """One call of the function, on some of the sequences."""

    def __init__(self, prepared: Prepared, sequences: Array) -> None:
        self.prepared, self.sequences = prepared, sequences
        problem = self.problem = prepared.problem
        self.declared = prepared.declared
        self.counts, self.lengths = problem.query_lengths[sequences], problem.key_lengths[sequences]
        # For each token of the call: its entry and row there, and its index in the problem
        self.entry = np.repeat(np.arange(len(sequences)), self.counts)
        self.starts = np.concatenate([[0], np.cumsum(self.counts)])
        self.row = np.arange(self.starts[-1]) - self.starts[self.entry]
        self.tokens = problem.query_starts[sequences][self.entry] + self.row
        self.slots = np.full(len(self.tokens), -1)
        if "append" in self.declared and problem.slots is not None and prepared.writes:
            self.slots = problem.slots[self.tokens]
        self.arguments = self._arguments()

    @property
    def pools(self) -> tuple[str, ...]:
        """Those that the function writes."""
        return () if "append" not in self.declared else ("k", "v") if self.problem.value_pool else ("k",)

    def request(self) -> Request:
        tensors = {name: x for name, x in self.arguments.items() if isinstance(x, np.ndarray)}
        rows = list(tensors["q"].shape[:-1])
        outputs = {"output": (self.prepared.dtype.name, [*rows, self.problem.value_size])}
        one_pool = not self.problem.value_pool and not self.declared.isdisjoint(("append", "strided"))
        return Request(
            first=True,  # a function keeps nothing between calls
            feeds={name: Tensor.of(tensor) for name, tensor in tensors.items()},
            attributes={
                "keywords": {name: x for name, x in self.arguments.items() if name not in tensors},
                "views": views_of(tensors, self.prepared.layout, one_pool),
            },
            outputs={**outputs, **({"lse": ("float32", rows)} if "lse" in self.declared else {})},
            in_place=[*self.pools, *(["out"] if "out" in self.declared else [])],
        )

    def laid_out(self, by_token: Array, padding: float | None = None) -> Array:
        """From the problem's (token, head, ...) to the layout of q."""
        if "varlen" in self.declared:
            return np.asarray(by_token[self.tokens])
        shape = len(self.counts), by_token.shape[1], self.counts.max(), *by_token.shape[2:]
        padded = np.full(shape, padding or 0, by_token.dtype)
        padded[self.entry, :, self.row] = by_token[self.tokens]
        return padded

    def by_token(self, result: Array) -> Array:
        """The rows for `tokens`."""
        return result if "varlen" in self.declared else result[self.entry, :, self.row]

    def _arguments(self) -> dict[str, Any]:
        problem, prepared = self.problem, self.prepared
        if prepared.query_scale is None:
            q = self.laid_out(prepared.query.astype(prepared.dtype), prepared.padding)
        else:
            q = self.laid_out(codes.pack(prepared.query / prepared.query_scale[:, None], codes.FLOAT8))
        tree, rotary, value_size = as_tree(problem, self.declared), problem.rotary, problem.value_size
        offered: dict[str, Callable[[], object]] = {
            **{option.name: partial(self._option, option) for option in OPTIONS.values()},
            "query_lengths": lambda: self.counts,
            "query_starts": lambda: self.starts,
            "key_lengths": lambda: self.lengths,
            "query_offsets": lambda: problem.first_positions[self.sequences],
            "block_table": lambda: prepared.paging.table(problem.block_table[self.sequences]),
            "new_k": lambda: prepared.keys[self.tokens].astype(prepared.dtype),
            "new_v": lambda: prepared.values[self.tokens].astype(prepared.dtype),
            "slots": lambda: prepared.paging.slots(self.slots),
            "cos": lambda: rotary and rotary.cos,
            "sin": lambda: rotary and rotary.sin,
            "positions": lambda: rotary and rotary.positions[self.tokens],
            "interleaved": lambda: bool(rotary and rotary.interleaved),
            "rotary_offset": lambda: rotary.offset if rotary else 0,
            "k_scale": lambda: _scale(prepared.pools["k"], q.shape[-1]),
            "v_scale": lambda: _scale(prepared.pools["v"], value_size),
            "q_scale": lambda: prepared.query_scale,
            "dtype": lambda: prepared.dtype.name,
            "causal": lambda: problem.causal,
            "window_right": lambda: None if problem.causal else problem.window_right,
            "mask": lambda: None if tree else self._option(OPTIONS["mask"]),
            "tree_mask": lambda: self._tree() if tree else None,
            "out": lambda: np.full((*q.shape[:-1], value_size), UNWRITTEN[prepared.dtype.name]).view(
                prepared.dtype
            ),
        }
        keywords = {name: _narrow(offered[name]()) for name in arguments_of(self.declared)}
        k, v = self._cache("k", 0), self._cache("v", POISON)[..., :value_size]
        return {"q": q, "k": k, "v": v, "scale": float(problem.scale), **keywords}

    @property
    def _width(self) -> int:
        """Keys in a padded batch."""
        return max(int(self.lengths.max()), self.prepared.batches)

    def _option(self, option: Option) -> object:
        value = getattr(self.problem, option.name)
        if value is None or option.kind in ("keys", "number"):
            return value
        if option.kind == "heads":
            return value.astype(np.float32)
        table = value[..., : self._width]  # a bias or a mask, which a kernel gets for every head
        rows = self.laid_out(np.pad(table, ((0, 0), (0, 0), (0, self._width - table.shape[2]))))
        if (
            self.prepared.padding
            and rows.dtype != bool
            and "batch" in self.declared
            and "varlen" not in self.declared
        ):
            for entry, keys in zip(rows, self.lengths, strict=True):
                entry[..., keys:] = self.prepared.padding
        return np.broadcast_to(rows, (len(rows), self.problem.query.shape[1], *rows.shape[2:]))

    def _tree(self) -> Array:
        """(sequence, new token, new token)"""
        assert self.problem.mask is not None
        tree = np.zeros((len(self.counts), self.counts.max(), self.counts.max()), bool)
        for entry, (count, length) in enumerate(zip(self.counts, self.lengths, strict=True)):
            own = self.tokens[self.entry == entry]
            tree[entry, :count, :count] = self.problem.mask[own, 0, length - count : length]
        return tree

    def _cache(self, name: str, fill: float) -> Array:
        """The whole pool, or the keys of each sequence side by side. Heads come before rows."""
        problem, pool = self.problem, self.prepared.pools[name]
        if "paged" in self.declared:
            cells = pool.cells
            if (self.slots >= 0).any():  # these rows are the function's to write
                cells, address = cells.copy(), np.divmod(self.slots[self.slots >= 0], problem.block_size)
                cells[address] = self.prepared.old[name][address]
            return self.prepared.paging.cut(self._given(cells, pool), self.prepared.padding).swapaxes(1, 2)
        positions = np.arange(self._width)
        blocks = problem.block_table[self.sequences][:, positions // problem.block_size]
        gathered = self._given(pool.cells[blocks, positions % problem.block_size], pool)
        unseen = (blocks < 0) | (positions >= self.lengths[:, None])
        gathered[unseen] = self.prepared.padding or min(
            fill, codes.CODE_RANGE.get(gathered.dtype, (0, fill))[1]
        )
        return gathered.swapaxes(1, 2)

    def _given(self, cells: Array, pool: Pool) -> Array:
        if pool.scale is None or handles_cells(self.declared):
            return cells
        numbers: Array = codes.unpack(cells) * pool.scale
        return numbers.astype(self.prepared.dtype)


def _scale(pool: Pool, channels: int) -> Array | None:
    return None if pool.scale is None else pool.scale[:, :channels]


def _narrow(value: object) -> object:
    """Every tensor of indices is int32, and every number is Python's own."""
    if isinstance(value, np.generic):
        return value.item()
    return value.astype(np.int32) if isinstance(value, np.ndarray) and value.dtype == np.int64 else value
