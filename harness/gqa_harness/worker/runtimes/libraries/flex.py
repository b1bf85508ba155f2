"""`torch-flex`: PyTorch's flex_attention. It is compiled on a GPU, and runs unfused on a CPU."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

from ....features import DTYPES
from ....kernel import kernel

Tensor = torch.Tensor

# Past either limit PyTorch would fall back to the unfused code, which is not what is under test.
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 2**20
compiled = torch.compile(flex_attention, fullgraph=True, dynamic=True)
warnings.filterwarnings("ignore", "flex_attention called without torch.compile")


@kernel(
    *DTYPES, "batch", "finite_padding", "latent", "value_size", "bidirectional", "window", "window_right",
    "query_offsets", "mask", "empty_rows", "softcap", "bias", "alibi", "sink", "lse",
    "merge", "chunk", "plan",
    *["autograd"] * torch.cuda.is_available(),  # PyTorch has no backward pass of it for a CPU
    arithmetic="float32_logits",
)  # fmt: skip
def flex(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float,
    query_lengths: Tensor,
    key_lengths: Tensor,
    query_offsets: Tensor,
    causal: bool,
    window: int | None,
    window_right: int | None,
    chunk: int | None,
    plan: dict[str, Any],
    mask: Tensor | None,
    softcap: float | None,
    bias: Tensor | None,
    alibi: Tensor | None,
    sink: Tensor | None,
) -> tuple[Tensor, Tensor]:
    if q.is_cuda and min(q.shape[3], v.shape[3]) < 16:
        raise NotImplementedError("the compiled kernel needs a head size of at least 16")
    (batch, heads, rows, _), capped = q.shape, softcap is not None
    # Numbers are captured as tensors, so that a new value needs no new compilation.
    numbers = (
        0 if causal else 2**30 if window_right is None else window_right,
        window or 2**30,
        softcap or 1.0,
        chunk or 2**30,
    )
    ahead, reach, cap, width = (torch.tensor(x, device=q.device) for x in numbers)

    def visible(entry: Tensor, head: Tensor, row: Tensor, key: Tensor) -> Tensor:
        behind = query_offsets[entry] + row - key
        seen = (key < key_lengths[entry]) & (behind >= -ahead) & (behind < reach)
        seen = seen if chunk is None else seen & ((key + behind) // width == key // width)
        return seen if mask is None else seen & mask[entry, head, row, key]

    def logit(score: Tensor, entry: Tensor, head: Tensor, row: Tensor, key: Tensor) -> Tensor:
        score = cap * torch.tanh(score / cap) if capped else score
        score = score if alibi is None else score - alibi[head] * (query_offsets[entry] + row - key).abs()
        return score if bias is None else score + bias[entry, head, row, key]

    if not plan:  # a model makes the block mask once, for all of its layers
        own_heads = None if mask is None else heads
        plan["blocks"] = create_block_mask(visible, batch, own_heads, rows, k.shape[2], q.device)
    attend: Callable[..., Any] = compiled if q.is_cuda else flex_attention
    output, extra = attend(
        q, k, v, logit, plan["blocks"], scale, enable_gqa=True, return_aux=AuxRequest(lse=True)
    )
    if sink is None:
        return output, extra.lse
    share = torch.sigmoid(extra.lse - sink[:, None]).nan_to_num()
    return (output * share[..., None]).to(q.dtype), torch.logaddexp(extra.lse, sink[:, None])
