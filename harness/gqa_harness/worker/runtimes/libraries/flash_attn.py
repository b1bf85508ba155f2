"""`flash-attn`: FlashAttention 3 on a paged cache, as vLLM's wheel builds it. It has no wheel of its own."""

from typing import Any

import torch
import vllm
from torch import Tensor
from vllm.vllm_flash_attn import flash_attn_interface as flash

from ....kernel import kernel
from .serving import mapped

VERSIONS = {"vllm": vllm.__version__}
if not flash.is_fa_version_supported(3):
    raise RuntimeError(flash.fa_version_unsupported_reason(3))
# Of K and V. The last ones are for latent heads, where V is multiplied twice
UNEQUAL_WIDTHS = [
    *((key, value) for key in range(8, 65, 8) for value in range(8, 513, 8)),
    *((key, value) for key in range(136, 193, 8) for value in range(104, 129, 8)),
    *((value + more, value) for value in (256, 512) for more in (32, 64)),
]


@kernel(
    *("float16", "bfloat16", "varlen", "paged", "any_block_size", "strided", "latent", "value_size"),
    *(
        "float8_cache",
        "float8_query",
        "block_scales",
        "bidirectional",
        "window",
        "window_right",
        "empty_rows",
    ),
    *("softcap", "sink", "lse", "out", "deterministic"),
    device="cuda",
    arithmetic=("float32_logits", "float8_weights"),
    head_sizes=[*range(8, 257, 8), *UNEQUAL_WIDTHS],
    without=[
        *(("float8_cache", "-float8_query"), ("float8_query", "float16"), "per_channel_scales"),
        *(("sink", "value_size"), ("sink", "latent"), "token_scales", "block_scales"),
    ],
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float,
    query_starts: Tensor,
    key_lengths: Tensor,
    block_table: Tensor,
    q_scale: Tensor | None,
    k_scale: Tensor,
    v_scale: Tensor,
    dtype: str,
    causal: bool,
    window: int | None,
    window_right: int | None,
    softcap: float | None,
    sink: Tensor | None,
    out: Tensor,
    splits: str = "0",  # the kernel chooses
) -> tuple[Tensor, Tensor]:
    if sink is not None and (sink.bfloat16() != sink).any():
        raise NotImplementedError("the sinks must be bfloat16")
    more = {}
    if q_scale is not None:
        scales = {"q": q_scale.view(1, k.shape[1], -1, 1), "k": k_scale, "v": v_scale}
        for name, x in scales.items():  # one for each sequence and KV head
            more[f"{name}_descale"] = x[block_table[:, 0] % len(x), :, 0, 0].contiguous()
    if q.shape[2] > v.shape[3] >= 256 and k.data_ptr() == v.data_ptr():  # MLA's decode multiplies V twice
        more["q_v"], q, k = q[..., : v.shape[3]], q[..., v.shape[3] :], k[..., v.shape[3] :]
    _, lse = flash.flash_attn_varlen_func(
        q,
        k.transpose(1, 2),
        v.transpose(1, 2),
        max_seqlen_q=int(query_starts.diff().max()),
        cu_seqlens_q=query_starts,
        max_seqlen_k=int(key_lengths.max()),
        seqused_k=key_lengths,
        block_table=mapped(block_table),
        softmax_scale=scale,
        causal=causal,
        window_size=[(window or 0) - 1, 0 if causal else -1 if window_right is None else window_right],
        softcap=softcap or 0.0,
        s_aux=None if sink is None else sink.to(torch.bfloat16),
        out=out,
        return_softmax_lse=True,
        num_splits=int(splits),
        fa_version=3,
        **more,
    )
    return out, lse.T


@kernel(
    *("float16", "bfloat16", "varlen", "packed_keys", "bidirectional", "window", "window_right", "softcap"),
    *("empty_rows", "lse"),
    device="cuda",
    arithmetic="float32_logits",
    head_sizes=range(8, 257, 8),
)
def packed(
    q: Tensor, k: Tensor, v: Tensor, *, query_starts: Tensor, key_starts: Tensor, causal: bool, **rest: Any
) -> tuple[Tensor, Tensor]:
    """The call for keys and values without padding or pages."""
    right = 0 if causal else -1 if rest["window_right"] is None else rest["window_right"]
    out, lse = flash.flash_attn_varlen_func(
        *(q, k, v),
        max_seqlen_q=int(query_starts.diff().max()),
        cu_seqlens_q=query_starts,
        max_seqlen_k=int(key_starts.diff().max()),
        cu_seqlens_k=key_starts,
        softmax_scale=rest["scale"],
        causal=causal,
        window_size=[(rest["window"] or 0) - 1, right],
        softcap=rest["softcap"] or 0.0,
        return_softmax_lse=True,
        fa_version=3,
    )
    return out, lse.T
