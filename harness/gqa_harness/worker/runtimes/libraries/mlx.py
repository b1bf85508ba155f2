"""`mlx`: mlx.core.fast.scaled_dot_product_attention, on MLX's default device."""

from typing import Any

import mlx.core as mx
import numpy as np

from ....features import DTYPES
from ....judge.numbers import Array
from ....kernel import kernel
from ...protocol import cpu_name
from .masks import in_reach

VERSIONS = {"mlx": mx.__version__}
DEVICE_NAME = cpu_name() if mx.default_device() == mx.cpu else str(mx.default_device())


def _array(x: Array, dtype: str) -> Any:
    return mx.array(x.astype(np.float32)).astype(getattr(mx, dtype))


@kernel(
    *DTYPES, "bidirectional", "window", "window_right", "query_offsets", "mask", "bias", "sink", "latent",
    "value_size", device="numpy",
)  # fmt: skip
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float,
    query_offsets: Array,
    causal: bool,
    window: int | None,
    window_right: int | None,
    mask: Array | None,
    bias: Array | None,
    sink: Array | None,
) -> Array:
    rows, keys, dtype = q.shape[2], k.shape[2], q.dtype.name
    if bias is not None and bias.dtype != q.dtype:
        raise NotImplementedError("MLX takes an additive mask in the type of q")
    if sink is not None and (sink.astype(q.dtype) != sink).any():
        raise NotImplementedError("MLX takes sinks in the type of q, which does not hold these")
    # Keywords that are not needed are left out, since old releases lack them.
    own: dict[str, Any] = {} if sink is None else {"sinks": _array(sink, dtype)}
    if causal and mask is None and bias is None and query_offsets[0] == keys - rows:
        own |= {"mask": "causal"} | ({"window_size": window} if window else {})
    elif causal or window or window_right is not None or mask is not None or bias is not None:
        seen = in_reach(query_offsets, rows, keys, window, 0 if causal else window_right)
        seen = seen if mask is None else seen & mask
        own["mask"] = mx.array(seen) if bias is None else _array(np.where(seen, bias, -np.inf), dtype)
    out = mx.fast.scaled_dot_product_attention(*(_array(x, dtype) for x in (q, k, v)), scale=scale, **own)
    return np.array(out.astype(mx.float32)).astype(q.dtype)
