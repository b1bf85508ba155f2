"""`jax:cudnn`: the same function of JAX, in its cuDNN implementation."""

from typing import Any

from ....judge.numbers import Array
from ....kernel import kernel
from .jax import DEVICE_NAME, ON_CPU, VERSIONS, attention

__all__ = ["DEVICE_NAME", "VERSIONS", "cudnn"]

if ON_CPU:
    raise RuntimeError("JAX sees no GPU")


@kernel(
    *attention.features - {"float32"},
    device="numpy",
    arithmetic="float32_logits",
    head_sizes=range(8, 257, 8),
)
def cudnn(q: Array, k: Array, v: Array, *, mask: Any, bias: Any, **rest: Any) -> Any:
    """It broadcasts a mask or a bias over the batch and the heads, but not over the queries."""
    if rest["dout"] is not None and bias is not None and bias.shape[2] < q.shape[2]:
        raise NotImplementedError("cuDNN has no gradient of one bias for all queries")
    mask, bias = (x if x is None else x.repeat(q.shape[2] // x.shape[2], 2) for x in (mask, bias))
    return attention(q, k, v, mask=mask, bias=bias, backend="cudnn", **rest)
