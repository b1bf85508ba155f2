"""Solving a problem that a user has put together: its checks, and an engine's run on copies of the pools."""

import math
from dataclasses import replace

import ml_dtypes
import numpy as np

from . import arithmetic, codes, engines
from .problem import GRADIENTS, Array, Engine, Pool, Problem, Solution

FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)))


def solve(problem: Problem, *, engine: str | Engine = "numpy") -> Solution:
    """The true values of a problem, with their bounds. `engine` is "numpy", "torch" or "cuda".

    The problem's arrays are left as they are. One that does not fit is a ValueError that names its field.
    """
    problem = checked(problem)
    if problem.new_key is not None:
        values = problem.value_pool
        problem = replace(problem, key_pool=_copy(problem.key_pool), value_pool=values and _copy(values))
    solution = engines.resolve(engine).run(problem)
    return replace(solution, key_pool=problem.key_pool, value_pool=problem.value_pool)


def _copy(pool: Pool) -> Pool:
    return replace(pool, cells=pool.cells.copy())


def checked(problem: Problem) -> Problem:
    """The problem with its short vectors in the types that engines count on. Lists will do for those."""
    indices = (
        "query_starts",
        "key_lengths",
        "block_table",
        "query_offsets",
        "slots",
        "mask_rows",
        "bias_rows",
    )
    vectors = {name: _integers(name, x) for name in indices if (x := getattr(problem, name)) is not None}
    for name in ("alibi", "sink"):
        if (x := getattr(problem, name)) is not None:
            vectors[name] = np.asarray(x, np.float64)
    problem = replace(problem, arithmetic=arithmetic.named(problem.arithmetic), **vectors)  # type: ignore[arg-type]
    _check_tensors(problem)
    _check_sequences(problem)
    _check_softmax(problem)
    _check_new_tokens(problem)
    _check_gradients(problem)
    return problem


def _integers(name: str, values: Array) -> Array:
    array = np.asarray(values)
    _require(array.dtype.kind in "iu" or not array.size, f"{name} must hold integers, not {array.dtype}")
    _require((np.abs(array) < 2**30).all() or name == "slots", f"{name} must lie within ±2^30")
    return array.astype(np.int64)


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(rule)


def _shape(name: str, array: Array | None, *sizes: int | None) -> None:
    """None stands for any size."""
    if array is not None and (
        array.ndim != len(sizes)
        or any(size not in (None, own) for size, own in zip(sizes, array.shape, strict=True))
    ):
        wanted = ", ".join("any" if size is None else str(size) for size in sizes)
        raise ValueError(f"{name} has the shape {list(array.shape)}, not [{wanted}]")


def _check_tensors(problem: Problem) -> None:
    _shape("query", problem.query, None, None, None)
    _, heads, size = problem.query.shape
    for name in ("query", "new_key", "new_value", "bias", "dout"):
        tensor = getattr(problem, name)
        _require(tensor is None or tensor.dtype in FLOATS, f"{name} must be float16, bfloat16, 32 or 64")
    _require(
        problem.activation_type is None or problem.activation_type in FLOATS,
        "activation_type must be float16, bfloat16, 32 or 64",
    )
    _shape("key_pool", problem.key_pool.cells, None, None, None, None)
    _require(heads and size and problem.block_size, "heads, channels and the rows of a block must not be 0")
    _require(problem.kv_heads and heads % problem.kv_heads == 0, "key_pool's heads must divide the query's")
    _require(problem.key_pool.channels == size, f"key_pool must have the query's {size} channels")
    for name, pool in ("key_pool", problem.key_pool), ("value_pool", problem.value_pool):
        if pool:
            _shape(name, pool.cells, *problem.key_pool.cells.shape[:3], None)
            _shape(f"{name}.scale", pool.scale, problem.kv_heads, pool.channels)
            types = FLOATS if pool.scale is None else codes.CODE_RANGE
            _require(pool.cells.dtype in types, f"{name} holds floats, or int8, int4 or float8 with a scale")
            _require(pool.scale is None or pool.scale.dtype == np.float32, f"{name}.scale must be float32")
    if problem.value_pool:
        _require(
            problem.value_size and not problem.latent_size, "value_pool needs channels, and no latent_size"
        )
    else:
        _require(0 < problem.latent_size <= size, f"without a value_pool, latent_size must be 1 to {size}")


