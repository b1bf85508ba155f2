"""`torch-sdpa`: PyTorch's scaled_dot_product_attention."""

import contextlib

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ....kernel import kernel

BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}


@kernel(
    "float32",
    "float16",
    "bfloat16",
    "batch",
    "bidirectional",
    "window",
    "bias",
    "latent",
    arithmetic="float32_logits",
)
def sdpa(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    *,
    scale: float,
    query_lengths: torch.Tensor,
    key_lengths: torch.Tensor,
    causal: bool,
    window: int | None,
    bias: torch.Tensor | None,
    backend: str | None = None,
) -> torch.Tensor:
    rows, columns = q.shape[2], k.shape[2]
    # The fastest kernels take no mask, so one is made only where `is_causal` cannot say the same.
    ragged = bool((query_lengths < rows).any() or (key_lengths < columns).any())
    mask = None
    if ragged or window or bias is not None or (causal and 1 < rows < columns):
        keys, lengths = torch.arange(columns, device=q.device), key_lengths[:, None, None, None]
        behind = lengths - query_lengths[:, None, None, None] + keys[:rows, None] - keys
        mask = (keys < lengths) & ((behind >= 0) | (not causal)) & (behind < (window or 2 * columns))
        if bias is not None:
            mask = bias.masked_fill(~mask, -torch.inf)
    is_causal = causal and mask is None and rows > 1
    try:
        with sdpa_kernel(BACKENDS[backend]) if backend else contextlib.nullcontext():
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
            )
    except RuntimeError as error:
        if backend and str(error).startswith(("No available kernel", "No viable backend")):
            raise NotImplementedError(f"the {backend} backend does not take this call") from None
        raise
