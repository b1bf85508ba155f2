"""`ggml`: llama.cpp's flash attention on the CPU, through its shared libraries."""

import ctypes
import os
import sys
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ....features import DTYPES
from ....judge.numbers import Array
from ....kernel import kernel
from .masks import in_reach

TYPES = {"float32": 0, "float16": 1, "bfloat16": 30}
Q4_0, Q8_0, BLOCK = 2, 8, 32
PRECISION_FLOAT32 = 10  # which llama.cpp always asks for
FILE = {"darwin": "libggml-cpu.dylib"}.get(sys.platform, "libggml-cpu.so")
# It brings libggml-base with it. Without the variable, the system's loader looks for it.
library = ctypes.CDLL(str(Path(os.environ.get("GQA_HARNESS_GGML", ""), FILE)))


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"ggml_{name}", library))


init, free = _function("init", c_void_p, InitParams), _function("free", None, c_void_p)
new_tensor = _function("new_tensor_4d", c_void_p, c_void_p, c_int, *[c_int64] * 4)
get_data = _function("get_data", c_void_p, c_void_p)
flash_attention = _function("flash_attn_ext", c_void_p, *[c_void_p] * 5, *[c_float] * 3)
set_precision = _function("flash_attn_ext_set_prec", None, c_void_p, c_int)
add_sinks = _function("flash_attn_ext_add_sinks", None, c_void_p, c_void_p)
new_graph = _function("new_graph", c_void_p, c_void_p)
build = _function("build_forward_expand", None, c_void_p, c_void_p)
compute = _function("graph_compute_with_ctx", c_int, c_void_p, c_void_p, c_int)

VERSIONS = {"ggml": _function("version", c_char_p)().decode()}


FEATURES = (
    *DTYPES, "bidirectional", "window", "window_right", "query_offsets", "mask", "empty_rows", "softcap",
    "bias", "alibi", "sink", "value_size",
)  # fmt: skip


@kernel(
    *FEATURES, "latent", device="numpy",
    arithmetic=("float32_logits", "float16_output_sum"), without=[("bias", "alibi")],
)  # fmt: skip
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float,
    query_offsets: Array,
    causal: bool,
    window: int | None,
    window_right: int | None,
    mask: Array | None,
    softcap: float | None,
    bias: Array | None,
    alibi: Array | None,
    sink: Array | None,
    threads: str = "2",  # with more than one, a long decode splits its keys
) -> Array:
    (_, heads, rows, _), keys = q.shape, k.shape[2]
    seen = in_reach(query_offsets, rows, keys, window, 0 if causal else window_right)
    table = np.where(
        seen if mask is None else seen & mask, _logits(bias, alibi, query_offsets, rows, keys), -np.inf
    )
    tensors = [q.astype(np.float32), k, v, table.astype(np.float16)]
    out = np.empty((1, rows, heads, v.shape[3] * (BLOCK if v.dtype.names else 1)), np.float32)
    room = sum(x.nbytes for x in (*tensors, out)) + int(threads) * 2**22 + 4 * out.nbytes
    context = init(InitParams(room, None, False))

    def tensor(x: Array) -> Any:
        kind, shape = TYPES.get(x.dtype.name), x.shape
        if kind is None:  # blocks, of a scale and the codes
            kind, shape = Q4_0 if x.itemsize < BLOCK else Q8_0, (*shape[:3], shape[3] * BLOCK)
        made, x = new_tensor(context, kind, *shape[::-1]), np.ascontiguousarray(x)
        ctypes.memmove(get_data(made), x.ctypes.data, x.nbytes)
        return made

    try:
        result = flash_attention(context, *map(tensor, tensors), scale, _max_bias(alibi), softcap or 0)
        set_precision(result, PRECISION_FLOAT32)
        if sink is not None:
            add_sinks(result, tensor(sink[None, None, None]))
        build(graph := new_graph(context), result)
        if status := compute(context, graph, int(threads)):
            raise RuntimeError(f"ggml's status is {status}")
        ctypes.memmove(out.ctypes.data, get_data(result), out.nbytes)
    finally:
        free(context)
    return out.swapaxes(1, 2).astype(q.dtype)


@kernel(
    *FEATURES, "int8_cache", "int4_cache", "block_scales", device="numpy",
    head_sizes=range(BLOCK, 1025, BLOCK),
    arithmetic=("float32_logits", "int8_query"), without=[("bias", "alibi"), "-block_scales"],
)  # fmt: skip
def quantised(q: Array, k: Array, v: Array, *, k_scale: Array, v_scale: Array, **rest: Any) -> Any:
    """On a Q8_0 or Q4_0 cache. ggml rounds Q to Q8_0 for the product with either."""
    return attention(q, _blocks(k, k_scale), _blocks(v, v_scale), **rest)


def _blocks(cells: Array, scale: Array) -> Array:
    if cells.dtype == np.uint8:  # a byte of Q4_0 holds the channels j and j + 16
        codes = np.stack([cells & 15, cells >> 4], -1).reshape(*cells.shape[:3], -1, 2, BLOCK // 2)
        codes = codes[..., 0, :] | codes[..., 1, :] << 4
    else:
        codes = cells.reshape(*cells.shape[:3], -1, BLOCK)
    if codes.shape[3] % scale.shape[3] or (scale.astype(np.float16) != scale).any():
        raise NotImplementedError("ggml has a float16 scale for each 32 channels")
    blocks = np.empty(codes.shape[:4], [("scale", np.float16), ("codes", codes.dtype, codes.shape[4])])
    blocks["scale"], blocks["codes"] = scale, codes
    return blocks


def _logits(bias: Array | None, alibi: Array | None, offsets: Array, rows: int, keys: int) -> Any:
    """What the float16 mask holds for a visible key. ggml multiplies it by each head's slope."""
    if alibi is None and bias is None:
        return np.float32(0)
    if alibi is not None and bias is not None:
        raise NotImplementedError("ggml's one mask holds either a bias or ALiBi's distances")
    wanted = -np.abs(offsets[0] + np.arange(rows)[:, None] - np.arange(keys)) if bias is None else bias
    with np.errstate(over="ignore"):
        if (wanted.astype(np.float16).astype(np.float64) != wanted.astype(np.float64)).any():
            raise NotImplementedError("ggml's mask is float16, which does not hold these numbers")
    return wanted.astype(np.float32)


def _max_bias(alibi: Array | None) -> float:
    """ggml derives the slopes. For a power of two of heads, they fall evenly to 2 ** -max_bias."""
    if alibi is None:
        return 0
    heads, max_bias = len(alibi), 8
    if heads.bit_count() > 1 or not np.allclose(alibi, 2 ** (-max_bias * np.arange(1, heads + 1) / heads)):
        raise NotImplementedError("ggml has slopes of its own")
    return max_bias
