"""The one form that both operators are lowered to, and that every engine computes.

Letters: n query tokens, m new keys (n or 0), B sequences, N query heads, K KV heads, H channels.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Pool:
    """Cached keys or values. A dense cache is a pool with one block per sequence."""

    cells: Array  # (blocks, rows, K, H), or H/2 for int4; may be a transposed view
    scale: Array | None = None  # (K, H) float32 if the cells are codes


@dataclass(frozen=True)
class Norm:
    weight: Array  # (H,)
    epsilon: float


@dataclass(frozen=True)
class Rotary:
    cos: Array  # (positions, rotated channels / 2)
    sin: Array
    positions: Array  # (n,) int64
    interleaved: bool = False
    offset: int = 0  # first rotated channel


@dataclass(frozen=True)
class Step:
    """New tokens of several sequences, and the cache that they join and then read.

    The tokens `starts[b]:starts[b + 1]` are the last ones of sequence b, which has `lengths[b]` keys.
    """

    query: Array  # (n, N, H); its type is the activation type
    key: Array  # (m, K, H)
    value: Array | None  # (m, K, H); None, like `value_pool`, if the values are the keys' first channels
    key_pool: Pool
    value_pool: Pool | None
    value_size: int
    starts: Array  # (B + 1,) int64
    lengths: Array  # (B,) int64
    block_table: Array  # (B, columns) int64; keys under a -1 are masked
    slots: Array  # (m,) int64: block * rows + row of each new key; -1 stores nothing
    scale: float
    causal: bool = True
    window: int = 0  # keys seen, the token's own included; 0 for all
    softcap: float = 0.0
    bias: Array | None = None  # (n, N or 1, at least the longest length)
    sink: Array | None = None  # (N,) float64
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    rotary: Rotary | None = None
    scores: int = 0  # also return 1: the logits, 2: the weights


@dataclass(frozen=True)
class Bounded:
    """True values in float64, and how far from each a right implementation may land."""

    due: Array
    bound: Array


@dataclass(frozen=True)
class Outcome:
    output: Bounded  # (n, N, value_size)
    key: Bounded  # (m, K, H): the new keys as the cache should hold them, codes if it is quantised
    value: Bounded | None
    scores: Bounded | None  # (n, N, longest length); 0 where masked


class Engine(Protocol):
    def run(self, step: Step) -> Outcome:
        """Write the new keys and values into the step's pools, in place, and attend."""
