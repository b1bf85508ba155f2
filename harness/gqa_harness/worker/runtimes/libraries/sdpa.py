"""`torch-sdpa`: PyTorch's scaled_dot_product_attention, with its own choice of backend or a pinned one."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

from ....kernel import kernel

BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}
ON_GPU = torch.cuda.is_available()
UNMASKED = "float16", "bfloat16", "bidirectional", "strided", "autograd", "broadcast"
MASKED = *UNMASKED, "batch", "finite_padding", "window", "window_right", "query_offsets", "mask", "bias"
FUSED: dict[str, Any] = {"arithmetic": "float32_logits", "without": ["channel_stride"]}


@kernel(*MASKED, "float32", "latent", "value_size", arithmetic="float32_logits")
def sdpa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float,
    causal: bool,
    backend: str | None = None,
    **masking: Any,
) -> Tensor:
    rows, keys = q.shape[2], k.shape[2]
    if backend == "efficient":  # it has no groups
        k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    mask = _mask(rows, keys, causal, **masking) if masking else None
    if not masking and causal and 1 < rows < keys:
        mask = causal_lower_right(rows, keys)
    top_left = rows == keys or bool(masking and not masking["query_offsets"].any())
    own: dict[str, Any] = {
        "is_causal": causal and top_left and mask is None,
        "enable_gqa": q.shape[1] > k.shape[1],
    }
    try:
        with sdpa_kernel(BACKENDS[backend]) if backend else contextlib.nullcontext():
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, scale=scale, **own)
    except RuntimeError as error:
        if backend and str(error).startswith(("No available kernel", "No viable backend")):
            raise NotImplementedError(f"the {backend} backend does not take this call") from None
        raise


def _mask(rows: int, keys: int, causal: bool, **given: Any) -> Tensor | None:
    """None where `is_causal` can say the same, since the fastest kernels take no mask."""
    at, first = torch.arange(max(rows, keys), device=given["key_lengths"].device), given["query_offsets"]
    behind = first[:, None, None, None] + at[:rows, None] - at[:keys]
    seen = (at[:keys] < given["key_lengths"][:, None, None, None]) & (behind < (given["window"] or 2**30))
    seen = seen & (
        -behind <= (0 if causal else 2**30 if given["window_right"] is None else given["window_right"])
    )
    if given["mask"] is not None:  # alone, a mask or a bias keeps its broadcast shape
        seen = given["mask"] if seen.all() else seen & given["mask"]
    if given["bias"] is not None:
        added: Tensor = given["bias"] if seen.all() else torch.where(seen, given["bias"], -torch.inf)
        return added
    plain = seen == (behind >= 0) if causal and not first.any() else seen
    return None if plain.all() else seen


@kernel(
    *(UNMASKED if ON_GPU else (*MASKED, "float32")), head_sizes=range(1, 257) if ON_GPU else None, **FUSED
)
def flash(q: Tensor, k: Tensor, v: Tensor, **rest: Any) -> Any:
    return sdpa(q, k, v, **rest)


@kernel(*MASKED, "float32", "latent", "value_size", head_sizes=range(8, 577, 8), **FUSED)
def efficient(q: Tensor, k: Tensor, v: Tensor, **rest: Any) -> Any:
    return sdpa(q, k, v, **rest)


@kernel(*MASKED, "latent", "value_size", head_sizes=range(8, 257, 8), **FUSED)
def cudnn(q: Tensor, k: Tensor, v: Tensor, **rest: Any) -> Any:
    return sdpa(q, k, v, **rest)
