"""Ruling faults out on one token and one head, at a small share of the cost of a reference.

All faults run on one problem. What most of them leave alone is worked out once: the rows that the step
writes, and the head's keys and values in float64.
"""

import functools
from dataclasses import replace

import numpy as np

from gqa_references.arithmetic import Precision
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Bounded, Norm, Pool, Problem, Rotary, Solution

from ..faults.fault import NONSENSE

# What decides the rows that a step writes: an engine's methods, and a problem's fields
WRITING = ("prepare", "normalise", "rotate", "pairs", "store", "quantise")
WRITTEN = ("new_key", "new_value", "slots", "key_pool", "value_pool", "key_norm", "rotary")


class Screen:
    def __init__(self, problem: Problem, token: int, head: int) -> None:
        """It writes to the problem's pools."""
        self.problem, self.token, self.head = problem, token, head
        self.overwritten: list[tuple[Array, tuple[Array, ...], Array]] = []  # cells, where, what they held
        self.holds_true_rows = False
        self.reads: dict[tuple[int, ...], tuple[Array, Array]] = {}  # of the true engine: slots, numbers
        self.settled = False
        self.truth = self.output(NumpyEngine())
        self.settled = True

    def output(self, engine: NumpyEngine) -> Array | None:
        """The token's and head's output, or None if the engine's fault makes no sense here."""
        kind: type = type(engine)
        glancing: _Glancing = object.__new__(_glancing(kind))
        vars(glancing).update(vars(engine), screen=self)
        glancing.only_tokens, glancing.only_heads = np.array([self.token]), np.array([self.head])
        try:
            return np.array(glancing.run(self.problem).output.expected[self.token, self.head])
        except NONSENSE:
            return None

    def undo_writes(self) -> None:
        while self.overwritten:
            cells, where, held = self.overwritten.pop()
            cells[where] = held


@functools.cache
def _glancing(kind: type) -> type["_Glancing"]:
    """The fault's class comes first, so its `super()` leads to ours."""
    return _Glancing if kind is NumpyEngine else type(kind.__name__, (kind, _Glancing), {})


class _Glancing(NumpyEngine):
    screen: Screen
    query: Array | None = None
    own_slots: tuple[Array, ...] = ()  # those that it has written otherwise than the true engine

    def run(self, problem: Problem) -> Solution:
        """Without bounds, scores and the log-sum-exp."""
        assert self.only_tokens is not None
        self.query = problem.query
        self.append(problem)
        query = self.prepared_query(problem)
        output = np.zeros((*query.shape[:2], problem.value_size))
        sequence = int(problem.query_starts.searchsorted(self.screen.token, side="right")) - 1
        positions, slots = self.locate(problem, sequence)
        for head in self._kv_heads(problem):
            keys, values = self._keys_and_values(problem, slots, head)
            for tile in self._tiles(
                problem, sequence, self.only_tokens, head, query, positions, keys, values
            ):
                output[tile.tokens[:, None], tile.heads] = self.attend(problem, tile).output
        return Solution(output=Bounded(output, np.zeros(output.shape)))

    def append(self, problem: Problem) -> tuple[None, None]:
        screen = self.screen
        true = all(getattr(type(self), name) is getattr(_Glancing, name) for name in WRITING) and all(
            getattr(problem, name) is getattr(screen.problem, name) for name in WRITTEN
        )
        if not (true and screen.holds_true_rows):
            screen.holds_true_rows = False
            screen.undo_writes()
            super().append(problem)
            screen.holds_true_rows = true
        if not true:
            self.own_slots = tuple(each.slots for each in (problem, screen.problem) if each.slots is not None)
        return None, None

    def store(self, new: Bounded, pool: Pool, slots: Array) -> Bounded:
        where = np.divmod(slots[slots >= 0], pool.cells.shape[1])
        self.screen.overwritten.append((pool.cells, where, pool.cells[where]))
        return super().store(new, pool, slots)

    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        if x is not self.query:
            return super().prepare(x, norm, rotary, precision)
        token = self.only_tokens
        rotary = rotary and replace(rotary, positions=rotary.positions[token])
        one = super().prepare(x[token], norm, rotary, precision)
        return Bounded(np.broadcast_to(one.expected, x.shape), np.broadcast_to(one.bound, x.shape))

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        key, reads = (id(pool.cells), id(pool.scale), head), self.screen.reads
        if not self.screen.settled:
            reads[key] = slots, super().read(pool, slots, head)
        if key not in reads or not np.array_equal(slots, reads[key][0]):
            return super().read(pool, slots, head)
        numbers = reads[key][1]
        if self.own_slots:
            numbers, changed = numbers.copy(), np.isin(slots, np.concatenate(self.own_slots))
            numbers[changed] = super().read(pool, slots[changed], head)
        return numbers
