"""From a problem to the arguments of a `@kernel` function."""

from typing import Any

import numpy as np

from gqa_references import Pool, Problem, codes
from gqa_references.problem import UNLIMITED, Array

from ...kernel import ARGUMENTS

# In value rows that no query may see: finite, so a right kernel is unmoved, and large, so a wrong one shows.
POISON = 1000.0


def undeclared(problem: Problem, declared: frozenset[str]) -> str | None:
    """What the kernel lacks for this problem. These change the softmax, so the harness cannot supply them."""
    used = {
        problem.query.dtype.name: True,
        "bidirectional": not problem.causal,
        "window": problem.window,
        "softcap": problem.softcap,
        "bias": problem.bias is not None,
        "sink": problem.sink is not None,
        "latent": problem.value_pool is None,
        "mask": problem.mask is not None,
        "alibi": problem.alibi is not None,
        "window_right": problem.window_right is not None and not problem.causal,
        "query_offsets": problem.reach != (UNLIMITED, UNLIMITED)
        and (problem.first_positions != problem.key_lengths - problem.query_lengths).any(),
        "value_size": problem.value_pool and problem.value_size != problem.query.shape[2],
    }
    if not {"paged", "unmapped_blocks"} <= declared:
        used["paged and unmapped_blocks"] = _sees_unmapped_keys(problem)
    return next((feature for feature, on in used.items() if on and feature not in declared), None)


def _sees_unmapped_keys(problem: Problem) -> bool:
    for sequence in np.flatnonzero(problem.query_lengths).tolist():
        span, rows = problem.key_span(sequence), problem.block_size
        if span and (problem.block_table[sequence, span[0] // rows : span[-1] // rows + 1] < 0).any():
            return True
    return False


def arguments(problem: Problem, query: Array, sequences: Array, declared: frozenset[str]) -> dict[str, Any]:
    """q, k, v and the keywords for one call on these sequences. `query` has had its norm and rotary."""
    paged, lengths = "paged" in declared, problem.key_lengths[sequences]
    q = _by_sequence(problem, query.astype(problem.query.dtype), sequences)
    k = _cache(problem, problem.key_pool, sequences, paged, 0)
    v = _cache(problem, problem.value_pool or problem.key_pool, sequences, paged, POISON)
    bias = None
    if problem.bias is not None:
        bias = _by_sequence(problem, problem.bias[..., : lengths.max()], sequences)
        bias = np.broadcast_to(bias, (*q.shape[:3], lengths.max()))
    offered = {
        "query_lengths": problem.query_lengths[sequences].astype(np.int32),
        "key_lengths": lengths.astype(np.int32),
        "block_table": problem.block_table[sequences].astype(np.int32),
        "causal": problem.causal,
        "window": problem.window,
        "softcap": problem.softcap,
        "bias": bias,
        "sink": None if problem.sink is None else problem.sink.astype(np.float32),
    }
    keywords = {name: offered[name] for feature in declared for name in ARGUMENTS[feature]}
    return {"q": q, "k": k, "v": v[..., : problem.value_size], "scale": problem.scale, **keywords}


def _cache(problem: Problem, pool: Pool, sequences: Array, paged: bool, fill: float) -> Array:
    """The whole pool, or the keys of each sequence side by side. Heads come before rows."""
    dtype, lengths = problem.query.dtype, problem.key_lengths[sequences]
    if paged:
        return _numbers(pool.cells, pool, dtype).swapaxes(1, 2)
    positions = np.arange(lengths.max())
    blocks = problem.block_table[sequences][:, positions // problem.block_size]
    gathered = _numbers(pool.cells[blocks, positions % problem.block_size], pool, dtype)
    gathered[(blocks < 0) | (positions >= lengths[:, None])] = fill
    return gathered.swapaxes(1, 2)


def _numbers(cells: Array, pool: Pool, dtype: np.dtype[Any]) -> Array:
    if pool.scale is None:
        return cells
    numbers: Array = codes.unpack(cells) * pool.scale
    return numbers.astype(dtype)


def _by_sequence(problem: Problem, tokens: Array, sequences: Array) -> Array:
    """From (token, head, column) to (sequence, head, row, column), padded on the right."""
    counts = problem.query_lengths[sequences]
    padded = np.zeros((len(sequences), tokens.shape[1], counts.max(), tokens.shape[2]), tokens.dtype)
    for entry, (start, count) in enumerate(zip(problem.query_starts[sequences], counts, strict=True)):
        padded[entry, :, :count] = tokens[start : start + count].swapaxes(0, 1)
    return padded
