"""Q and K whose logits have a shape. docs/numerics.md says what each one shows.

A quarter of a head's channels, the last, add a level to each logit. The others stay standard normal.
"""

import numpy as np

from gqa_references.problem import Array

from ..cases.schema import Logits

PEAKED = 4  # the spread
# Just beyond what float32's exp can hold, since code that rounds its logits to bfloat16 cannot be judged
# much further out. The deep ones lie below any finite number that stands for minus infinity in 16 bits.
LEVELS = {"high": 92, "low": -92, "deep": -1.2e5, "lone": -1e5, "rising": -400, "falling": -400}
# The heads take turns. Steep ramps overflow, and gentle ones spread the weight over tiles and splits.
STEEPNESS = np.array([1, 1 / 4, 1 / 20, 1 / 100])


def queries(shape: Logits, q: Array) -> Array:
    """From standard normal numbers of (..., head, channel)."""
    if shape not in LEVELS:
        return q if shape == "even" else (q.astype(np.float32) * PEAKED).astype(q.dtype)
    share = np.resize(STEEPNESS, q.shape[-2])[:, None] if shape in ("rising", "falling") else 1
    return _levelled(q, share * _root(shape, q.shape[-1]) * _uneven(q.shape[-1]))


def keys(shape: Logits, k: Array, first: int, length: int) -> Array:
    """From those of (token, head, channel), for the positions from `first` on among `length`."""
    if shape not in LEVELS:
        return k
    positions = (first + np.arange(len(k)))[:, None, None]
    along = positions / max(length - 1, 1)
    # The first key and the middle one stand so far above the others that no rounding matters.
    lone = np.select([positions == 0, positions == length // 2], [0.95, 0.9], 1)
    share = {"rising": 1 - along, "falling": along, "lone": lone}.get(shape, 1) * np.sign(LEVELS[shape])
    return _levelled(k, share * _root(shape, k.shape[-1]) / _uneven(k.shape[-1]))


def _uneven(size: int) -> Array:
    """A factor for each levelling channel, so that no two are rounded alike."""
    channel = np.arange(max(size // 4, 1))
    return np.asarray((-1) ** channel * (0.75 + channel * 0.618 % 1 / 2))


def _root(shape: Logits, size: int) -> float:
    """What Q and K each hold in such a channel, under the default scale."""
    return float(np.sqrt(abs(LEVELS[shape]) * size**0.5 / len(_uneven(size))))


def _levelled(x: Array, level: Array) -> Array:
    x = x.copy()
    x[..., -level.shape[-1] :] = level
    return x
