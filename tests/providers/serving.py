"""A kernel that can do all that can be declared, in NumPy. It shares no code with the harness.

`fault` comes from --provider-option. The functions at the end differ only in what they declare.
"""

import functools
import itertools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gqa_harness.kernel import kernel

CALLS = itertools.count(1)
FLOAT4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
RANGES = {"int8": (-128, 127), "uint8": (-8, 7), "float8_e4m3fn": (-448, 448)}


def rotate(x, cos, sin, positions, interleaved, rotary_offset):
    x, half = x.astype(np.float32), cos.shape[1]
    part = x[..., rotary_offset : rotary_offset + 2 * half]
    a, b = (part[..., ::2], part[..., 1::2]) if interleaved else (part[..., :half], part[..., half:])
    cos, sin = (table[positions, None].astype(np.float32) for table in (cos, sin))
    a[...], b[...] = a * cos - b * sin, b * cos + a * sin
    return x


def store(pool, new, slots, scale):
    if (slots < 0).all():
        return
    if scale is not None:
        scale = scale[0, :, 0] if scale.ndim == 4 else scale
        new = np.clip(new.astype(np.float32) / scale, *RANGES[pool.dtype.name])
        new = np.rint(new) if pool.dtype.kind in "iu" else new
        new = new[..., ::2] + 8 + 16 * (new[..., 1::2] + 8) if pool.dtype == np.uint8 else new
    block, row = np.divmod(slots[slots >= 0], pool.shape[2])
    pool[block, :, row] = new[slots >= 0].astype(pool.dtype)


