"""`jax`: jax.nn.dot_product_attention on JAX's default device."""

import itertools
from typing import Any

import jax
import jaxlib
import numpy as np

from ....features import DTYPES
from ....judge.numbers import Array
from ....kernel import kernel
from ...protocol import cpu_name
from .masks import in_reach

VERSIONS = {"jax": jax.__version__, "jaxlib": jaxlib.__version__}
ON_CPU = jax.default_backend() == "cpu"
DEVICE_NAME = cpu_name() if ON_CPU else jax.devices()[0].device_kind
MAX_COMPILED = 200  # each shape is a program, and thousands would exhaust the process's memory maps

eager = jax.nn.dot_product_attention
compiled = jax.jit(eager, static_argnames=("scale", "is_causal", "local_window_size", "implementation"))
calls = itertools.count(1)


# `lse` is not declared, since JAX rounds its residual to the activation type.
@kernel(
    *DTYPES,
    "batch",
    "finite_padding",
    "bidirectional",
    "window",
    "window_right",
    "query_offsets",
    "mask",
    "bias",
    "broadcast",
    "gradients",
    device="numpy",
    arithmetic=("float32_logits",) if ON_CPU else ("float32_logits", "tf32"),
)
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float,
    query_lengths: Array,
    key_lengths: Array,
    query_offsets: Array,
    causal: bool,
    window: int | None,
    window_right: int | None,
    mask: Array | None,
    bias: Array | None,
    dout: Array | None = None,
    backend: str = "xla",
) -> Any:
    rows, keys = q.shape[2], k.shape[2]
    own: dict[str, Any] = {"implementation": backend}
    if (query_lengths < rows).any() or (key_lengths < keys).any():
        own |= {"query_seq_lengths": query_lengths, "key_value_seq_lengths": key_lengths}
    windowed = window is not None or window_right is not None
    if not query_offsets.any():  # JAX's own causal mask and window count from the first key
        right = 0 if causal else keys if window_right is None else min(window_right, keys)
        sides = min(window or rows, rows) - 1, right
        own |= {"is_causal": causal, "local_window_size": sides if windowed else None}
    elif causal or windowed:
        reach = in_reach(query_offsets, rows, keys, window, 0 if causal else window_right)
        mask = reach if mask is None else mask & reach
    if next(calls) % MAX_COMPILED == 0:
        jax.clear_caches()
    # Under jit, JAX asks the CPU for a float16 product that it does not have.
    attend = eager if q.dtype == np.float16 and ON_CPU else compiled

    def run(q: Any, k: Any, v: Any, bias: Any) -> Any:
        return attend(*(x.swapaxes(1, 2) for x in (q, k, v)), bias, mask, scale=scale, **own).swapaxes(1, 2)

    if dout is None:
        return np.asarray(run(q, k, v, bias))
    out, pull = jax.vjp(run, q, k, v, bias)
    return np.asarray(out), jax.tree.map(
        np.asarray, dict(zip(("dq", "dk", "dv", "dbias"), pull(dout), strict=True))
    )
