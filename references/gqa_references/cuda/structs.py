"""The structs of step.cuh and pack.cu, field for field."""

from ctypes import Structure, c_double, c_int, c_int64, c_uint64, c_void_p
from typing import Any

# NumPy's names, in the order of the enum Type. uint8 holds int4.
TYPES = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "int8", "uint8")


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Tensor(Structure):
    _fields_ = (("data", c_void_p), ("type", c_int), ("strides", c_int64 * 3))


class Pool(Structure):
    _fields_ = (("cells", Tensor), ("scale", c_void_p))


class Norm(Structure):
    _fields_ = (("weight", c_void_p), ("epsilon", c_double))


class Bounded(Structure):
    _fields_ = _each(c_void_p, "due bound")


class Step(Structure):
    _fields_ = (
        *_each(Tensor, "query key value bias cos sin"),
        *_each(Pool, "key_pool value_pool"),
        *_each(Norm, "query_norm key_norm"),
        *_each(c_void_p, "sink starts lengths block_table slots"),
        *_each(c_int64, "tokens new_keys sequences heads kv_heads block_rows columns longest"),
        ("block_rows_inverse", c_uint64),
        *_each(c_int, "size value_size causal window scores rotary_pairs rotary_offset interleaved"),
        *_each(c_double, "scale softcap relative tiny spread drift reciprocal flips"),
        *_each(c_void_p, "tile_starts key_starts"),
        *_each(c_int, "tiles tile_rows splits warps warp_bytes bounded"),
        *_each(Bounded, "output new_key new_value score partial"),
        *_each(c_void_p, "summaries key_norms squares writers doubts"),
    )


class Layout(Structure):
    _fields_ = (
        *_each(c_int64, "step_bytes summary_bytes"),
        ("shared_bytes", c_int64 * 2),
        *_each(c_int64, "chunk max_rows max_warps max_size"),
    )
