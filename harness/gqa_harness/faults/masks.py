"""Faults in which keys a token sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Array, Step

from .fault import Fault, Run, attributes, on_engine, on_step

MANY = "prompt|chunk"


@dataclass
class Masked(NumpyEngine):
    # From the due mask, the queries' positions as a column, the keys' as a row, and the sequence's length.
    change: Callable[[Array, Array, Array, int], Array]

    def visible(self, step: Step, sequence: int, queries: Array, keys: Array) -> Array:
        due = super().visible(step, sequence, queries, keys)
        return self.change(due, queries[:, None], keys[None], int(step.lengths[sequence]))


def masked(change: Callable[[Array, Array, Array, int], Array]) -> Run:
    return on_engine(Masked(change))


@dataclass
class Moved(NumpyEngine):
    """The mask takes the new tokens to start somewhere else than after the past."""

    start: Callable[[Array], int]  # from the pasts of all sequences

    def visible(self, step: Step, sequence: int, queries: Array, keys: Array) -> Array:
        pasts = step.lengths - np.diff(step.starts)
        return super().visible(step, sequence, queries - pasts[sequence] + self.start(pasts), keys)


class SpareRow(NumpyEngine):
    def locate(self, step: Step, sequence: int) -> tuple[Array, Array]:
        positions, slots = super().locate(step, sequence)
        if not len(slots) or (slots[-1] + 1) % step.key_pool.cells.shape[1] == 0:
            return positions, slots
        return np.append(positions, positions[-1]), np.append(slots, slots[-1] + 1)


class WindowOfLastToken(NumpyEngine):
    def visible(self, step: Step, sequence: int, queries: Array, keys: Array) -> Array:
        due = super().visible(step, sequence, queries, keys)
        return np.asarray(due & ((keys >= step.lengths[sequence] - step.window) | (keys == queries[:, None])))


class WindowOnBothSides(NumpyEngine):
    def visible(self, step: Step, sequence: int, queries: Array, keys: Array) -> Array:
        return np.asarray(np.abs(queries[:, None] - keys) < step.window)


class WindowInDecodeOnly(NumpyEngine):
    def visible(self, step: Step, sequence: int, queries: Array, keys: Array) -> Array:
        one = np.diff(step.starts).max() == 1
        return super().visible(step if one else replace(step, window=0), sequence, queries, keys)


FAULTS = [
    Fault("the window ignored", on_step(window=lambda s: 0), ignores="window"),
    Fault("causal=0 ignored", attributes(causal=1, is_causal=1), ignores="bidirectional"),
    Fault("the causal mask left out", on_step(causal=lambda s: False), f"{MANY} -bidirectional"),
    Fault("a window one key too wide", on_step(window=lambda s: s.window + 1), "window"),
    Fault("a window one key too narrow", on_step(window=lambda s: max(s.window - 1, 1)), "window"),
    Fault("the last token's window for every token", on_engine(WindowOfLastToken()), f"window {MANY}"),
    Fault("the window cut on the right too", on_engine(WindowOnBothSides()), "window bidirectional"),
    Fault("the window masked in decodes only", on_engine(WindowInDecodeOnly()), f"window {MANY}"),
    Fault(
        "one future key visible", masked(lambda due, q, k, n: due | (k == q + 1)), f"{MANY} -bidirectional"
    ),
    Fault("each token's own key dropped", masked(lambda due, q, k, n: due & ((k != q) | (q == 0)))),
    Fault("the first key dropped", masked(lambda due, q, k, n: due & ((k != 0) | (q == 0)))),
    Fault("the middle key dropped", masked(lambda due, q, k, n: due & ((k != n // 2) | (n < 3)))),
    Fault("the last key of each tile of 64 dropped", masked(lambda due, q, k, n: due & (k % 64 != 63))),
    Fault(
        "the last, partial tile of 128 keys dropped",
        masked(lambda due, q, k, n: due & ((k < n // 128 * 128) | (n < 128))),
    ),
    Fault("key 2,048 dropped", masked(lambda due, q, k, n: due & (k != 2048))),
    Fault("keys from 4,096 on dropped", masked(lambda due, q, k, n: due & (k < 4096))),
    Fault(
        "the diagonal tile of 16 not masked",
        masked(lambda due, q, k, n: due | (k // 16 == q // 16)),
        f"{MANY} -bidirectional",
    ),
    Fault("the mask aligned to the first key, not to the past", on_engine(Moved(lambda pasts: 0)), "chunk"),
    Fault(
        "the first sequence's past in every mask",
        on_engine(Moved(lambda pasts: pasts[0])),
        "batch chunk|decode",
    ),
    Fault("one row read past the end", on_engine(SpareRow()), "static_cache|paged|batch"),
]
