"""Reading a call, and holding it to the rules of Attention, RotaryEmbedding and TensorScatter.

Tensors come out as (batch, token, head, channel), whatever their layout in the model.
"""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

from gqa_references import Rotary
from gqa_references.problem import Array
from gqa_references.rules import both, real, require, shaped
from gqa_references.solving import FLOATS

from ..base import Call
from .names import PRESENT, WINDOW, rows_first

SOFTMAX_TYPES: dict[int, np.dtype[Any]] = {
    TensorProto.FLOAT: np.dtype(np.float32),
    TensorProto.FLOAT16: np.dtype(np.float16),
    TensorProto.DOUBLE: np.dtype(np.float64),
    TensorProto.BFLOAT16: np.dtype(ml_dtypes.bfloat16),
}


def version_of(call: Call) -> int:
    assert call.opset is not None
    return call.opset


def qkv(call: Call) -> tuple[Array, Array, Array]:
    inputs, attributes = call.inputs, call.attributes
    for name in "QKV":
        require(name in inputs, f"{name} is missing")
    rank = inputs["Q"].ndim
    require(rank in (3, 4), "Q must have 3 or 4 dimensions")
    heads, kv_heads = attributes.get("q_num_heads"), attributes.get("kv_num_heads")
    if rank == 3:
        require(min(heads or 0, kv_heads or 0) > 0, "rank 3 needs a positive q_num_heads and kv_num_heads")
    elif version_of(call) >= 25:
        require(heads is None and kv_heads is None, "from opset 25, rank 4 takes no head counts")
    query, key, value = (
        _split(shaped(inputs, name, *[None] * rank), count, name)
        for name, count in zip("QKV", (heads, kv_heads, kv_heads), strict=True)
    )
    require(query.dtype in FLOATS and value.dtype in FLOATS, "Q, K and V must be floating-point tensors")
    require(key.dtype == query.dtype, "K must have Q's type")
    require(query.size and key.shape[2] and value.shape[3], "only the keys' length can be 0")
    require(len(key) == len(query), "K must have Q's batch size")
    require(key.shape[3] == query.shape[3], "K must have Q's head size")
    require(value.shape[:3] == key.shape[:3], "V must have K's batch size, heads and length")
    require(query.shape[2] % key.shape[2] == 0, "the query heads must be a multiple of the KV heads")
    return query, key, value


