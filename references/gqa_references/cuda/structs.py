"""The structs of arguments.cuh, pairs.cuh, describe.cuh and pack.cu, field for field."""

from ctypes import Structure, c_double, c_float, c_int, c_int64, c_uint, c_uint64, c_void_p
from typing import Any

# In the order of the enums Type and ScoreKind. The types have NumPy's names, and uint8 holds int4.
TYPES = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "int8", "uint8")
SCORE_KINDS = (None, "logits", "weights")
PRECISION = (
    *("unit", "tiny", "logit_rounding", "qk_rounding", "beside_qk", "scale_rounding", "value_roundings"),
    *("drift", "wide_rounding", "rounding", "weight_rounding", "merge_rounding"),
)
BACKWARD_PRECISION = "tiny", "logit_rounding", "beside_qk", "wide_rounding", "largest_size", "logit_variance"


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class TensorView(Structure):
    _fields_ = (("data", c_void_p), ("type", c_int), ("strides", c_int64 * 3))


class PoolView(Structure):
    _fields_ = (("cells", TensorView), ("scale", c_void_p), ("width", c_int))


class TableView(Structure):
    _fields_ = (("cells", TensorView), ("rows", c_void_p))


class NormView(Structure):
    _fields_ = (("weight", c_void_p), ("epsilon", c_double))


class BoundedView(Structure):
    _fields_ = _each(c_void_p, "expected bound noise")


class PackArguments(Structure):
    _fields_ = (
        *_each(TensorView, "query key value cos sin"),
        *_each(TableView, "bias mask"),
        *_each(PoolView, "key_pool value_pool"),
        *_each(NormView, "query_norm key_norm"),
        *_each(c_void_p, "sink alibi query_starts key_lengths first_positions block_table slots"),
        *_each(c_int64, "tokens new_keys sequences heads kv_heads block_size columns longest"),
        ("block_size_inverse", c_uint64),
        *_each(c_int, "size value_size reach_before reach_after local_chunk score_kind"),
        *_each(c_int, "rotary_pairs rotary_offset interleaved"),
        *_each(c_double, "scale softcap"),
        *_each(c_double, " ".join(PRECISION)),
        *_each(c_double, "float32_rounding flips lost shared logit_variance weight_variance"),
        *_each(c_float, "beside_factor weight_factor largest_size"),
        *_each(c_void_p, "tile_starts key_starts"),
        *_each(c_int, "tiles tile_rows splits warps warp_bytes"),
        *_each(BoundedView, "output lse scores new_key new_value partial"),
        *_each(c_void_p, "summaries key_terms head_sums totals squares key_squares tallies query_tallies"),
        *_each(c_void_p, "token_in_slot uncertainties has_lost_rows"),
        ("tally_count", c_uint),
    )


class Items(Structure):
    _fields_ = (*_each(c_void_p, "first second terms"), *_each(c_int, "count padded"))


class BackwardArguments(Structure):
    _fields_ = (
        *_each(Items, "queries keys"),
        *_each(TableView, "bias mask"),
        *_each(c_void_p, "alibi dq dk dv sums"),
        *_each(c_int64, "first_token key_length"),
        *_each(c_int, "heads group flushes"),
        *_each(c_double, "scale softcap"),
        *_each(c_float, " ".join(BACKWARD_PRECISION)),
        *_each(c_float, "variance eager summing least_dproduct"),
    )


class DescribeArguments(Structure):
    _fields_ = (
        *_each(TensorView, "rows beside"),
        ("markers", c_void_p),
        ("words", c_void_p * 2),
        ("sums", c_void_p),
        *_each(c_int, "count padded heads channels type"),
    )


class PackLimits(Structure):
    _fields_ = (
        *_each(c_int64, "argument_bytes backward_bytes describe_bytes summary_bytes sweep_bytes"),
        ("shared_bytes", c_int64 * 2),
        *_each(c_int64, "chunk max_rows max_warps max_size"),
    )