def _check_sequences(problem: Problem) -> None:
    starts, lengths, table = problem.query_starts, problem.key_lengths, problem.block_table
    _shape("key_lengths", lengths, None)
    _shape("query_starts", starts, len(lengths) + 1)
    _shape("query_offsets", problem.query_offsets, len(lengths))
    _shape("block_table", table, len(lengths), None)
    rises = starts[0] == 0 and starts[-1] == len(problem.query) and (np.diff(starts) >= 0).all()
    _require(rises, f"query_starts must rise from 0 to the query's {len(problem.query)} tokens")
    room = table.shape[1] * problem.block_size
    _require(((lengths >= 0) & (lengths <= room)).all(), f"key_lengths must lie between 0 and {room}")
    in_use = table[np.arange(table.shape[1]) * problem.block_size < lengths[:, None]]
    blocks = len(problem.key_pool.cells)
    _require(((in_use >= -1) & (in_use < blocks)).all(), f"block_table must hold ids from -1 to {blocks - 1}")


def _check_softmax(problem: Problem) -> None:
    tokens, heads, _ = problem.query.shape
    _require(math.isfinite(problem.scale), "scale must be finite")
    _require(problem.window is None or problem.window > 0, "window counts the query's own key: 1 or more")
    _require(problem.window_right is None or problem.window_right >= 0, "window_right must not be negative")
    _require(problem.chunk is None or problem.chunk > 0, "chunk must be 1 or more")
    _require(not (problem.causal and problem.window_right), "window_right needs causal=False")
    _require(0 <= (problem.softcap or 0) < math.inf, "softcap must be positive and finite")
    _require(problem.scores in (None, "logits", "weights"), "scores must be 'logits', 'weights' or None")
    _require(problem.mask is None or problem.mask.dtype == bool, "mask must be boolean; a bias is added")
    _shape("alibi", problem.alibi, heads)
    _shape("sink", problem.sink, heads)
    longest = problem.key_lengths.max(initial=0)
    for name, table in ("mask", problem.mask), ("bias", problem.bias):
        if table is not None:
            rows = getattr(problem, f"{name}_rows")
            _shape(name, table, tokens if rows is None else None, None, None)
            _shape(f"{name}_rows", rows, tokens)
            _require(rows is None or ((rows >= 0) & (rows < len(table))).all(), f"{name}_rows must lie in it")
            fits = table.shape[1] in (1, heads) and table.shape[2] >= longest
            _require(fits, f"{name} needs 1 or {heads} heads, and at least {longest} columns")


def _check_new_tokens(problem: Problem) -> None:
    tokens, _, size = problem.query.shape
    for name, norm in ("query_norm", problem.query_norm), ("key_norm", problem.key_norm):
        _shape(f"{name}.weight", norm.weight if norm else None, size)
    new = 0 if problem.new_key is None else len(problem.new_key)
    if rotary := problem.rotary:
        _shape("rotary.cos", rotary.cos, None, None)
        _shape("rotary.sin", rotary.sin, *rotary.cos.shape)
        _shape("rotary.positions", rotary.positions, tokens)
        inside = (rotary.positions >= 0) & (rotary.positions < len(rotary.cos))
        _require(inside.all(), "rotary.positions must lie inside the tables")
        _require(0 <= rotary.offset <= size - 2 * rotary.cos.shape[1], "rotary must lie inside the head")
        _require(new in (0, tokens), "with rotary, new_key needs a row for each query token")
    _require((problem.new_key is None) == (problem.slots is None), "new_key and slots come together")
    has_values = problem.new_key is not None and problem.value_pool is not None
    _require((problem.new_value is not None) == has_values, "new_value comes with new_key and a value_pool")
    _shape("new_key", problem.new_key, None, problem.kv_heads, size)
    _shape("new_value", problem.new_value, new, problem.kv_heads, problem.value_size)
    _shape("slots", problem.slots, new)
    if problem.slots is not None:
        stored = problem.slots[problem.slots != -1]
        inside = (stored >= 0) & (stored < len(problem.key_pool.cells) * problem.block_size)
        _require(
            inside.all() and len(np.unique(stored)) == len(stored), "slots must differ, and lie in the pool"
        )


def _check_gradients(problem: Problem) -> None:
    if problem.dout is None:
        return
    _shape("dout", problem.dout, *problem.query.shape[:2], problem.value_size)
    _require(set(problem.gradients) <= set(GRADIENTS), f"gradients must be among {', '.join(GRADIENTS)}")
    for name in ("sink", "bias"):
        _require(
            f"d{name}" not in problem.gradients or getattr(problem, name) is not None, f"d{name} needs {name}"
        )
    floats = all(pool and pool.code_type is None for pool in (problem.key_pool, problem.value_pool))
    _require(floats, "dout needs keys and values that are not quantised, each in a pool of its own")
    _require(
        not (problem.rotary or problem.query_norm or problem.key_norm), "dout cannot go with rotary or a norm"
    )
