"""From one step of the references to the arguments of a kernel."""

from typing import Any

import numpy as np

from gqa_references import codes
from gqa_references.step import Array, Pool, Step

from ...kernel import ARGUMENTS
from ..base import Stopped

# In value rows that no query may see: finite, so a right kernel is unmoved, and large, so a wrong one shows.
POISON = 1000.0


def require_declared(step: Step, declared: frozenset[str]) -> None:
    """These change the softmax itself, so the harness cannot supply them from outside."""
    used = {
        step.query.dtype.name: True,
        "bidirectional": not step.causal,
        "window": step.window,
        "softcap": step.softcap,
        "bias": step.bias is not None,
        "sink": step.sink is not None,
        "latent": step.value_pool is None,
    }
    for feature, on in used.items():
        if on and feature not in declared:
            raise Stopped("unsupported", f"the kernel does not declare {feature}")
    if not {"paged", "unmapped_blocks"} <= declared and _sees_unmapped_keys(step):
        raise Stopped("unsupported", "the kernel does not declare paged and unmapped_blocks")


def _sees_unmapped_keys(step: Step) -> bool:
    rows = step.key_pool.cells.shape[1]
    for table, new, length in zip(step.block_table, np.diff(step.starts), step.lengths, strict=True):
        first = max(0, length - new - step.window + 1) if step.window else 0
        if new and (table[first // rows : (length - 1) // rows + 1] < 0).any():
            return True
    return False


def _numbers(cells: Array, pool: Pool, dtype: np.dtype[Any]) -> Array:
    if pool.scale is None:
        return cells
    numbers: Array = codes.unpack(cells) * pool.scale
    return numbers.astype(dtype)


def _cache(step: Step, pool: Pool, sequences: Array, paged: bool, fill: float) -> Array:
    """The whole pool, or the keys of each sequence side by side. Heads come before rows."""
    dtype, rows = step.query.dtype, pool.cells.shape[1]
    if paged:
        return _numbers(pool.cells, pool, dtype).swapaxes(1, 2)
    positions = np.arange(step.lengths[sequences].max())
    blocks = step.block_table[sequences][:, positions // rows]
    gathered = _numbers(pool.cells[blocks, positions % rows], pool, dtype)
    gathered[(blocks < 0) | (positions >= step.lengths[sequences, None])] = fill
    return gathered.swapaxes(1, 2)


def _by_sequence(step: Step, tokens: Array, sequences: Array) -> Array:
    """From (token, head, column) to (sequence, head, row, column), padded on the right."""
    new = np.diff(step.starts)[sequences]
    padded = np.zeros((len(sequences), tokens.shape[1], new.max(), tokens.shape[2]), tokens.dtype)
    for entry, (start, count) in enumerate(zip(step.starts[sequences], new, strict=True)):
        padded[entry, :, :count] = tokens[start : start + count].swapaxes(0, 1)
    return padded


def arguments(step: Step, query: Array, sequences: Array, declared: frozenset[str]) -> dict[str, Any]:
    """q, k, v and the keywords for one call on these sequences."""
    paged, lengths = "paged" in declared, step.lengths[sequences]
    q = _by_sequence(step, query.astype(step.query.dtype), sequences)
    k = _cache(step, step.key_pool, sequences, paged, 0)
    v = _cache(step, step.value_pool or step.key_pool, sequences, paged, POISON)[..., : step.value_size]
    bias = None
    if step.bias is not None:
        bias = _by_sequence(step, step.bias[..., : lengths.max()], sequences)
        bias = np.broadcast_to(bias, (*q.shape[:3], lengths.max()))
    offered = {
        "query_lengths": np.diff(step.starts)[sequences].astype(np.int32),
        "key_lengths": lengths.astype(np.int32),
        "block_table": step.block_table[sequences].astype(np.int32),
        "causal": step.causal,
        "window": int(step.window) or None,
        "softcap": step.softcap or None,
        "bias": bias,
        "sink": None if step.sink is None else step.sink.astype(np.float32),
    }
    keywords = {name: offered[name] for feature in declared for name in ARGUMENTS[feature]}
    return {"q": q, "k": k, "v": v, "scale": step.scale, **keywords}