def gather(pool, table, keys, scale, heads):
    """(head, key, channel)"""
    block, row = table[keys // pool.shape[2]], keys % pool.shape[2]
    rows = pool[block, :, row].astype(float)
    if scale is not None and scale.ndim == 4:
        scale = np.broadcast_to(scale, (*pool.shape[:3], scale.shape[3]))[block, :, row]
        scale = scale.repeat(rows.shape[2] // scale.shape[2], 2)
    return (rows if scale is None else rows * scale).swapaxes(0, 1).repeat(heads // pool.shape[1], 0)


def serve(q, k, v, *, scale, query_starts, key_lengths, block_table, fault="", **more):
    get, heads = more.get, q.shape[1]
    out = (
        more["out"]
        if "out" in more
        else np.zeros((*q.shape[:2], v.shape[3] * (1 + (v.dtype == np.uint8))), get("dtype", q.dtype))
    )
    lse = np.full(q.shape[:2], np.nan, np.float32)
    if fault == "strides":
        k, v = (as_strided(x, strides=np.empty(x.shape, x.dtype).strides) for x in (k, v))
    if "slots" in more:
        slots, new_k = more["slots"], more["new_k"]
        if get("cos") is not None:
            turn = [more[name] for name in ("cos", "sin", "positions", "interleaved", "rotary_offset")]
            turn[3] ^= fault == "pairs"
            q, new_k = rotate(q, *turn), rotate(new_k, *turn)
        if fault == "append":
            slots = np.where(slots % k.shape[2] > 0, slots - 1, -1)
        store(k, new_k, slots, get("k_scale"))
        store(v, more["new_v"], slots, get("v_scale"))
        if fault == "spare row":
            k[-1, 0, -1, 0] = 7
    if k.dtype == np.uint8:  # two codes in a byte
        numbers = FLOAT4 if "float4" in get("codes", "") else np.arange(-8, 8)
        k, v = (numbers[np.stack([x & 15, x >> 4], -1).reshape(*x.shape[:3], -1)] for x in (k, v))
    if fault == "stale plan":
        v = more["plan"].setdefault("v", v)
    q = q.astype(float) * (1 if get("q_scale") is None else more["q_scale"][:, None])
    for b, (start, end) in enumerate(itertools.pairwise(query_starts)):
        new, length = end - start, key_lengths[b]
        at = np.arange(-(-length // k.shape[2]) * k.shape[2] if fault == "whole page" else length)
        keys = gather(k, block_table[b], at, get("k_scale"), heads)
        values = gather(v, block_table[b], at, None if fault == "v_scale" else get("v_scale"), heads)
        first = more["query_offsets"][b] if "query_offsets" in more else length - new
        behind = first + np.arange(new)[:, None] - at
        ahead = 0 if get("causal", True) else np.inf if get("window_right") is None else more["window_right"]
        seen = (behind >= -ahead) & (behind < (get("window") or np.inf)) & (at < length)
        if get("chunk"):
            seen &= (behind + at) // more["chunk"] == at // more["chunk"]
        seen &= block_table[b][at // k.shape[2]] >= 0
        if get("tree_mask") is not None and fault != "tree":
            seen[:, length - new :] &= more["tree_mask"][b, :new, :new]
        if get("key_indices") is not None:
            indices = more["key_indices"][start:end]
            seen &= ((indices.clip(0) if fault == "minus 1" else indices)[:, :, None] == at).any(1)
        if get("mask") is not None:
            seen = seen & more["mask"][start:end, :, :length].swapaxes(0, 1)
        logits = scale * q[start:end].swapaxes(0, 1) @ keys.mT
        if cap := get("softcap"):
            logits = cap * np.tanh(logits / cap)
        if get("bias") is not None:
            logits += more["bias"][start:end, :, :length].swapaxes(0, 1).astype(float)
        if get("alibi") is not None:
            logits -= more["alibi"][:, None, None] * np.abs(behind)
        sink = np.full(heads, -np.inf) if get("sink") is None else more["sink"].astype(float)
        logits = np.concatenate([np.where(seen, logits, -np.inf), np.tile(sink[:, None, None], (new, 1))], 2)
        top = logits.max(2, keepdims=True, initial=-1e308)
        weights = np.exp(logits - top)
        total = np.maximum(weights.sum(2, keepdims=True), 1e-300)
        if fault != "whole page":
            values[:, ~np.broadcast_to(seen, logits[..., :-1].shape).any((0, 1))] = 0
        result = (weights[..., :-1] / total @ values).swapaxes(0, 1)
        result *= 1 + {"batch": 2e-7 * len(key_lengths), "order": 1e-7 * next(CALLS)}.get(fault, 0)
        out[start : end - (fault == "unwritten")] = result[: new - (fault == "unwritten")]
        own = (top + np.log(total))[..., 0].T / (np.log(2) if fault == "base 2" else 1)
        lse[start:end] = np.where(own > -1e38, own, np.inf if fault == "plus infinity" else -np.inf)
    return out, lse


def plain(q, k, v, **keywords):
    return serve(q, k, v, **keywords)[0]


BASE = ("float32", "float16", "bfloat16", "varlen", "paged")
ALL = (
    *BASE, "unmapped_blocks", "any_block_size", "strided", "latent", "value_size", "append", "rotary",
    "rotary_offset", "int8_cache", "float8_cache", "float8_query", "bidirectional", "window", "window_right",
    "query_offsets", "mask", "tree_mask", "empty_rows", "softcap", "bias", "alibi", "sink", "lse", "out",
    "chunk", "key_indices", "block_scales", "e5m2_cache", "int4_cache", "broadcast", "merge", "plan",
)  # fmt: skip
everything = kernel(*ALL, device="numpy", arithmetic="float32_logits")(serve)
on_float4 = kernel(*BASE, "lse", "float4_cache", "block_scales", device="numpy")(
    functools.partial(serve, codes="float4")
)
in_pages_of_16 = kernel(*ALL, device="numpy", block_size=16)(serve)
repeatable = kernel(*ALL, "deterministic", "batch_invariant", device="numpy")(serve)
reads = kernel(*BASE, device="numpy")(plain)
appends = kernel(*BASE, "append", "finite_padding", device="numpy")(plain)
