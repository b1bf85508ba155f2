"""From the arguments of `assert_attention_close` to a problem. Each error names the argument at fault."""

import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from gqa_references import Pool, Problem, codes
from gqa_references.problem import Array, unbroadcast
from gqa_references.solving import FLOATS, checked

from ..features import OPTIONS, Option
from .arrays import as_array, as_resident

AXES = {
    "bhsd": "(batch, heads, tokens, channels)",
    "bshd": "(batch, tokens, heads, channels)",
    "thd": "(tokens, heads, channels)",
}
CODE_TYPES = (np.dtype(np.int8), codes.FLOAT8, codes.E5M2, codes.FLOAT4, np.dtype(ml_dtypes.int4))

Arguments = SimpleNamespace  # of `assert_attention_close`, as the user gave them


class Lowered:
    """The problem, and the user's outputs in its layout: (token, head, channel), without padding."""

    def __init__(self, given: Arguments) -> None:
        self.given = given
        require(given.layout in AXES, f"layout must be one of {', '.join(AXES)}, not {given.layout!r}")
        require(given.causal in (True, False), f"causal must be True or False, not {given.causal!r}")
        self.packed = given.query_starts is not None
        require(self.packed or given.layout != "thd", "layout='thd' needs query_starts and key_starts")
        q, out = map(self.rows_first, ("q", "out"))
        k, v = map(self.rows_first, "kv")
        self._check_shapes(q, k, v, out)
        self.heads = q.shape[-2]
        self.counts = self._query_lengths(q)
        self.rows = int(self.counts.max(initial=0)) if self.packed else q.shape[1]
        lengths, table = self._keys(k)
        columns = int(lengths.max(initial=0))
        self.problem = checked(
            Problem(
                query=self._tokens(q),
                query_starts=np.concatenate([[0], np.cumsum(self.counts)]),
                key_pool=self._pool("k", k),
                value_pool=self._pool("v", v),
                key_lengths=lengths,
                block_table=table,
                query_offsets=self._offsets(lengths),
                causal=bool(given.causal),
                scale=q.shape[-1] ** -0.5 if given.scale is None else self._number("scale"),
                **{
                    field: x
                    for option in OPTIONS.values()
                    for field, x in self._option(option, columns, k).items()
                },
                lse=given.lse is not None,
                activation_type=_activation_type(q, k, v, out),
            )
        )
        if given.key_indices is not None:
            self.problem = replace(self.problem, mask=self._chosen_keys(columns), mask_rows=None)
        self.outputs = {"out": self._tokens(out)}
        if given.lse is not None:
            self.outputs["lse"] = self._tokens(self._lse(q))

    def array(self, name: str) -> Array:
        convert = as_resident if name.removeprefix("d") in ("q", "k", "v", "out") else as_array
        return convert(name, getattr(self.given, name))

    def by_token(self, name: str) -> Array:
        return self._tokens(self.rows_first(name))

    def rows_first(self, name: str) -> Array:
        """A view in which heads and channels are the last two axes."""
        layout = "thd" if self.packed and name.removeprefix("d") in ("q", "out") else self.given.layout
        require(
            not isinstance(getattr(self.given, name), tuple), f"{name} is a tuple; give each tensor alone"
        )
        x = self.array(name)
        why = f"layout={layout!r}" if layout == self.given.layout else "query_starts"
        require(
            x.ndim == len(layout),
            f"{name} has the shape {list(x.shape)}, and with {why} must be {AXES[layout]}",
        )
        return x.swapaxes(1, 2) if layout == "bhsd" else x

    def _check_shapes(self, q: Array, k: Array, v: Array, out: Array) -> None:
        def fits(holds: object, name: str, rule: str) -> None:
            if not holds:
                shapes = ", ".join(
                    f"{each} is {list(self.array(each).shape)}" for each in ("q", "k", "v", "out")
                )
                layout = self.given.layout
                raise ValueError(f"{name} {rule}: {shapes}, and layout={layout!r} means {AXES[layout]}")

        fits(q.shape[-1] and q.shape[-2], "q", "must have heads and channels")
        fits(k.shape[-1] == q.shape[-1], "k", "must have the channels of q")
        fits(
            k.shape[-2] and q.shape[-2] % k.shape[-2] == 0,
            "k",
            "must have a number of heads that divides q's",
        )
        fits(v.shape[:-1] == k.shape[:-1] and v.shape[-1], "v", "must have the shape of k, channels aside")
        fits(out.shape == (*q.shape[:-1], v.shape[-1]), "out", "must have the shape of q, with v's channels")

    def _query_lengths(self, q: Array) -> Array:
        if self.packed:
            require(self.given.query_lengths is None, "give query_starts or query_lengths, not both")
            return np.diff(self._starts("query_starts", len(q)))
        return self._lengths("query_lengths", len(q), q.shape[1])

    def _keys(self, k: Array) -> tuple[Array, Array]:
        """The key lengths and the block table."""
        given, batch = self.given, len(self.counts)
        require(
            (given.key_starts is not None) == (given.layout == "thd"),
            "key_starts and layout='thd' go together",
        )
        if given.key_starts is not None:  # each key is a block of one row
            require(given.block_table is None, "block_table needs k and v in blocks, not layout='thd'")
            require(given.key_lengths is None, "give key_starts or key_lengths, not both")
            starts = self._starts("key_starts", len(k))
            require(len(starts) == batch + 1, f"key_starts must have {batch + 1} elements, like query_starts")
            return np.diff(starts), starts[:-1, None] + np.arange(np.diff(starts).max(initial=0))
        if given.block_table is None:
            require(len(k) == batch, f"k has a batch of {len(k)} and q of {batch}; a pool needs block_table")
            return self._lengths("key_lengths", batch, k.shape[1]), np.arange(batch)[:, None]
        table = self._integers("block_table")
        require(table.ndim == 2 and len(table) == batch, f"block_table must be [{batch}, columns]")
        require(given.key_lengths is not None, "block_table needs key_lengths")
        return self._lengths("key_lengths", batch, table.shape[1] * k.shape[1]), table

    def _offsets(self, lengths: Array) -> Array | None:
        given = self.given
        if given.query_offsets is None:
            stated = given.key_lengths is not None or given.key_starts is not None
            require(
                stated or not given.causal or (self.counts <= lengths).all(),
                f"q has {self.rows} tokens and k fewer, so the queries cannot be the last keys. "
                f"layout={given.layout!r} means {AXES[given.layout]}; if that is right, give query_offsets",
            )
            return None
        offsets = self._integers("query_offsets")
        require(offsets.shape in ((), lengths.shape), f"query_offsets must be one number, or {len(lengths)}")
        return np.broadcast_to(offsets, lengths.shape)

    def _pool(self, name: str, x: Array) -> Pool:
        cells, scale_name = x[:, None] if x.ndim == 3 else x, f"{name}_scale"
        types = ", ".join(each.name for each in CODE_TYPES)
        if getattr(self.given, scale_name) is None:
            require(x.dtype in FLOATS, f"{name} is {x.dtype}; codes ({types}) need {scale_name}")
            return Pool(cells)
        require(x.dtype in CODE_TYPES, f"{scale_name} is for codes ({types}), and {name} is {x.dtype}")
        scale, shape = self.array(scale_name).astype(np.float32), x.shape[-2:]
        require(np.isfinite(scale).any(), f"{scale_name} holds no finite number")
        if scale.ndim == x.ndim and scale.size > 1:
            scale = scale.swapaxes(1, 2) if self.given.layout == "bhsd" else scale
            require(
                _broadcasts(scale.shape[:-1], x.shape[:-1]) and x.shape[-1] % scale.shape[-1] == 0,
                f"{scale_name} has the shape {list(self.array(scale_name).shape)}. Each axis must be 1 or "
                f"that of {name}, {list(self.array(name).shape)}, and the last any divisor of the channels",
            )
            return codes.dequantised(cells, scale[:, None] if x.ndim == 3 else scale)
        require(
            scale.size == 1 or (scale.ndim == 2 and _broadcasts(scale.shape, shape)),
            f"{scale_name} must be one number, broadcast to (KV heads, channels) = {list(shape)}, "
            f"or have the rank of {name}",
        )
        scale = np.broadcast_to(scale.reshape(scale.shape[-2:]), shape).copy()
        return Pool(cells, scale) if x.dtype in codes.CODE_RANGE else codes.dequantised(cells, scale)

    def _chosen_keys(self, columns: int) -> Array:
        """`key_indices` as a mask of (token, head or 1, key), within the user's own mask."""
        problem, indices = self.problem, self._integers("key_indices")
        shape, rank = list(indices.shape), 3 - self.packed
        if indices.ndim == rank:
            indices = indices[..., None, :]
        elif indices.ndim == 4 and self.given.layout == "bhsd":
            indices = indices.swapaxes(1, 2)
        rows = (len(problem.query),) if self.packed else self._real.shape
        require(
            indices.shape[:-2] == rows and indices.shape[-2] in (1, problem.kv_heads, self.heads),
            f"key_indices has the shape {shape}, and must be {[*rows, 'k']}, or like q with k in place of "
            "its channels and 1, the KV heads or all heads",
        )
        indices, lengths = self._tokens(indices), np.repeat(problem.key_lengths, self.counts)[:, None, None]
        if len(outside := np.argwhere((indices < -1) | (indices >= lengths))):
            index, length = indices[tuple(outside[0])], lengths.flat[outside[0, 0]]
            raise ValueError(
                f"key_indices holds {index}, outside the {length} keys of its sequence; -1 is for none"
            )
        mask = np.zeros((*indices.shape[:2], columns + 1), bool)
        np.put_along_axis(mask, indices, True, axis=2)
        mask = mask[..., :-1]
        require(mask.sum() == (indices >= 0).sum(), "key_indices names a key twice for one query")
        mask = mask if mask.shape[1] == 1 else mask.repeat(self.heads // mask.shape[1], 1)
        return mask if problem.mask is None else mask & problem.mask[problem.mask_rows][..., :columns]

    def _option(self, option: Option, columns: int, k: Array) -> dict[str, Any]:
        """The fields of the problem that it gives."""
        name = option.name
        if getattr(self.given, name) is None:
            return {}
        if option.kind == "table":
            return self._table(name, columns, k)
        if option.kind == "keys":
            return {name: self._count(name, option.least)}
        return {name: self._number(name) if option.kind == "number" else self._per_head(name)}

    def _table(self, name: str, columns: int, k: Array) -> dict[str, Any]:
        """A bias or a mask, as (row, head or 1, key), and each token's row. What is broadcast stays so."""
        x, batch = self.array(name), len(self.counts)
        require(
            (x.dtype == bool) == (name == "mask"), "mask must be boolean (True is visible), and bias must not"
        )
        dense = self.given.block_table is None and k.ndim == 4
        keys = k.shape[1] if dense else max(columns, x.shape[-1] if x.ndim else 1)
        shape = (batch, self.heads, self.rows, keys)
        require(
            _broadcasts(x.shape, shape),
            f"{name} has the shape {list(x.shape)}, "
            f"and must broadcast to (batch, heads, tokens, keys) = {list(shape)}",
        )
        x = x if name == "bias" and self.given.dbias is not None else unbroadcast(x)
        x = x[(None,) * (4 - x.ndim)].swapaxes(1, 2)
        x = x if name == "mask" or x.dtype in FLOATS else x.astype(np.float64)
        rows = np.arange(len(x) * x.shape[1]).reshape(x.shape[:2])
        table = np.broadcast_to(x.reshape(rows.size, *x.shape[2:]), (rows.size, x.shape[2], keys))
        return {name: table, f"{name}_rows": np.broadcast_to(rows, self._real.shape)[self._real]}

    def _lse(self, q: Array) -> Array:
        """Like q without its channels."""
        lse, shape = self.array("lse"), self.array("q").shape[:-1]
        require(
            lse.shape == shape,
            f"lse has the shape {list(lse.shape)}, not q's without channels, {list(shape)}",
        )
        require(lse.dtype in (np.float32, np.float64), f"lse must be float32 or float64, not {lse.dtype}")
        return lse.swapaxes(1, 2) if self.given.layout == "bhsd" and not self.packed else lse

    @property
    def _real(self) -> Array:
        return np.asarray(np.arange(self.rows) < self.counts[:, None])

    def _tokens(self, x: Array) -> Array:
        if self.packed:
            return x
        return x.reshape(len(x) * self.rows, *x.shape[2:]) if self._real.all() else x[self._real]

    def _integers(self, name: str) -> Array:
        x = self.array(name)
        require(x.dtype.kind in "iu", f"{name} must hold whole numbers, not {x.dtype}")
        return x.astype(np.int64)

    def _starts(self, name: str, tokens: int) -> Array:
        starts = self._integers(name)
        rises = starts.ndim == 1 and len(starts) > 1 and starts[0] == 0 and (np.diff(starts) >= 0).all()
        require(rises and starts[-1] == tokens, f"{name} must rise from 0 to the {tokens} tokens")
        return starts

    def _lengths(self, name: str, batch: int, most: int) -> Array:
        if getattr(self.given, name) is None:
            return np.full(batch, most)
        lengths = self._integers(name)
        fits = lengths.shape in ((), (batch,)) and ((lengths >= 0) & (lengths <= most)).all()
        require(fits, f"{name} must be one number, or one for each of {batch} sequences, from 0 to {most}")
        return np.broadcast_to(lengths, batch)

    def _per_head(self, name: str) -> Array:
        x = self.array(name).astype(np.float64)
        require((x < np.inf).all(), f"{name} holds NaN or infinity")
        return x

    def _number(self, name: str) -> float:
        x = self.array(name)
        require(x.size == 1 and math.isfinite(x.item()), f"{name} must be one finite number")
        return float(x.item())

    def _count(self, name: str, least: int) -> int:
        x = self._integers(name)
        require(
            x.size == 1 and x.item() >= least,
            f"{name} must be a number of keys from {least}, or None for all",
        )
        return int(x.item())


def on_host(problem: Problem) -> Problem:
    """For the NumPy engine, which cannot read a `Resident`."""
    assert problem.value_pool
    keys, values = (replace(x, cells=np.asarray(x.cells)) for x in (problem.key_pool, problem.value_pool))
    dout = None if problem.dout is None else np.asarray(problem.dout)
    return replace(problem, query=np.asarray(problem.query), dout=dout, key_pool=keys, value_pool=values)


def _activation_type(q: Array, k: Array, v: Array, out: Array) -> np.dtype[Any]:
    """The coarsest type among the inputs. A coarser output would buy a kernel a wider bound."""
    for name, x in ("q", q), ("out", out):
        require(x.dtype in FLOATS, f"{name} must be float16, bfloat16, float32 or float64, not {x.dtype}")
    coarsest = max((x.dtype for x in (q, k, v) if x.dtype in FLOATS), key=_epsilon)
    fits = out.dtype == coarsest or out.itemsize > coarsest.itemsize or out.dtype == q.dtype
    require(fits, f"out is {out.dtype}, and must be of the inputs' type {coarsest}, or wider")
    return coarsest


def _epsilon(dtype: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(
        a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False)
    )


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(rule)
