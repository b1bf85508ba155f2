"""What an operator's front end returns: each output in the operator's own layout, with its bound."""

from dataclasses import dataclass

from .problem import Array


@dataclass(frozen=True)
class Values:
    """A computed output. A right one has `abs(actual - due) <= bound` in every specified row."""

    due: Array  # the expected values, in float64
    bound: Array
    specified: Array  # bool; broadcasts against `due`
    noise: Array | None = None  # `Bounded.noise`, with its four numbers in the place of a head's channels


@dataclass(frozen=True)
class Cache:
    """A cache after the step. Rows are addressed as (sequence or block, row).

    A right one has the new rows within `bound` of `due`, and every other specified row equal to `stored`.
    """

    stored: Array  # in the cache's type and the operator's layout
    head_major: bool  # the layout is (sequence, head, row, channel) and not (block, row, head, channel)
    specified: Array  # (sequences or blocks, rows) bool
    written: tuple[Array, Array]  # the addresses of the new rows
    due: Array  # (new rows, heads, channels) float64; codes if the cache is quantised
    bound: Array

    def by_row(self, tensor: Array) -> Array:
        """A view of a tensor of this layout as (sequence or block, row, head, channel)."""
        return tensor.swapaxes(1, 2) if self.head_major else tensor


@dataclass(frozen=True)
class Result:
    output: Values
    key_cache: Cache
    value_cache: Cache | None  # None in the LATENT layout
    scores: Values | None = None  # `output_qk`
