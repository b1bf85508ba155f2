"""The structs of arguments.cuh and pack.cu, field for field."""

from ctypes import Structure, c_double, c_int, c_int64, c_uint64, c_void_p
from typing import Any

# In the order of the enums Type and ScoreKind. The types have NumPy's names, and uint8 holds int4.
TYPES = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "int8", "uint8")
SCORE_KINDS = (None, "logits", "weights")


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class TensorView(Structure):
    _fields_ = (("data", c_void_p), ("type", c_int), ("strides", c_int64 * 3))


class PoolView(Structure):
    _fields_ = (("cells", TensorView), ("scale", c_void_p), ("width", c_int))


class NormView(Structure):
    _fields_ = (("weight", c_void_p), ("epsilon", c_double))


class BoundedView(Structure):
    _fields_ = _each(c_void_p, "expected bound")


class PackArguments(Structure):
    _fields_ = (
        *_each(TensorView, "query key value bias mask cos sin"),
        *_each(PoolView, "key_pool value_pool"),
        *_each(NormView, "query_norm key_norm"),
        *_each(c_void_p, "sink alibi query_starts key_lengths first_positions block_table slots"),
        *_each(c_int64, "tokens new_keys sequences heads kv_heads block_size columns longest"),
        ("block_size_inverse", c_uint64),
        *_each(c_int, "size value_size reach_before reach_after score_kind"),
        *_each(c_int, "rotary_pairs rotary_offset interleaved"),
        *_each(c_double, "scale softcap rounding tiny qk_rounding drift float32_rounding flips"),
        *_each(c_void_p, "tile_starts key_starts"),
        *_each(c_int, "tiles tile_rows splits warps warp_bytes bounded"),
        *_each(BoundedView, "output lse scores new_key new_value partial"),
        *_each(c_void_p, "summaries key_norms squares token_in_slot uncertainties"),
    )


class PackLimits(Structure):
    _fields_ = (
        *_each(c_int64, "argument_bytes summary_bytes"),
        ("shared_bytes", c_int64 * 2),
        *_each(c_int64, "chunk max_rows max_warps max_size"),
    )
