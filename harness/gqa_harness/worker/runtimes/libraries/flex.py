"""`torch-flex`: PyTorch's flex_attention. It is compiled on a GPU, and runs unfused on a CPU."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

from ....kernel import kernel

Tensor = torch.Tensor

# Past either limit PyTorch would fall back to the unfused code, which is not what is under test.
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 2**20
compiled = torch.compile(flex_attention, fullgraph=True, dynamic=True)
warnings.filterwarnings("ignore", "flex_attention called without torch.compile")


@kernel(
    "float32",
    "float16",
    "bfloat16",
    "batch",
    "bidirectional",
    "window",
    "softcap",
    "bias",
    "sink",
    arithmetic="float32_logits",
)
def flex(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float,
    query_lengths: Tensor,
    key_lengths: Tensor,
    causal: bool,
    window: int | None,
    softcap: float | None,
    bias: Tensor | None,
    sink: Tensor | None,
) -> Tensor:
    if q.is_cuda and q.shape[3] < 16:
        raise NotImplementedError("the compiled kernel needs a head size of at least 16")
    batch, _, rows, _ = q.shape
    columns, past = k.shape[2], key_lengths - query_lengths
    # Numbers are captured as tensors, so that a new value needs no new compilation.
    ahead, reach = (
        torch.tensor(x, device=q.device) for x in (0 if causal else columns, window or 2 * columns)
    )
    cap = torch.tensor(softcap or 1.0, device=q.device)
    capped = softcap is not None

    def visible(entry: Tensor, head: Tensor, row: Tensor, key: Tensor) -> Tensor:
        behind = past[entry] + row - key
        return (key < key_lengths[entry]) & (behind >= -ahead) & (behind < reach)

    def logit(score: Tensor, entry: Tensor, head: Tensor, row: Tensor, key: Tensor) -> Tensor:
        score = cap * torch.tanh(score / cap) if capped else score
        return score if bias is None else score + bias[entry, head, row, key]

    blocks = create_block_mask(visible, batch, None, rows, columns, device=q.device)
    attend: Callable[..., Any] = compiled if q.is_cuda else flex_attention
    output, extra = attend(q, k, v, logit, blocks, scale, enable_gqa=True, return_aux=AuxRequest(lse=True))
    if sink is not None:
        output = (output * torch.sigmoid(extra.lse - sink[:, None])[..., None]).to(q.dtype)
    result: Tensor = output
    return result
