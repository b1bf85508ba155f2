"""`flashinfer`: FlashInfer's append, and then its paged prefill or decode."""

import math
from typing import Any

import flashinfer
import torch
from torch import Tensor

from ....kernel import kernel
from .serving import mapped, one_scale

VERSIONS = {"flashinfer-python": flashinfer.__version__}
DECLARED = (
    *("float16", "bfloat16", "varlen", "paged", "any_block_size", "strided"),
    *("bidirectional", "window", "mask", "softcap", "sink", "lse", "out"),
)
HEAD_SIZES = 64, 128, 256, 512
# It takes one mask for all heads and one scale for a tensor. The wrapper for sinks takes no cap or mask.
WITHOUT = [("mask", "-mask_over_heads"), "per_channel_scales"]
WITHOUT += [
    (sink, other) for sink in ("sink", "smooth_softmax") for other in ("softcap", "mask", "tree_mask")
]
SETTINGS: dict[str, Any] = {"device": "cuda", "arithmetic": "float32_logits", "without": WITHOUT}


def pages(k: Tensor, block_table: Tensor, key_lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where each sequence's page ids start, those ids, and the rows in each last page."""
    used = torch.arange(block_table.shape[1], device=k.device) * k.shape[2] < key_lengths[:, None]
    starts = torch.nn.functional.pad(used.sum(1).cumsum(0), (1, 0)).int()
    return starts, mapped(block_table)[used], key_lengths - (starts.diff() - 1).clamp(min=0) * k.shape[2]


# The append has one width for K and V, and does not quantise. Such caches need the harness to write them.
@kernel(*DECLARED, "value_size", "float8_cache", head_sizes=[*HEAD_SIZES, 192, (192, 128)], **SETTINGS)
def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float,
    query_starts: Tensor,
    key_lengths: Tensor,
    block_table: Tensor,
    causal: bool,
    window: int | None,
    mask: Tensor | None,
    softcap: float | None,
    sink: Tensor | None,
    out: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    backend: str = "fa2",
) -> tuple[Tensor, Tensor]:
    if backend == "fa3" and (mask is not None or q.shape[2] not in (64, 128, 256)):
        raise NotImplementedError("fa3 takes no mask, and heads of 64, 128 or 256 channels")
    scales = {f"{n}_scale": one_scale(x).item() for n, x in (("k", k_scale), ("v", v_scale)) if x is not None}
    shared: dict[str, Any] = {
        "q_data_type": q.dtype,
        "kv_data_type": k.dtype,
        "window_left": (window or 0) - 1,
    }
    sizes = *pages(k, block_table, key_lengths), q.shape[1], k.shape[1], q.shape[2], k.shape[2]
    scratch, counts = q.new_zeros(2**28, dtype=torch.uint8), query_starts.diff().tolist()
    # The decode kernel has only these sizes. A decode with `use_tensor_cores` runs the prefill kernel.
    fits = q.shape[1] // k.shape[1] in (1, 2, 3, 4, 6, 8, 16) and q.shape[2] == v.shape[3] in HEAD_SIZES
    if fits and set(counts) == {1} and mask is None and sink is None and backend == "fa2":
        wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(scratch, "HND", backend=backend)
        wrapper.plan(*sizes, sm_scale=scale, logits_soft_cap=softcap, **shared)
    else:
        if mask is not None:  # it replaces the causal mask
            rows = zip(torch.split(mask[:, 0], counts), key_lengths.tolist(), strict=True)
            mask = torch.cat([x[:, :n].tril(n - len(x) if causal else n).flatten() for x, n in rows])
        if sink is None:
            wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(scratch, "HND", backend=backend)
        else:
            wrapper = flashinfer.BatchAttentionWithAttentionSinkWrapper(
                scratch, "HND", backend=backend, head_dim_qk=q.shape[2], head_dim_vo=v.shape[3], **shared
            )
        wrapper.plan(
            *(query_starts, *sizes, v.shape[3], mask),
            causal=causal,
            sm_scale=scale,
            logits_soft_cap=softcap,
            **shared,
        )
    _, lse = wrapper.run(
        q, (k, v), *(() if sink is None else (sink, scale)), out=out, return_lse=True, **scales
    )
    return out, lse * math.log(2)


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
