"""The piece of a problem that the NumPy engine works on at one time, so that memory grows with the length."""

from dataclasses import dataclass

from .problem import Array


@dataclass(frozen=True)
class Tile:
    """Some query tokens of one sequence, in the heads that share a KV head, and the keys near them."""

    sequence: int
    tokens: Array  # (tokens,) their indices in the problem's query
    heads: Array  # (heads,)
    columns: slice  # which of the keys that were read for the sequence
    query_positions: Array  # (tokens,)
    key_positions: Array  # (keys,)
    query: Array  # (tokens, heads, H)
    keys: Array  # (keys, H)
    values: Array  # (keys, Hv)
    visible: Array  # (tokens, heads or 1, keys) bool


@dataclass(frozen=True)
class Weighed:
    """The stages of attention on a tile. The first three are (tokens, heads, keys)."""

    product: Array  # s: scale * q . k
    logits: Array  # x: after the cap and the bias, before the mask
    weights: Array  # p
    output: Array  # o: (tokens, heads, Hv)


@dataclass(frozen=True)
class Backward:
    """The stages of the backward pass on a tile. engines/backward.py has the formulas."""

    dweights: Array  # (tokens, heads, keys)
    delta: Array  # (tokens, heads, 1): dout . output
    dlogits: Array
    slope: Array  # of the cap, or 1
    dq: Array  # (tokens, heads, H)
    dk: Array  # (keys, H): these tokens' part
    dv: Array
    dsink: Array  # (tokens, heads)
    dbias: Array  # (tokens, heads, keys)


def matmul(a: Array, b: Array) -> Array:
    """(tokens, heads, i) times (i, j), as one matrix product."""
    tokens, heads, inner = a.shape
    product: Array = a.reshape(tokens * heads, inner) @ b
    return product.reshape(tokens, heads, b.shape[1])
