"""What one output tensor must hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .numbers import Array

Role = Literal["output", "lse", "scores", "cache", "gradient"]
# The names of a tensor's axes. One is "head", or the last is "head*channel". The last of the others is
# "channel" or "key", unless there is one number for each head. The rest address a row.
Axes = tuple[str, ...]
MERGED = "head*channel"


def row_axes(axes: Axes) -> Axes:
    return tuple(axis for axis in axes if axis not in ("head", "channel", "key", MERGED))


def has_columns(axes: Axes) -> bool:
    return axes[-1] in ("channel", "key", MERGED)


def by_row(tensor: Array, axes: Axes, heads: int) -> Array:
    """A view as (the axes that address a row..., head, column)."""
    if axes[-1] == MERGED:
        return tensor.reshape(*tensor.shape[:-1], heads, tensor.shape[-1] // heads)
    rows = np.moveaxis(tensor if has_columns(axes) else tensor[..., None], axes.index("head"), -2)
    return rows if row_axes(axes) else rows[None]


@dataclass(frozen=True, kw_only=True)
class Expected:
    """Rows that are neither at `address` nor `kept` are unspecified, and may hold anything."""

    role: Role
    axes: Axes
    dtype: str
    shape: tuple[int, ...]
    address: tuple[Array, ...]  # of each row that is computed, in the order of `values`
    values: Array  # (rows, heads, columns) float64; codes, if the tensor is a quantised cache
    bound: Array
    noise: Array | None = None  # (rows, heads, 4), if the tensor is held to that too; see noise.py
    # A cache: the whole tensor as the reference leaves it, and the old rows that must keep those bits
    stored: Array | None = None
    kept: Array | None = None
    lengths: Array | None = None  # a cache: other numbers of rows that it may have
    starts: Array | None = None  # if the tokens of all sequences form one run: where each sequence begins

    @classmethod
    def computed(
        cls,
        role: Role,
        axes: Axes,
        dtype: str,
        values: Array,
        bound: Array,
        heads: int,
        specified: Array | bool = True,
        starts: Array | None = None,
        noise: Array | None = None,
    ) -> "Expected":
        """From values and bounds in the tensor's own layout. `specified` has an element for each row.

        `noise` is laid out alike, with its four numbers in the place of a head's channels.
        """
        shape, values, bound = values.shape, by_row(values, axes, heads), by_row(bound, axes, heads)
        address = np.nonzero(np.broadcast_to(specified, values.shape[:-2]))
        values, bound = _rows(values, address), _rows(bound, address)
        if noise is not None:
            noise = _rows(by_row(noise, axes if has_columns(axes) else (*axes, "channel"), heads), address)
        return cls(
            role=role,
            axes=axes,
            dtype=dtype,
            shape=shape,
            address=address,
            values=values,
            bound=bound,
            noise=noise,
            starts=starts,
        )

    def fitted(self, tensor: Array) -> Array:
        """A cache of one of the other `lengths`, in the shape that is due. Only spare rows come or go."""
        if self.lengths is None or tensor.ndim != len(self.shape) or tensor.shape == self.shape:
            return tensor
        axis = self.axes.index("row")
        due, rows = self.shape[axis], tensor.shape[axis]
        if rows not in self.lengths or tensor.shape != (*self.shape[:axis], rows, *self.shape[axis + 1 :]):
            return tensor
        fitted, common = np.zeros(self.shape, tensor.dtype), (*[slice(None)] * axis, slice(min(due, rows)))
        fitted[common] = tensor[common]
        return fitted

    def by_row(self, tensor: Array) -> Array:
        return by_row(tensor, self.axes, self.values.shape[1])

    def computed_rows(self, tensor: Array) -> Array:
        """The rows of a tensor that `values` are for."""
        rows = self.by_row(tensor)
        return rows[self.address] if self.role == "cache" else _rows(rows, self.address)

    def part(self, take: Callable[[Array], Array]) -> "Expected":
        """Some of the computed rows or heads, for `head_ratios`."""
        noise = None if self.noise is None else take(self.noise)
        return replace(self, values=take(self.values), bound=take(self.bound), noise=noise)

    @property
    def specified(self) -> Array:
        """Which rows of a cache are written or kept."""
        assert self.kept is not None
        specified = self.kept.copy()
        specified[self.address] = True
        return specified

    @property
    def row_count(self) -> int:
        """How many rows are specified."""
        return len(self.values) + (0 if self.kept is None else int(self.kept.sum()))


def _rows(rows: Array, rising_address: tuple[Array, ...]) -> Array:
    count = len(rising_address[0])
    if count == math.prod(rows.shape[:-2]):  # then a view will do
        return rows.reshape(count, *rows.shape[-2:])
    return rows[rising_address]


Expectations = dict[str, Expected]  # by the output's name
