"""A dense cache as a kernel with a fixed `block_size` gets it."""

import numpy as np

from gqa_references.problem import Array


class Paging:
    """Cuts each block into pages, and shuffles them. Without a size, all stays as it is."""

    def __init__(self, blocks: int, rows: int, size: int | None) -> None:
        self.rows, self.size = rows, size or rows
        self.pages: Array | None = None  # (blocks, pages of each)
        if size:
            each = -(-rows // size)
            self.pages = np.random.default_rng(0).permutation(blocks * each).reshape(blocks, each)

    def slots(self, slots: Array) -> Array:
        if self.pages is None:
            return slots
        block, row = np.divmod(slots, self.rows)
        return np.where(slots < 0, -1, self.pages[block, row // self.size] * self.size + row % self.size)

    def table(self, table: Array) -> Array:
        return table if self.pages is None else self.pages[table[:, 0]]

    def cut(self, cells: Array, padding: float | None) -> Array:
        if self.pages is None:
            return cells
        shape = self.pages.size * self.size, *cells.shape[2:]
        pool = np.full(shape, padding or 100, cells.dtype)  # 100 fits every type
        pool[self._all_slots()] = cells
        return pool.reshape(-1, self.size, *cells.shape[2:])

    def join(self, pool: Array) -> Array:
        return pool if self.pages is None else pool.reshape(-1, *pool.shape[2:])[self._all_slots()]

    def _all_slots(self) -> Array:
        assert self.pages is not None
        return self.slots(np.arange(len(self.pages) * self.rows)).reshape(-1, self.rows)
