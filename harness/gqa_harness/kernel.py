"""Run the catalogue on a plain attention function, with `--provider kernel:MODULE:FUNCTION`.

docs/providers.md has examples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

__all__ = ["Kernel", "kernel"]

# What a function can declare, and the keyword arguments that it then gets in every call.
ARGUMENTS = {
    "float32": (),
    "float16": (),
    "bfloat16": (),
    "batch": ("query_lengths", "key_lengths"),
    "paged": ("block_table", "key_lengths"),
    "unmapped_blocks": (),
    "bidirectional": ("causal",),
    "window": ("window",),
    "softcap": ("softcap",),
    "bias": ("bias",),
    "sink": ("sink",),
    "latent": (),
}
DTYPES = ("float32", "float16", "bfloat16")
DEVICES = ("any", "cuda", "cpu", "numpy")


@dataclass(frozen=True)
class Kernel:
    """A function with its declaration. Calling it calls the function."""

    function: Callable[..., Any]
    features: frozenset[str]
    device: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def kernel(
    *features: str, device: Literal["any", "cuda", "cpu", "numpy"] = "any"
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare the types and features that `function(q, k, v, *, scale, ...)` takes.

    `q` is (batch, heads, new tokens, channels), and `k` and `v` are (batch, KV heads, keys, channels). The
    new tokens are the last of the keys. The function returns the output in the layout and type of `q`, or
    raises NotImplementedError for a call that it does not offer.

    They are torch tensors on `device`, where "any" prefers a GPU, or NumPy arrays for "numpy".
    """
    if unknown := [feature for feature in features if feature not in ARGUMENTS]:
        raise ValueError(f"a kernel cannot declare {unknown[0]!r}; choose from {', '.join(ARGUMENTS)}")
    if not set(features) & set(DTYPES):
        raise ValueError(f"a kernel must declare at least one of {', '.join(DTYPES)}")
    if device not in DEVICES:
        raise ValueError(f"a kernel's device must be one of {', '.join(DEVICES)}")
    return lambda function: Kernel(function, frozenset(features), device)
