"""Run the catalogue on a plain attention function, with `--provider kernel:MODULE:FUNCTION`.

docs/kernels.md has an example, and the meaning of each declaration.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .features import DECLARATIONS, DTYPES, FEATURES

__all__ = ["Kernel", "kernel"]

# Those of gqa_references.arithmetic, which a worker may not be able to import
ARITHMETIC = (
    "float32_logits",
    "tf32",
    "narrow_softmax",
    "float16_output_sum",
    "float16_sums",
    "float8_weights",
    "int8_query",
)
DEVICES = ("any", "cuda", "cpu", "numpy")
WIDEST_HEAD = 4096
# A limit that means nothing without one of some declarations
NEEDS = {"block_sizes": ("paged",), "batch_sizes": ("batch", "varlen")}
CONFLICTS = (
    ("autograd", "gradients"),
    ("autograd", "append"),
    ("gradients", "append"),
    ("packed_keys", "paged"),
)

Sizes = Iterable[int] | None


@dataclass(frozen=True)
class Kernel:
    """A function with its declaration. Calling it calls the function."""

    function: Callable[..., Any]
    features: frozenset[str]
    device: str
    block_size: int | None = None
    arithmetic: frozenset[str] = frozenset()
    limits: Mapping[str, Sequence[Any]] = field(default_factory=dict, hash=False)
    without: tuple[tuple[str, ...], ...] = ()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def kernel(
    *features: str,
    device: Literal["any", "cuda", "cpu", "numpy"] = "any",
    block_size: int | None = None,
    arithmetic: str | Iterable[str] = (),
    head_sizes: Iterable[int | tuple[int, int]] | None = None,
    groups: Sizes = None,
    kv_heads: Sizes = None,
    block_sizes: Sizes = None,
    batch_sizes: Sizes = None,
    query_lengths: Sizes = None,
    key_lengths: Sizes = None,
    without: Iterable[str | Iterable[str]] = (),
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare the types and features that `function(q, k, v, *, scale, ...)` takes.

    `q` is (batch, heads, new tokens, channels), and `k` and `v` are (batch, KV heads, keys, channels). The
    new tokens are the last of the keys. The function returns the output in the layout and type of `q`, or
    raises NotImplementedError for a call that it does not offer.

    They are torch tensors on `device`, where "any" prefers a GPU, or NumPy arrays for "numpy".
    With `paged`, a dense cache is one block for each sequence, or is cut into blocks of `block_size` rows.
    `arithmetic` names the ways in which it is more or less exact than the default; see docs/numerics.md.

    The limits, from `head_sizes` to `key_lengths`, are each a list or a range of the only sizes that it
    takes. `without` names features that it does not take, such as "decode", or tuples of features that it
    does not take together; "-window" in a tuple stands for no window. The catalogue is fitted to all of this.
    """
    given = {
        "head_sizes": head_sizes, "groups": groups, "kv_heads": kv_heads, "block_sizes": block_sizes,
        "batch_sizes": batch_sizes, "query_lengths": query_lengths, "key_lengths": key_lengths,
    }  # fmt: skip
    limits = {name: _limit(name, sizes) for name, sizes in given.items() if sizes is not None}
    _check_words("a kernel cannot declare", features, DECLARATIONS)
    if not set(features) & set(DTYPES):
        raise ValueError(f"a kernel must declare at least one of {', '.join(DTYPES)}")
    needs = {name: DECLARATIONS[name].needs for name in features} | {
        name: NEEDS.get(name, ()) for name in limits
    }
    for name, needed in needs.items():
        if needed and set(features).isdisjoint(needed):
            raise ValueError(
                f"a kernel that declares {name!r} must declare {' or '.join(map(repr, needed))} too"
            )
    if {"top_left", "query_offsets"} <= set(features):
        raise ValueError("'query_offsets' covers 'top_left', where every offset is 0; declare only one")
    for pair in CONFLICTS:
        if set(pair) <= set(features):
            raise ValueError(f"a kernel cannot declare both {pair[0]!r} and {pair[1]!r}")
    if "autograd" in features and device == "numpy":
        raise ValueError("'autograd' needs torch tensors; with device='numpy', declare 'gradients'")
    if device not in DEVICES:
        raise ValueError(f"a kernel's device must be one of {', '.join(DEVICES)}")
    if "block_sizes" in limits and block_size is None:
        block_size = limits["block_sizes"][0]
    if block_size is not None and not ("paged" in features and _is_size(block_size)):
        raise ValueError("a kernel's block_size must be a positive whole number, and needs 'paged'")
    if block_size not in limits.get("block_sizes", [block_size]):
        raise ValueError("a kernel's block_size must be one of its block_sizes")
    kinds, lacked = frozenset(_words(arithmetic)), tuple(map(_words, _words(without)))
    _check_words("no arithmetic is called", kinds, ARITHMETIC)
    _check_words(
        "without: no feature is called",
        [str(name).removeprefix("-") for each in lacked for name in each or [""]],
        FEATURES,
    )
    return lambda function: Kernel(function, frozenset(features), device, block_size, kinds, limits, lacked)


def _words(words: Any) -> tuple[Any, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


def _check_words(cause: str, words: Iterable[str], valid: Iterable[str]) -> None:
    for word in words:
        if word not in valid:
            raise ValueError(f"{cause} {word!r}; choose from {', '.join(valid)}")


def _is_size(size: object) -> bool:
    return isinstance(size, int) and not isinstance(size, bool) and size > 0


def _limit(name: str, sizes: Any) -> Sequence[Any]:
    if isinstance(sizes, range) and sizes.step > 0 and (sizes := sizes[sizes.start == 0 :]) and sizes[0] > 0:
        return tuple(n for n in sizes[:WIDEST_HEAD] if n <= WIDEST_HEAD) if name == "head_sizes" else sizes
    listed = [
        tuple(n) if isinstance(n, list) else n for n in (sizes if isinstance(sizes, Iterable) else [sizes])
    ]
    pairs = [n for n in listed if name == "head_sizes" and isinstance(n, tuple) and len(n) == 2]
    plain = [n for n in listed if n not in pairs]
    if not listed or not all(map(_is_size, [*plain, *(n for pair in pairs for n in pair)])):
        raise ValueError(f"{name} must be a list or a range of whole numbers from 1, not {sizes!r}")
    return (
        *sorted({*plain, *(k for k, v in pairs if k == v)}),
        *sorted({(k, v) for k, v in pairs if k != v}),
    )
