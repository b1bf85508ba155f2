"""From a problem to the arguments of a `@kernel` function, and from its results back."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gqa_references import Pool, codes
from gqa_references.problem import Array

from ...features import OPTIONS, Option, arguments_of
from ...worker.protocol import Request
from ...worker.runtimes.buffers import UNWRITTEN
from ...worker.wire import Tensor
from .prepared import Prepared
from .scope import handles_cells, mask_as
from .views import views_of

# In value rows that no query may see: finite, so a right kernel is unmoved, and large, so a wrong one shows.
POISON = 1000.0
BACKWARD_POISON = 100.0  # its product with dout must fit float16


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
        # For each key of the call: its entry and position, and its index among the problem's
        self.key_entry = np.repeat(np.arange(len(sequences)), self.lengths)
        self.key_starts = np.concatenate([[0], np.cumsum(self.lengths)])
        self.position = np.arange(self.key_starts[-1]) - self.key_starts[self.key_entry]
        self.keys = problem.key_starts[sequences][self.key_entry] + self.position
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
        outputs |= {"lse": ("float32", rows)} if "lse" in self.declared else {}
        for name in self.problem.gradient_shapes:
            outputs[name] = tensors[name[1:]].dtype.name, list(tensors[name[1:]].shape)
        one_pool = not self.problem.value_pool and not self.declared.isdisjoint(("append", "strided"))
        return Request(
            first=True,  # a function keeps nothing between calls
            feeds={name: Tensor.of(tensor) for name, tensor in tensors.items()},
            attributes={
                "keywords": {name: x for name, x in self.arguments.items() if name not in tensors},
                "views": views_of(tensors, self.prepared.layout, one_pool),
                "replanned": self.prepared.own.replanned,
            },
            outputs=dict(outputs),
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

    def places(self, name: str) -> tuple[tuple[Any, ...], Array]:
        """An index that takes (row, head, ...) from a result, and those rows' places in the solution."""
        if name in ("dk", "dv"):
            blocks = self.problem.block_table[
                self.sequences[self.key_entry], self.position // self.problem.block_size
            ]
            index: tuple[Any, ...] = self.key_entry, slice(None), self.position
            if "packed_keys" in self.declared:
                index = (np.arange(len(self.keys)),)
            elif "paged" in self.declared:
                index = blocks, slice(None), self.position % self.problem.block_size
            return tuple(x if isinstance(x, slice) else x[blocks >= 0] for x in index), self.keys[blocks >= 0]
        by_token = (
            (np.arange(len(self.tokens)),)
            if "varlen" in self.declared
            else (self.entry, slice(None), self.row)
        )
        if name == "dbias" and self.problem.bias_rows is not None:  # one token for each row of the bias
            rows, first = np.unique(self.problem.bias_rows[self.tokens], return_index=True)
            return tuple(x if isinstance(x, slice) else x[first] for x in by_token), rows
        return by_token, self.tokens

    def collect(self, name: str, result: Array, part: Array) -> None:
        """Put a result into its part of the problem's solution."""
        if name == "dsink":
            part += result[:, None]
            return
        index, rows = self.places(name)
        result = result[index]
        if name == "dbias":  # without the columns that are padding
            keys = (
                self.lengths.max()
                if self.problem.bias_rows is not None
                else self.lengths[self.entry, None, None]
            )
            part = part[..., : result.shape[2]]
            result = np.where(np.arange(part.shape[2]) < keys, result[..., : part.shape[2]].astype(float), 0)
        part[rows] = result

    def _arguments(self) -> dict[str, Any]:
        problem, prepared = self.problem, self.prepared
        query_scale = prepared.own.query_scale
        if query_scale is None:
            q = self.laid_out(prepared.query.astype(prepared.dtype), prepared.padding)
        else:
            q = self.laid_out(codes.pack(prepared.query / query_scale[:, None], codes.FLOAT8))
        mask, rotary, value_size = mask_as(problem, self.declared), problem.rotary, problem.value_size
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
            "k_scale": lambda: self._scale(prepared.pools["k"], q.shape[-1]),
            "v_scale": lambda: self._scale(prepared.pools["v"], value_size),
            "q_scale": lambda: query_scale,
            "dtype": lambda: prepared.dtype.name,
            "causal": lambda: problem.causal,
            "window_right": lambda: None if problem.causal else problem.window_right,
            "mask": lambda: self._option(OPTIONS["mask"]) if mask == "mask" else None,
            "tree_mask": lambda: self._tree() if mask == "tree_mask" else None,
            "key_indices": lambda: self._key_indices() if mask == "key_indices" else None,
            "key_starts": lambda: self.key_starts,
            "dout": lambda: None if problem.dout is None else self.laid_out(problem.dout),
            "plan": dict,
            "out": lambda: np.full((*q.shape[:-1], value_size), UNWRITTEN[prepared.dtype.name]).view(
                prepared.dtype
            ),
        }
        names = [*arguments_of(self.declared), *["dout"] * (problem.dout is not None)]
        keywords = {name: _narrow(offered[name]()) for name in names}
        k, v = self._cache("k", 0), self._cache("v", POISON if problem.dout is None else BACKWARD_POISON)
        v = v if problem.value_pool else v[..., :value_size]
        if prepared.layout == "expanded":
            heads = q.shape[1] if problem.kv_heads == 1 else problem.kv_heads
            k, v = (np.broadcast_to(_collapsed(x, 1), (len(x), heads, *x.shape[2:])) for x in (k, v))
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
        own_rows = getattr(self.problem, f"{option.name}_rows")  # of a bias or a mask
        table = (value if own_rows is None else value[own_rows])[..., : self._width]
        rows = self.laid_out(np.pad(table, ((0, 0), (0, 0), (0, self._width - table.shape[2]))))
        if (
            self.prepared.padding
            and rows.dtype != bool
            and "batch" in self.declared
            and "varlen" not in self.declared
        ):
            for entry, keys in zip(rows, self.lengths, strict=True):
                entry[..., keys:] = self.prepared.padding
        if "broadcast" in self.declared:
            return rows if "varlen" in self.declared else _collapsed(rows, 3)
        return np.broadcast_to(rows, (len(rows), self.problem.query.shape[1], *rows.shape[2:]))

    def _key_indices(self) -> Array:
        assert self.prepared.own.key_indices is not None
        indices = self.laid_out(self.prepared.own.key_indices[:, None], -1)
        return indices[:, 0]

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
        gathered = self._given(self._gathered(pool.cells), pool)
        unseen = self._gathered(np.zeros(pool.cells.shape[:2], bool), True)
        most = codes.ALL_RANGES.get(gathered.dtype, (0, fill))[1]
        gathered[unseen] = self.prepared.padding or min(fill, most)
        return gathered if "packed_keys" in self.declared else gathered.swapaxes(1, 2)

    def _gathered(self, by_slot: Array, unseen: object = None) -> Array:
        """From (block, row, ...) to (entry, key, ...), or to (key, ...) if the keys are packed."""
        problem, positions = self.problem, np.arange(self._width)
        blocks = problem.block_table[self.sequences][:, positions // problem.block_size]
        gathered, real = by_slot[blocks, positions % problem.block_size], positions < self.lengths[:, None]
        if unseen is not None:
            gathered[(blocks < 0) | ~real] = unseen
        return np.asarray(gathered[real] if "packed_keys" in self.declared else gathered)

    def _scale(self, pool: Pool, channels: int) -> Array | None:
        if pool.scale is None:
            return None
        scale = pool.scale if pool.scale.ndim == 4 else pool.scale[None, None, :, :channels]
        if "block_scales" not in self.declared:
            return np.broadcast_to(scale[0, 0], (scale.shape[2], channels))
        # Only `op: Kernel` has scales that differ by row, and its blocks are never cut into pages.
        if "paged" in self.declared or scale.shape[:2] == (1, 1):
            return scale[0] if "packed_keys" in self.declared else scale.swapaxes(1, 2)
        gathered = self._gathered(np.broadcast_to(scale, (*pool.cells.shape[:2], *scale.shape[2:])))
        if "packed_keys" in self.declared:
            return gathered
        return (gathered[:, :1] if scale.shape[1] == 1 else gathered).swapaxes(1, 2)

    def _given(self, cells: Array, pool: Pool) -> Array:
        if pool.scale is None or handles_cells(self.declared):
            return cells
        numbers: Array = codes.unpack(cells) * pool.scale
        return numbers.astype(self.prepared.dtype)


def _collapsed(x: Array, axes: int) -> Array:
    """With a size of 1 on each of its first axes along which it is the same."""
    for axis in range(axes):
        first = x.take([0], axis)
        x = first if (x == first).all() else x
    return x


def _narrow(value: object) -> object:
    """Every tensor of indices is int32, and every number is Python's own."""
    if isinstance(value, np.generic):
        return value.item()
    return value.astype(np.int32) if isinstance(value, np.ndarray) and value.dtype == np.int64 else value
