"""Run the catalogue on a plain attention function, with `--provider kernel:MODULE:FUNCTION`.

docs/kernels.md has an example, and the meaning of each declaration.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

__all__ = ["Kernel", "kernel"]

DTYPES = ("float32", "float16", "bfloat16")
# What a function can declare, and the keyword arguments that it then gets in every call.
ARGUMENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(DTYPES, ()),
    # Sequences and memory
    "batch": ("query_lengths", "key_lengths"),
    "varlen": ("query_starts", "key_lengths"),
    "paged": ("block_table", "key_lengths"),
    "unmapped_blocks": (),
    "any_block_size": (),
    "finite_padding": (),
    "strided": (),
    "latent": (),
    "value_size": (),
    # The cache
    "append": ("new_k", "new_v", "slots"),
    "rotary": ("cos", "sin", "positions", "interleaved"),
    "rotary_offset": ("rotary_offset",),
    "int8_cache": ("k_scale", "v_scale"),
    "float8_cache": ("k_scale", "v_scale"),
    "float8_query": ("q_scale", "dtype"),
    # Which keys a query sees
    "bidirectional": ("causal",),
    "window": ("window",),
    "window_right": ("window_right",),
    "query_offsets": ("query_offsets",),
    "top_left": (),
    "mask": ("mask",),
    "tree_mask": ("tree_mask",),
    "empty_rows": (),
    # From products to weights
    "softcap": ("softcap",),
    "bias": ("bias",),
    "alibi": ("alibi",),
    "sink": ("sink",),
    # Results
    "lse": (),
    "out": ("out",),
    "deterministic": (),
    "batch_invariant": (),
}
# A declaration that means nothing without one of some others
NEEDS = {
    "any_block_size": ("paged",),
    "finite_padding": ("paged",),
    "append": ("paged",),
    "rotary": ("append",),
    "rotary_offset": ("rotary",),
    "float8_query": ("float8_cache",),
    "window_right": ("bidirectional",),
    "batch_invariant": ("batch", "varlen"),
}
# Those of gqa_references.arithmetic, which a worker may not be able to import
ARITHMETIC = (
    "float32_logits",
    "tf32",
    "narrow_softmax",
    "float16_output_sum",
    "float16_sums",
    "float8_weights",
)
DEVICES = ("any", "cuda", "cpu", "numpy")


@dataclass(frozen=True)
class Kernel:
    """A function with its declaration. Calling it calls the function."""

    function: Callable[..., Any]
    features: frozenset[str]
    device: str
    block_size: int | None = None
    arithmetic: frozenset[str] = frozenset()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def kernel(
    *features: str,
    device: Literal["any", "cuda", "cpu", "numpy"] = "any",
    block_size: int | None = None,
    arithmetic: str | Iterable[str] = (),
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare the types and features that `function(q, k, v, *, scale, ...)` takes.

    `q` is (batch, heads, new tokens, channels), and `k` and `v` are (batch, KV heads, keys, channels). The
    new tokens are the last of the keys. The function returns the output in the layout and type of `q`, or
    raises NotImplementedError for a call that it does not offer.

    They are torch tensors on `device`, where "any" prefers a GPU, or NumPy arrays for "numpy".
    With `paged`, a dense cache is one block for each sequence, or is cut into blocks of `block_size` rows.
    `arithmetic` names the ways in which it is more or less exact than the default; see docs/numerics.md.
    """
    if unknown := [feature for feature in features if feature not in ARGUMENTS]:
        raise ValueError(f"a kernel cannot declare {unknown[0]!r}; choose from {', '.join(ARGUMENTS)}")
    if not set(features) & set(DTYPES):
        raise ValueError(f"a kernel must declare at least one of {', '.join(DTYPES)}")
    for feature in features:
        if feature in NEEDS and set(features).isdisjoint(NEEDS[feature]):
            needed = " or ".join(map(repr, NEEDS[feature]))
            raise ValueError(f"a kernel that declares {feature!r} must declare {needed} too")
    if {"top_left", "query_offsets"} <= set(features):
        raise ValueError("'query_offsets' covers 'top_left', where every offset is 0; declare only one")
    if device not in DEVICES:
        raise ValueError(f"a kernel's device must be one of {', '.join(DEVICES)}")
    if block_size is not None and not (
        "paged" in features and isinstance(block_size, int) and block_size > 0
    ):
        raise ValueError("a kernel's block_size must be a positive whole number, and needs 'paged'")
    kinds = frozenset([arithmetic] if isinstance(arithmetic, str) else arithmetic)
    if unknown := sorted(kinds.difference(ARITHMETIC)):
        raise ValueError(f"no arithmetic is called {unknown[0]!r}; choose from {', '.join(ARITHMETIC)}")
    return lambda function: Kernel(function, frozenset(features), device, block_size, kinds)
