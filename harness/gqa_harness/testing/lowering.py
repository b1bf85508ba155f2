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


Arguments = SimpleNamespace  # of `assert_attention_close`, as the user gave them


class Lowered:
    """The problem, and the user's outputs in its layout: (token, head, channel), without padding."""

    def __init__(self, given: Arguments) -> None:
        self.given = given
        _require(given.layout in AXES, f"layout must be one of {', '.join(AXES)}, not {given.layout!r}")
        _require(given.causal in (True, False), f"causal must be True or False, not {given.causal!r}")
        self.packed = given.query_starts is not None
        _require(self.packed or given.layout != "thd", "layout='thd' needs query_starts and key_starts")
        q, out = (self._rows_first(name, "thd" if self.packed else given.layout) for name in ("q", "out"))
        k, v = (self._rows_first(name, given.layout) for name in "kv")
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
        self.outputs = {"out": self._tokens(out)}
        if given.lse is not None:
            self.outputs["lse"] = self._tokens(self._lse(q))

    def _array(self, name: str) -> Array:
        convert = as_resident if name in ("q", "k", "v", "out") else as_array
        return convert(name, getattr(self.given, name))

    def _rows_first(self, name: str, layout: str) -> Array:
        """A view in which heads and channels are the last two axes."""
        _require(
            not isinstance(getattr(self.given, name), tuple), f"{name} is a tuple; give each tensor alone"
        )
        x = self._array(name)
        why = f"layout={layout!r}" if layout == self.given.layout else "query_starts"
        _require(
            x.ndim == len(layout),
            f"{name} has the shape {list(x.shape)}, and with {why} must be {AXES[layout]}",
        )
        return x.swapaxes(1, 2) if layout == "bhsd" else x

    def _check_shapes(self, q: Array, k: Array, v: Array, out: Array) -> None:
        def require(holds: object, name: str, rule: str) -> None:
            if not holds:
                shapes = ", ".join(
                    f"{each} is {list(self._array(each).shape)}" for each in ("q", "k", "v", "out")
                )
                layout = self.given.layout
                raise ValueError(f"{name} {rule}: {shapes}, and layout={layout!r} means {AXES[layout]}")

        require(q.shape[-1] and q.shape[-2], "q", "must have heads and channels")
        require(k.shape[-1] == q.shape[-1], "k", "must have the channels of q")
        require(
            k.shape[-2] and q.shape[-2] % k.shape[-2] == 0,
            "k",
            "must have a number of heads that divides q's",
        )
        require(v.shape[:-1] == k.shape[:-1] and v.shape[-1], "v", "must have the shape of k, channels aside")
        require(
            out.shape == (*q.shape[:-1], v.shape[-1]), "out", "must have the shape of q, with v's channels"
        )

    def _query_lengths(self, q: Array) -> Array:
        if self.packed:
            _require(self.given.query_lengths is None, "give query_starts or query_lengths, not both")
            return np.diff(self._starts("query_starts", len(q)))
        return self._lengths("query_lengths", len(q), q.shape[1])

    def _keys(self, k: Array) -> tuple[Array, Array]:
        """The key lengths and the block table."""
        given, batch = self.given, len(self.counts)
        _require(
            (given.key_starts is not None) == (given.layout == "thd"),
            "key_starts and layout='thd' go together",
        )
        if given.key_starts is not None:  # each key is a block of one row
            _require(given.block_table is None, "block_table needs k and v in blocks, not layout='thd'")
            _require(given.key_lengths is None, "give key_starts or key_lengths, not both")
            starts = self._starts("key_starts", len(k))
            _require(
                len(starts) == batch + 1, f"key_starts must have {batch + 1} elements, like query_starts"
            )
            return np.diff(starts), starts[:-1, None] + np.arange(np.diff(starts).max(initial=0))
        if given.block_table is None:
            _require(len(k) == batch, f"k has a batch of {len(k)} and q of {batch}; a pool needs block_table")
            return self._lengths("key_lengths", batch, k.shape[1]), np.arange(batch)[:, None]
        table = self._integers("block_table")
        _require(table.ndim == 2 and len(table) == batch, f"block_table must be [{batch}, columns]")
        _require(given.key_lengths is not None, "block_table needs key_lengths")
        return self._lengths("key_lengths", batch, table.shape[1] * k.shape[1]), table

    def _offsets(self, lengths: Array) -> Array | None:
        given = self.given
        if given.query_offsets is None:
            stated = given.key_lengths is not None or given.key_starts is not None
            _require(
                stated or not given.causal or (self.counts <= lengths).all(),
                f"q has {self.rows} tokens and k fewer, so the queries cannot be the last keys. "
                f"layout={given.layout!r} means {AXES[given.layout]}; if that is right, give query_offsets",
            )
            return None
        offsets = self._integers("query_offsets")
        _require(offsets.shape in ((), lengths.shape), f"query_offsets must be one number, or {len(lengths)}")
        return np.broadcast_to(offsets, lengths.shape)

    def _pool(self, name: str, x: Array) -> Pool:
        cells, scale_name = x[:, None] if x.ndim == 3 else x, f"{name}_scale"
        if getattr(self.given, scale_name) is None:
            _require(
                x.dtype in FLOATS, f"{name} is {x.dtype}; int8 and float8_e4m3fn codes need {scale_name}"
            )
            return Pool(cells)
        _require(
            x.dtype in (np.int8, codes.FLOAT8),
            f"{scale_name} is for int8 or float8_e4m3fn, and {name} is {x.dtype}",
        )
        scale, shape = self._array(scale_name).astype(np.float32), x.shape[-2:]
        fits = scale.size == 1 or (scale.ndim == 2 and _broadcasts(scale.shape, shape))
        _require(
            fits, f"{scale_name} must be one number, or broadcast to (KV heads, channels) = {list(shape)}"
        )
        return Pool(cells, np.broadcast_to(scale.reshape(scale.shape[-2:]), shape).copy())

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
        x, batch = self._array(name), len(self.counts)
        _require(
            (x.dtype == bool) == (name == "mask"), "mask must be boolean (True is visible), and bias must not"
        )
        dense = self.given.block_table is None and k.ndim == 4
        keys = k.shape[1] if dense else max(columns, x.shape[-1] if x.ndim else 1)
        shape = (batch, self.heads, self.rows, keys)
        _require(
            _broadcasts(x.shape, shape),
            f"{name} has the shape {list(x.shape)}, "
            f"and must broadcast to (batch, heads, tokens, keys) = {list(shape)}",
        )
        x = unbroadcast(x)[(None,) * (4 - x.ndim)].swapaxes(1, 2)
        x = x if name == "mask" or x.dtype in FLOATS else x.astype(np.float64)
        rows = np.arange(len(x) * x.shape[1]).reshape(x.shape[:2])
        table = np.broadcast_to(x.reshape(rows.size, *x.shape[2:]), (rows.size, x.shape[2], keys))
        return {name: table, f"{name}_rows": np.broadcast_to(rows, self._real.shape)[self._real]}

    def _lse(self, q: Array) -> Array:
        """Like q without its channels."""
        lse, shape = self._array("lse"), self._array("q").shape[:-1]
        _require(
            lse.shape == shape,
            f"lse has the shape {list(lse.shape)}, not q's without channels, {list(shape)}",
        )
        _require(lse.dtype in (np.float32, np.float64), f"lse must be float32 or float64, not {lse.dtype}")
        return lse.swapaxes(1, 2) if self.given.layout == "bhsd" and not self.packed else lse

    @property
    def _real(self) -> Array:
        return np.asarray(np.arange(self.rows) < self.counts[:, None])

    def _tokens(self, x: Array) -> Array:
        if self.packed:
            return x
        return x.reshape(len(x) * self.rows, *x.shape[2:]) if self._real.all() else x[self._real]

    def _integers(self, name: str) -> Array:
        x = self._array(name)
        _require(x.dtype.kind in "iu", f"{name} must hold whole numbers, not {x.dtype}")
        return x.astype(np.int64)

    def _starts(self, name: str, tokens: int) -> Array:
        starts = self._integers(name)
        rises = starts.ndim == 1 and len(starts) > 1 and starts[0] == 0 and (np.diff(starts) >= 0).all()
        _require(rises and starts[-1] == tokens, f"{name} must rise from 0 to the {tokens} tokens")
        return starts

    def _lengths(self, name: str, batch: int, most: int) -> Array:
        if getattr(self.given, name) is None:
            return np.full(batch, most)
        lengths = self._integers(name)
        fits = lengths.shape in ((), (batch,)) and ((lengths >= 0) & (lengths <= most)).all()
        _require(fits, f"{name} must be one number, or one for each of {batch} sequences, from 0 to {most}")
        return np.broadcast_to(lengths, batch)

    def _per_head(self, name: str) -> Array:
        x = self._array(name).astype(np.float64)
        _require((x < np.inf).all(), f"{name} holds NaN or infinity")
        return x

    def _number(self, name: str) -> float:
        x = self._array(name)
        _require(x.size == 1 and math.isfinite(x.item()), f"{name} must be one finite number")
        return float(x.item())

    def _count(self, name: str, least: int) -> int:
        x = self._integers(name)
        _require(
            x.size == 1 and x.item() >= least,
            f"{name} must be a number of keys from {least}, or None for all",
        )
        return int(x.item())


def on_host(problem: Problem) -> Problem:
    """For the NumPy engine, which cannot read a `Resident`."""
    assert problem.value_pool
    keys, values = (replace(x, cells=np.asarray(x.cells)) for x in (problem.key_pool, problem.value_pool))
    return replace(problem, query=np.asarray(problem.query), key_pool=keys, value_pool=values)


def _activation_type(q: Array, k: Array, v: Array, out: Array) -> np.dtype[Any]:
    """The coarsest type among the inputs. A coarser output would buy a kernel a wider bound."""
    for name, x in ("q", q), ("out", out):
        _require(x.dtype in FLOATS, f"{name} must be float16, bfloat16, float32 or float64, not {x.dtype}")
    coarsest = max((x.dtype for x in (q, k, v) if x.dtype in FLOATS), key=_epsilon)
    fits = out.dtype == coarsest or out.itemsize > coarsest.itemsize or out.dtype == q.dtype
    _require(fits, f"out is {out.dtype}, and must be of the inputs' type {coarsest}, or wider")
    return coarsest


def _epsilon(dtype: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(
        a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False)
    )


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(rule)
