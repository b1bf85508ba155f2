"""What kind of step GroupQueryAttention takes, and how many tokens each batch entry has in it."""

from dataclasses import dataclass

import numpy as np

from ..problem import Array
from ..rules import Attributes, Inputs, require, shaped


@dataclass(frozen=True)
class Lengths:
    """The arrays have one element for each batch entry."""

    new: Array  # real query rows
    after: Array  # tokens once the step is done
    total: int
    rows: int  # query rows, padding included
    first_prompt: bool

    @property
    def before(self) -> Array:
        return np.asarray(self.after - self.new)

    @property
    def real(self) -> Array:
        """(batch, rows): which query rows are no padding."""
        return np.asarray(np.arange(self.rows) < self.new[:, None])

    def tokens(self) -> tuple[Array, Array]:
        """The batch entry and the position of each real query token."""
        entry, row = np.nonzero(self.real)
        return entry, self.before[entry] + row


def lengths_of(
    inputs: Inputs, attributes: Attributes, batch: int, rows: int, capacity: int, appends: bool
) -> Lengths:
    require("seqlens_k" in inputs, "seqlens_k is missing")
    require("total_sequence_length" in inputs, "total_sequence_length is missing")
    seqlens, totals = inputs["seqlens_k"], inputs["total_sequence_length"]
    require(
        seqlens.size == batch and batch in seqlens.shape,
        f"seqlens_k must be [{batch}], unit dimensions aside",
    )
    require(totals.shape in ((), (1,)), "total_sequence_length must be a scalar or have the shape [1]")
    after, total = seqlens.reshape(-1).astype(np.int64) + 1, int(totals.item())
    require(
        ((after >= 1) & (after <= total)).all(), "seqlens_k + 1 must lie between 1 and total_sequence_length"
    )
    windowed = attributes.get("sliding_window_cache")
    require(
        total >= rows or (windowed and "query_seqlens" in inputs),
        "total_sequence_length must be at least the query's length",
    )

    if "query_seqlens" in inputs:
        new = shaped(inputs, "query_seqlens", batch).astype(np.int64)
        require(
            attributes.get("causal", 1) and "past_key" in inputs and appends,
            "query_seqlens needs causal=1, a past and new keys",
        )
        require(((new >= 0) & (new <= np.minimum(rows, after))).all(), "query_seqlens is out of range")
        fits = (after - new <= capacity) & (after - new + rows <= max(capacity, total))
        require(windowed or fits.all(), "the past and the padded chunk must fit the cache")
        return Lengths(new, after, total, rows, first_prompt=False)

    if not windowed:
        grows = appends and total == capacity + rows
        require(grows or total <= capacity, "total_sequence_length must fit the cache, or be past + new")
        require(
            not grows or (after - np.minimum(rows, after) <= capacity).all(), "the past must fit the cache"
        )
    if 1 < rows < total:
        require(batch == 1, "a later chunk has one batch entry, unless query_seqlens is given")
    if rows < total or windowed:
        require(
            (after >= rows).all(),
            "only a first prompt on a full cache may be padded, unless query_seqlens is given",
        )
    return Lengths(np.minimum(rows, after), after, total, rows, first_prompt=rows == total)
