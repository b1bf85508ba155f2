"""GroupQueryAttention's cache: growing, static, or windowed."""

import numpy as np

from .. import codes, rules
from ..problem import Array, Bounded, Pool
from ..result import Cache
from ..rules import Attributes, Inputs, require, shaped
from .lengths import Lengths


def resident(length: Array, capacity: int, window: int) -> Array:
    """How many of a sequence's last tokens a windowed cache holds. It evicts a whole stride at a time."""
    stride = capacity - window + 1
    evictions = -(-np.maximum(length - capacity, 0) // stride)
    rows: Array = length - stride * evictions
    return rows


def past_of(inputs: Inputs, attributes: Attributes, key: Array) -> tuple[Array, Array]:
    """The past keys and values as (entry, row, head, channel)."""
    past_key = past_value = key[:, :0]
    if rules.both(inputs, "past_key", "past_value"):
        past_key = shaped(inputs, "past_key", len(key), key.shape[2], None, None).swapaxes(1, 2)
        past_value = shaped(inputs, "past_value", *inputs["past_key"].shape).swapaxes(1, 2)
    bits = 0 if past_key.dtype not in codes.CODE_RANGE else 4 if past_key.dtype == codes.INT4 else 8
    require(
        attributes.get("kv_cache_bit_width", 0) == bits, f"kv_cache_bit_width must be {bits} for this cache"
    )
    if attributes.get("sliding_window_cache"):
        require(
            0 < (rules.window_of(attributes) or 0) <= past_key.shape[1],
            "a windowed cache must hold a whole window",
        )
        require(key.shape[1], "a windowed cache needs new keys")
        require(not attributes.get("qk_output"), "a windowed cache has no output_qk")
        require(
            key.shape[3] * bits % 128 == 0, "a windowed quantised cache needs rows of a multiple of 16 bytes"
        )
    return past_key, past_value


class CacheRows:
    """Which token lies in which row, while the step runs and in the present that it leaves.

    A windowed cache is worked on with room for all the new rows, and cut back to its capacity afterwards.
    """

    def __init__(self, lengths: Lengths, capacity: int, evicting_window: int | None, appends: bool) -> None:
        self.room = self.present_rows = max(capacity, lengths.total)
        # For each entry, the tokens that were evicted before this step, and those that it evicts
        self.evicted, self.evicting = np.zeros((2, len(lengths.new)), np.int64)
        if evicting_window:
            self.room, self.present_rows = capacity + lengths.rows, capacity
            self.evicted = lengths.before - resident(lengths.before, capacity, evicting_window)
            self.evicting = lengths.after - resident(lengths.after, capacity, evicting_window) - self.evicted
        self.held = lengths.after - self.evicted
        entry, position = (x if appends else x[:0] for x in lengths.tokens())
        self.new_entry, self.new_row = entry, position - self.evicted[entry]

    @property
    def slots(self) -> Array:
        return np.asarray(self.new_entry * self.room + self.new_row)

    def with_room(self, past: Array) -> Array:
        """A copy of the past with room for the new rows, laid out in memory like the operator's cache."""
        batch, capacity, heads, width = past.shape
        cells = np.zeros((batch, heads, self.room, width), past.dtype).swapaxes(1, 2)
        cells[:, :capacity] = past
        return cells

    def present(self, pool: Pool | None, new: Bounded | None) -> Cache:
        assert pool is not None and new is not None  # noqa: PT018
        cells, rows = pool.cells, np.arange(self.present_rows)
        if self.room != self.present_rows:
            kept_rows = np.minimum(self.evicting[:, None] + rows, self.room - 1)
            cells = cells[np.arange(len(cells))[:, None], kept_rows]
        row = self.new_row - self.evicting[self.new_entry]
        stays = row >= 0
        return Cache(
            stored=cells.swapaxes(1, 2),
            head_major=True,
            specified=rows < (self.held - self.evicting)[:, None],
            written=(self.new_entry[stays], row[stays]),
            due=new.expected[stays],
            bound=new.bound[stays],
        )
