"""`flashinfer`: FlashInfer's append, and then its paged prefill or decode."""

import math
from itertools import product
from typing import Any

import flashinfer
import torch
from torch import Tensor

from ....kernel import kernel
from .serving import by_token, is_uniform, mapped

VERSIONS = {"flashinfer-python": flashinfer.__version__}
DECLARED = (
    *("float16", "bfloat16", "varlen", "paged", "any_block_size", "strided"),
    *("bidirectional", "window", "mask", "softcap", "sink", "lse", "out", "plan"),
)
HEAD_SIZES = 64, 128, 256, 512
WITHOUT = [
    *(("mask", "-mask_over_heads"), "per_channel_scales", ("block_scales", "-float4_cache")),
    *(("float4_cache", "sequence_scales"), ("float4_cache", "token_scales")),  # e4m3 would not hold them
    *product(
        ("sink", "smooth_softmax"),  # their wrapper takes none of these
        ("softcap", "mask", "tree_mask", "key_indices", "float4_cache", "sequence_scales", "token_scales"),
    ),
]
SETTINGS: dict[str, Any] = {"device": "cuda", "arithmetic": "float32_logits", "without": WITHOUT}


def pages(k: Tensor, block_table: Tensor, key_lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where each sequence's page ids start, those ids, and the rows in each last page."""
    used = torch.arange(block_table.shape[1], device=k.device) * k.shape[2] < key_lengths[:, None]
    starts = torch.nn.functional.pad(used.sum(1).cumsum(0), (1, 0)).int()
    return starts, mapped(block_table)[used], key_lengths - (starts.diff() - 1).clamp(min=0) * k.shape[2]


def scaling(k: Tensor, v: Tensor, k_scale: Tensor | None, v_scale: Tensor | None) -> dict[str, Any]:
    """The arguments of `run`: one scale for a tensor, one for each token, or e4m3 ones for 4-bit codes."""
    if k_scale is None or v_scale is None:
        return {}
    pairs, uniform = ((k, k_scale), (v, v_scale)), is_uniform(k_scale) and is_uniform(v_scale)
    found: dict[str, Any] = (
        {"k_scale": k_scale.max().item(), "v_scale": v_scale.max().item()} if uniform else {}
    )
    if k.dtype == torch.uint8:
        blocks = [(x * 0 + 1 if uniform else x).expand(*c.shape[:3], c.shape[3] // 8) for c, x in pairs]
        found["kv_cache_sf"] = codes = tuple(x.to(torch.float8_e4m3fn).contiguous() for x in blocks)
        if any((code.float() != x).any() for code, x in zip(codes, blocks, strict=True)):
            raise NotImplementedError("the scales of 4-bit codes must be e4m3 numbers")
    elif not uniform:
        found["kv_cache_sf"] = tuple(by_token(*pair) for pair in pairs)
    return found


# The append has one width for K and V, and does not quantise. Such caches need the harness to write them.
@kernel(
    *(*DECLARED, "value_size", "float8_cache", "e5m2_cache", "float4_cache", "block_scales"),
    head_sizes=[*HEAD_SIZES, 192, (192, 128)],
    **SETTINGS,
)
def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    plan: dict[str, Any],
    sink: Tensor | None,
    out: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    **rest: Any,
) -> tuple[Tensor, Tensor]:
    scales = scaling(k, v, k_scale, v_scale)
    if not plan:
        per_token = "kv_cache_sf" in scales and k.dtype != torch.uint8
        plan["wrapper"] = planned(q, k, out.shape[2], sink is not None, per_token, **rest)
    sinks = () if sink is None else (sink, rest["scale"])
    _, lse = plan["wrapper"].run(q, (k, v), *sinks, out=out, return_lse=True, **scales)
    return out, lse * math.log(2)


def planned(
    q: Tensor,
    k: Tensor,
    value_size: int,
    has_sink: bool,
    per_token: bool,
    *,
    scale: float,
    query_starts: Tensor,
    key_lengths: Tensor,
    block_table: Tensor,
    causal: bool,
    window: int | None,
    mask: Tensor | None,
    softcap: float | None,
    backend: str = "fa2",
) -> Any:
    if backend == "fa3" and (mask is not None or q.shape[2] not in (64, 128, 256)):
        raise NotImplementedError("fa3 takes no mask, and heads of 64, 128 or 256 channels")
    shared = {"q_data_type": q.dtype, "kv_data_type": k.dtype, "window_left": (window or 0) - 1}
    settings = shared | {"sm_scale": scale, "logits_soft_cap": softcap, "use_token_head_sf": per_token}
    sizes = *pages(k, block_table, key_lengths), q.shape[1], k.shape[1], q.shape[2], k.shape[2]
    scratch, counts = q.new_zeros(2**28, dtype=torch.uint8), query_starts.diff().tolist()
    # The decode kernel has only these sizes. A decode with `use_tensor_cores` runs the prefill kernel.
    fits = q.shape[1] // k.shape[1] in (1, 2, 3, 4, 6, 8, 16) and q.shape[2] == value_size in HEAD_SIZES
    plain = mask is None and not has_sink and k.dtype != torch.uint8
    if fits and plain and set(counts) == {1} and backend == "fa2":
        wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(scratch, "HND", backend=backend)
        wrapper.plan(*sizes, **settings)
        return wrapper
    if mask is not None:  # it replaces the causal mask
        rows = zip(torch.split(mask[:, 0], counts), key_lengths.tolist(), strict=True)
        mask = torch.cat([x[:, :n].tril(n - len(x) if causal else n).flatten() for x, n in rows])
    if has_sink:
        wrapper = flashinfer.BatchAttentionWithAttentionSinkWrapper(
            scratch, "HND", backend=backend, head_dim_qk=q.shape[2], head_dim_vo=value_size, **shared
        )
    else:
        wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(scratch, "HND", backend=backend)
    wrapper.plan(query_starts, *sizes, value_size, mask, causal=causal, **settings)
    return wrapper


@kernel(*DECLARED, "append", head_sizes=HEAD_SIZES, **SETTINGS)
def attention(
    q: Tensor, k: Tensor, v: Tensor, *, new_k: Tensor, new_v: Tensor, slots: Tensor, **rest: Any
) -> tuple[Tensor, Tensor]:
    starts, ids, last = pages(k, rest["block_table"], rest["key_lengths"])
    if (slots >= 0).any():
        place = rest["query_starts"], rest["key_lengths"], len(q)
        entry, position = flashinfer.get_batch_indices_positions(*place)
        if (ids[starts[entry] + position // k.shape[2]] * k.shape[2] + position % k.shape[2] != slots).any():
            raise NotImplementedError("the append takes positions, and no slots")
        flashinfer.append_paged_kv_cache(new_k, new_v, entry, position, (k, v), ids, starts, last, "HND")
    result: tuple[Tensor, Tensor] = attend(q, k, v, **rest)
    return result
