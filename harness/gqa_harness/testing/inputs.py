"""The harness's designed inputs, for a user's own test."""

from typing import Any, Literal, get_args

import numpy as np

from ..cases.schema import Design, Logits
from ..tensors import logits as shapes
from ..tensors import numbers
from .arrays import as_torch

DTYPES = ("float16", "bfloat16", "float32", "float64")


def make_inputs(
    *,
    batch: int = 1,
    heads: int = 8,
    kv_heads: int = 2,
    queries: int = 128,
    keys: int | None = None,
    head_size: int = 64,
    value_size: int | None = None,
    dtype: Any = "float16",
    device: Any = None,
    layout: Literal["bhsd", "bshd"] = "bhsd",
    values: Design = "coded",
    logits: Logits = "even",
    seed: int = 0,
) -> tuple[Any, Any, Any]:
    """Contiguous `q`, `k` and `v` on which a fault moves the output, where ordinary random ones hide it.

    They are torch tensors if `dtype` is one of torch's or `device` is given, and otherwise NumPy arrays.
    `keys` is `queries` by default. docs/numerics.md describes the designs of `values` and `logits`.
    """
    keys, value_size = queries if keys is None else keys, head_size if value_size is None else value_size
    sizes = {"batch": batch, "heads": heads, "kv_heads": kv_heads, "queries": queries, "keys": keys}
    for name, size in (sizes | {"head_size": head_size, "value_size": value_size}).items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a whole number from 1, not {size!r}")
    if heads % kv_heads:
        raise ValueError(f"heads ({heads}) must be a multiple of kv_heads ({kv_heads})")
    of_torch = type(dtype).__module__ == "torch"
    type_name = (
        str(dtype).removeprefix("torch.") if of_torch or isinstance(dtype, str) else np.dtype(dtype).name
    )
    for name, value, choices in (
        ("dtype", type_name, DTYPES),
        ("layout", layout, ("bhsd", "bshd")),
        ("values", values, get_args(Design)),
        ("logits", logits, get_args(Logits)),
    ):
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")

    rng = np.random.default_rng(seed)
    q = shapes.queries(logits, numbers.normal(rng, batch, queries, heads, head_size))
    k = np.stack(
        [shapes.keys(logits, x, 0, keys) for x in numbers.normal(rng, batch, keys, kv_heads, head_size)]
    )
    v = np.stack([numbers.values(rng, values, keys, kv_heads, value_size) for _ in range(batch)])
    made = [(x.swapaxes(1, 2) if layout == "bhsd" else x).astype(type_name, order="C") for x in (q, k, v)]
    if of_torch or device is not None:
        made = [as_torch(x, device or "cpu") for x in made]
    return made[0], made[1], made[2]
