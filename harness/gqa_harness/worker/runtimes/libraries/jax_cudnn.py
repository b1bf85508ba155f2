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
def cudnn(q: Array, k: Array, v: Array, **rest: Any) -> Any:
    return attention(q, k, v, backend="cudnn", **rest)
