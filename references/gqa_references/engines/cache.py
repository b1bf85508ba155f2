"""The specification of what comes before attention: the norm, rotary, and writing and reading the cache.

Each rule is a method, so that a seeded fault can replace exactly one.
"""

import numpy as np

from .. import bound, codes
from ..arithmetic import Precision
from ..problem import Array, Bounded, Norm, Pool, Problem, Rotary


class Caching:
    def append(self, problem: Problem) -> tuple[Bounded | None, Bounded | None]:
        """Write the new keys and values into the pools. Returns what those should now hold for them."""
        if problem.new_key is None or problem.slots is None:
            return None, None
        precision = Precision.of(problem)
        key = self.prepare(problem.new_key, problem.key_norm, problem.rotary, precision)
        key = self.store(key, problem.key_pool, problem.slots)
        if problem.new_value is None or problem.value_pool is None:
            return key, None
        value = self.prepare(problem.new_value, None, None, precision)
        return key, self.store(value, problem.value_pool, problem.slots)

    def prepared_query(self, problem: Problem) -> Array:
        if not (problem.query_norm or problem.rotary):
            return problem.query
        return self.prepare(problem.query, problem.query_norm, problem.rotary, Precision.of(problem)).expected

    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        """The norm comes first, and then rotary."""
        prepared = Bounded(x.astype(np.float64), np.zeros(x.shape))
        if norm:
            normalised = self.normalise(prepared.expected, norm)
            prepared = Bounded(normalised, bound.after_norm(precision, normalised))
        return self.rotate(prepared, rotary, precision) if rotary and len(x) else prepared

    def normalise(self, x: Array, norm: Norm) -> Array:
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        normalised: Array = x * norm.weight.astype(np.float64) / np.sqrt(mean_square + norm.epsilon)
        return normalised

    def rotate(self, x: Bounded, rotary: Rotary, precision: Precision) -> Bounded:
        """Each pair of channels (a, b) becomes (a cos - b sin, b cos + a sin)."""
        cos = rotary.cos[rotary.positions, None].astype(np.float64)
        sin = rotary.sin[rotary.positions, None].astype(np.float64)
        first, second = self.pairs(rotary)
        a = Bounded(x.expected[..., first], x.bound[..., first])
        b = Bounded(x.expected[..., second], x.bound[..., second])
        rotated = Bounded(x.expected.copy(), x.bound.copy())
        rotated.expected[..., first] = a.expected * cos - b.expected * sin
        rotated.expected[..., second] = b.expected * cos + a.expected * sin
        rotated.bound[..., first] = bound.after_rotary(precision, a, b, cos, sin)
        rotated.bound[..., second] = bound.after_rotary(precision, b, a, cos, sin)
        return rotated

    def pairs(self, rotary: Rotary) -> tuple[slice, slice]:
        """The channels that hold the first and the second number of each rotated pair."""
        start, half = rotary.offset, rotary.cos.shape[1]
        end = start + 2 * half
        if rotary.interleaved:
            return slice(start, end, 2), slice(start + 1, end, 2)
        return slice(start, start + half), slice(start + half, end)

    def store(self, new: Bounded, pool: Pool, slots: Array) -> Bounded:
        if pool.scale is not None:
            # Another code is allowed only where the error reaches across a rounding boundary.
            error = bound.before_quantising(new, pool.scale)
            low, code, high = (self.quantise(new.expected + side * error, pool) for side in (-1, 0, 1))
            new = Bounded(code, np.maximum(np.abs(high - code), np.abs(code - low)))
        stored = slots >= 0
        block, row = np.divmod(slots[stored], pool.cells.shape[1])
        pool.cells[block, row] = codes.pack(new.expected[stored], pool.cells.dtype)
        return new

    def quantise(self, x: Array, pool: Pool) -> Array:
        assert pool.scale is not None
        return codes.quantise(x, pool.scale, pool.cells.dtype)

    def locate(self, problem: Problem, sequence: int) -> tuple[Array, Array]:
        """The positions and slots of the mapped keys within reach of the sequence's queries."""
        span = problem.key_span(sequence)
        positions = np.arange(span.start, span.stop)
        column, row = np.divmod(positions, problem.block_size)
        blocks = problem.block_table[sequence, column]
        mapped = blocks >= 0
        return positions[mapped], (blocks * problem.block_size + row)[mapped]

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        block, row = np.divmod(slots, pool.cells.shape[1])
        numbers = codes.unpack(pool.cells[block, row, head])
        return numbers if pool.scale is None else numbers * pool.scale[head]
