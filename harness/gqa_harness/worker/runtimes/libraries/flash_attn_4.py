"""`flash-attn:4`: FlashAttention 4 on a paged cache."""

from importlib.metadata import version

from flash_attn.cute.interface import flash_attn_varlen_func
from torch import Tensor

from ....kernel import kernel
from .serving import mapped

VERSIONS = {name: version(name) for name in ("flash-attn-4", "nvidia-cutlass-dsl")}


@kernel(
    *("float16", "bfloat16", "varlen", "paged", "any_block_size", "finite_padding", "strided", "value_size"),
    *("bidirectional", "window", "window_right", "empty_rows", "softcap", "sink", "lse"),
    device="cuda",
    block_size=128,
    arithmetic="float32_logits",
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
    causal: bool,
    window: int | None,
    window_right: int | None,
    softcap: float | None,
    sink: Tensor | None,
) -> tuple[Tensor, Tensor]:
    out, lse = flash_attn_varlen_func(
        q,
        k.transpose(1, 2),
        v.transpose(1, 2),
        cu_seqlens_q=query_starts,
        max_seqlen_q=int(query_starts.diff().max()),
        max_seqlen_k=int(key_lengths.max()),
        seqused_k=key_lengths,
        page_table=mapped(block_table),
        softmax_scale=scale,
        causal=causal,
        window_size=(window and window - 1, window_right),
        softcap=softcap or 0.0,
        learnable_sink=sink,
        return_lse=True,
    )
    return out, lse.T