def _split(x: Array, heads: int | None, name: str) -> Array:
    if x.ndim == 4:
        require(heads in (None, x.shape[1]), f"{name} does not have the {heads} heads that the node states")
        return x.swapaxes(1, 2)
    assert heads
    require(x.shape[2] % heads == 0, f"the last dimension of {name} does not hold {heads} whole heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


@dataclass(frozen=True)
class Keys:
    """The keys and values that the node attends to: what is cached, and where the new ones go."""

    old_key: Array  # with room for the new rows
    old_value: Array
    new_rows: Array | None  # (batch, new tokens); None if K and V are simply read
    lengths: Array  # (batch,)
    offsets: Array  # (batch,) the position of the first query

    @property
    def total(self) -> int:
        return int(self.old_key.shape[1])


def keys_of(call: Call, queries: int, key: Array, value: Array) -> Keys:
    """The three forms of cache, each with its own position of the queries."""
    inputs, (batch, new) = call.inputs, key.shape[:2]
    has_past, present = both(inputs, "past_key", "past_value"), call.outputs.intersection(PRESENT)
    require(len(present) != 1, "present_key and present_value come together or not at all")
    past, first_new = 0, None
    if both(inputs, "key_cache", "value_cache"):
        require(not (has_past or present), "a cache that is written outside the node has no past or present")
        old_key, old_value = _buffer(call, "key_cache", key), _buffer(call, "value_cache", value)
        require(old_key.shape[1] == old_value.shape[1], "key_cache and value_cache must have the same length")
        first_new = _write_indices(call, batch, new, old_key.shape[1])
    elif has_past or present or rotates_key(call):
        old_key, old_value = _with_room(call, "past_key", key), _with_room(call, "past_value", value)
        require(old_key.shape[1] == old_value.shape[1], "past_key and past_value must have the same length")
        past = old_key.shape[1] - new
        first_new = np.full(batch, past)
    else:
        old_key, old_value = key, value
    total = old_key.shape[1]
    require(total, "there must be a key")
    new_rows = None if first_new is None else (first_new[:, None] + np.arange(new)) % total
    if "nonpad_kv_seqlen" not in inputs:
        return Keys(old_key, old_value, new_rows, np.full(batch, total), np.full(batch, past))
    require(version_of(call) >= 24, "nonpad_kv_seqlen needs opset 24")
    require(not (has_past or present), "nonpad_kv_seqlen does not go with a past or a present")
    lengths = _indices(call, "nonpad_kv_seqlen", batch)
    require(((lengths >= 0) & (lengths <= total)).all(), f"nonpad_kv_seqlen must lie between 0 and {total}")
    return Keys(old_key, old_value, new_rows, lengths, lengths - queries)


def rotates_key(call: Call) -> bool:
    """A K that is a whole cache holds keys that were rotated when they were written."""
    whole_cache = "nonpad_kv_seqlen" in call.inputs and "key_cache" not in call.inputs
    return "cos_cache" in call.inputs and not whole_cache


def _indices(call: Call, name: str, *shape: int) -> Array:
    require(call.inputs[name].dtype == np.int64, f"{name} must be int64")
    return shaped(call.inputs, name, *shape)


def _with_room(call: Call, name: str, new: Array) -> Array:
    batch, rows, heads, size = new.shape
    past = new[:, :0].swapaxes(1, 2)
    if name in call.inputs:
        past = shaped(call.inputs, name, batch, heads, None, size)
        require(past.dtype == new.dtype, f"{name} must have the type of the new tokens")
    return np.concatenate([past, np.zeros((batch, heads, rows, size), new.dtype)], axis=2).swapaxes(1, 2)


def _buffer(call: Call, name: str, new: Array) -> Array:
    """A copy of the cache that TensorScatter gets."""
    require(version_of(call) >= 24, "TensorScatter needs opset 24")
    batch, _, heads, size = new.shape
    rank, axis = call.inputs["Q"].ndim, call.attributes.get("axis", -2)
    require(axis not in (0, -rank), "TensorScatter's axis cannot be that of the batch")
    require(axis in (-2, rank - 2) or rows_first(rank, axis), "TensorScatter's axis must be that of the rows")
    require(call.inputs[name].dtype == new.dtype, f"{name} must have the type of the new tokens")
    if rank == 3:
        cache = shaped(call.inputs, name, batch, None, heads * size)
        return cache.reshape(*cache.shape[:2], heads, size).copy()
    if rows_first(rank, axis):
        return shaped(call.inputs, name, batch, None, heads, size).copy()
    return shaped(call.inputs, name, batch, heads, None, size).copy().swapaxes(1, 2)


def _write_indices(call: Call, batch: int, new: int, capacity: int) -> Array:
    mode = call.attributes.get("mode", "linear")
    require(mode in ("linear", "circular"), "TensorScatter's mode must be linear or circular")
    require(new <= capacity, "the update must not be longer than the cache")
    first = np.zeros(batch, np.int64)
    if "write_indices" in call.inputs:
        first = _indices(call, "write_indices", batch)
    require((first >= 0).all(), "write_indices must not be negative")
    require(mode == "circular" or (first <= capacity - new).all(), "a linear update must fit in the cache")
    return first


def rotary_of(call: Call, query: Array, key: Array) -> Rotary | None:
    if not both(call.inputs, "cos_cache", "sin_cache"):
        return None
    inputs, attributes, (batch, rows, heads, size) = call.inputs, call.attributes, query.shape
    require(query.dtype != np.float64, "RotaryEmbedding has no float64")
    require(inputs["cos_cache"].dtype == inputs["sin_cache"].dtype == query.dtype, "the tables need Q's type")
    require(
        inputs["Q"].ndim == 4 or attributes.get("num_heads") == heads, "rank 3 needs num_heads for rotary"
    )
    require(key.shape[1] == rows or not rotates_key(call), "Q and K must have the same length to be rotated")
    rotated = attributes.get("rotary_embedding_dim") or size
    require(size % 2 == 0, "RotaryEmbedding needs an even head size")
    require(
        rotated % 2 == 0 and 0 < rotated <= size, "rotary_embedding_dim must be even, and fit in the head"
    )
    if "position_ids" in inputs:
        cos = shaped(inputs, "cos_cache", None, rotated // 2)
        positions = _indices(call, "position_ids", batch, rows).ravel()
        require(((positions >= 0) & (positions < len(cos))).all(), "a position lies outside the tables")
    else:  # the tables have a row for each token
        cos, positions = shaped(inputs, "cos_cache", batch, rows, rotated // 2), np.arange(batch * rows)
    sin = shaped(inputs, "sin_cache", *cos.shape)
    interleaved = bool(attributes.get("interleaved"))
    return Rotary(cos.reshape(-1, rotated // 2), sin.reshape(-1, rotated // 2), positions, interleaved)


def mask_of(call: Call, query: Array, keys: Keys) -> Array | None:
    """As (token of any entry, head or 1, key): boolean, or to be added in Q's type."""
    if (mask := call.inputs.get("attn_mask")) is None:
        return None
    batch, rows, heads, _ = query.shape
    if mask.dtype != bool:
        mask = mask.astype(query.dtype, copy=False)
    if version_of(call) >= 24 and mask.ndim and mask.shape[-1] < keys.total:
        needed = keys.lengths.max() if "nonpad_kv_seqlen" in call.inputs else 0
        require(mask.shape[-1] >= needed, "a short attn_mask must reach the largest nonpad_kv_seqlen")
        hidden = False if mask.dtype == bool else -np.inf
        padding = np.full((*mask.shape[:-1], keys.total - mask.shape[-1]), hidden, mask.dtype)
        mask = np.concatenate([mask, padding], axis=-1)
    full, own = (batch, heads, rows, keys.total), (*[1] * (4 - mask.ndim), *mask.shape)
    fits = mask.ndim <= 4 and all(size in (1, whole) for size, whole in zip(own, full, strict=True))
    require(fits, f"attn_mask {list(mask.shape)} does not broadcast to {list(full)} at opset {call.opset}")
    by_token = np.broadcast_to(mask, (batch, own[1], rows, keys.total)).swapaxes(1, 2)
    return np.ascontiguousarray(by_token).reshape(batch * rows, own[1], keys.total)


def window_of(call: Call) -> tuple[int | None, int | None]:
    """How many keys a query sees before its own position and after it. None lifts a side."""
    for name in WINDOW:
        require(name not in call.attributes or version_of(call) >= 25, f"{name} needs opset 25")
        require(call.attributes.get(name, -1) >= -1, f"{name} must be -1 or more")
    left, right = (call.attributes.get(name, -1) for name in WINDOW)
    return None if left < 0 else left, None if right < 0 else right


def is_causal(call: Call) -> bool:
    require(call.attributes.get("is_causal", 0) in (0, 1), "is_causal must be 0 or 1")
    return bool(call.attributes.get("is_causal"))


def scale_of(call: Call, head_size: int) -> float:
    """Unlike the contrib operators, this one takes a scale of 0 at its word."""
    scale = real(call.attributes, "scale") if "scale" in call.attributes else 1 / math.sqrt(head_size)
    require(math.isfinite(scale), "scale must be finite")
    return scale


def softcap_of(call: Call) -> float | None:
    softcap = real(call.attributes, "softcap")
    require(0 <= softcap < math.inf, "softcap must be 0, or positive and finite")
    return softcap or None


def score_mode(call: Call) -> int:
    mode: int = call.attributes.get("qk_matmul_output_mode", 0)
    require(mode in range(4), "qk_matmul_output_mode must be 0, 1, 2 or 3")
    return mode


def softmax_type(call: Call) -> np.dtype[Any]:
    if (code := call.attributes.get("softmax_precision")) is None:
        return call.dtype
    require(code in SOFTMAX_TYPES, "softmax_precision must be 1, 10, 11 or 16")
    return SOFTMAX_TYPES[code]
