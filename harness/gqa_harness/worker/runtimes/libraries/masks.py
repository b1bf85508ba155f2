"""For a library that needs the causal mask or a window spelled out."""

import numpy as np
from numpy.typing import NDArray


def in_reach(
    offsets: NDArray[np.int32], rows: int, keys: int, window: int | None, ahead: int | None
) -> NDArray[np.bool_]:
    """(batch, 1, rows, keys). `ahead` is the keys that a query sees after itself, or None for all."""
    behind = offsets[:, None, None, None].astype(np.int64) + np.arange(rows)[:, None] - np.arange(keys)
    return np.asarray((behind < (window or np.inf)) & (-behind <= (np.inf if ahead is None else ahead)))
