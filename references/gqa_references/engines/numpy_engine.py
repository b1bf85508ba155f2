"""The specification: one step of attention in float64, and the error that each value may have."""

from dataclasses import dataclass

import numpy as np

from .. import codes
from ..precision import DRIFT, FLIPS, RECIPROCAL, Precision
from ..step import Array, Bounded, Norm, Outcome, Pool, Rotary, Step

# Query rows are taken in blocks of about this many logits, so memory grows with the length alone.
BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Keys:
    """What one KV head of one sequence offers to this step's queries."""

    positions: Array  # (T,) rising
    keys: Array  # (T, H)
    values: Array  # (T, value_size)
    # (T,) how far the keys and values that a right kernel stored in this step may be from ours
    key_doubt: Array
    value_doubt: Array


class NumpyEngine:
    """Each rule of the contract is a method, so that a seeded fault can replace exactly one."""

    def run(self, step: Step) -> Outcome:
        precision = Precision.of(step)
        query = self.prepare(step.query, step.query_norm, step.rotary, precision).due
        key = self.prepare(step.key, step.key_norm, step.rotary, precision)
        key = self.store(key, step.key_pool, step.slots)
        key_doubt = FLIPS * norm4(doubt(key, step.key_pool)) * (step.key_pool.scale is not None)
        if step.value is None or step.value_pool is None:
            value, value_doubt = None, doubt(key, step.key_pool)[..., : step.value_size]
        else:
            value = self.store(self.prepare(step.value, None, None, precision), step.value_pool, step.slots)
            value_doubt = doubt(value, step.value_pool)
        output, scores = self.attend(step, query, key_doubt, value_doubt.max(axis=-1), precision)
        return Outcome(output, key, value, scores)

    # New tokens: norm, rotary, and the write to the cache

    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        x = x.astype(np.float64)
        bound = np.zeros_like(x)  # what is only copied must be exact
        if norm:
            x = self.normalise(x, norm)
            bound = 2 * precision.relative * np.abs(x) + 2 * precision.tiny
        if rotary and len(x):
            first, second = self.pairs(rotary)
            cos = rotary.cos[rotary.positions, None].astype(np.float64)
            sin = rotary.sin[rotary.positions, None].astype(np.float64)
            a, b = x[..., first].copy(), x[..., second].copy()
            x[..., first], x[..., second] = a * cos - b * sin, b * cos + a * sin
            # Both products and their sum may be rounded, so the error follows the terms and not the sum.
            a = bound[..., first] + 2 * precision.relative * np.abs(a)
            b = bound[..., second] + 2 * precision.relative * np.abs(b)
            bound[..., first] = a * np.abs(cos) + b * np.abs(sin) + 3 * precision.tiny
            bound[..., second] = b * np.abs(cos) + a * np.abs(sin) + 3 * precision.tiny
        return Bounded(x, bound)

    def normalise(self, x: Array, norm: Norm) -> Array:
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        normalised: Array = x * norm.weight.astype(np.float64) / np.sqrt(mean_square + norm.epsilon)
        return normalised

    def pairs(self, rotary: Rotary) -> tuple[slice, slice]:
        """The channels that hold the first and the second number of each rotated pair."""
        start, half = rotary.offset, rotary.cos.shape[1]
        end = start + 2 * half
        if rotary.interleaved:
            return slice(start, end, 2), slice(start + 1, end, 2)
        return slice(start, start + half), slice(start + half, end)

    def store(self, new: Bounded, pool: Pool, slots: Array) -> Bounded:
        """Write the new rows, and say what the cache should now hold for them."""
        if pool.scale is not None:
            inexact = np.frexp(np.abs(pool.scale))[0] != 0.5
            slack = new.bound + RECIPROCAL * np.abs(new.due) * inexact
            # Another code is allowed only where the slack reaches across a rounding boundary.
            low, due, high = (self.quantise(new.due + side * slack, pool) for side in (-1, 0, 1))
            new = Bounded(due, np.maximum(np.abs(high - due), np.abs(due - low)))
        kept = slots >= 0
        pool.cells[np.divmod(slots[kept], pool.cells.shape[1])] = codes.pack(new.due[kept], pool.cells.dtype)
        return new

    def quantise(self, x: Array, pool: Pool) -> Array:
        assert pool.scale is not None
        return codes.quantise(x, pool.scale, pool.cells.dtype)

    # Reading the cache

    def locate(self, step: Step, sequence: int) -> tuple[Array, Array]:
        """Positions and slots of the mapped keys that any of the sequence's new tokens can see."""
        length, rows = step.lengths[sequence], step.key_pool.cells.shape[1]
        first_token = length - (step.starts[sequence + 1] - step.starts[sequence])
        positions = np.arange(max(0, first_token - step.window + 1) if step.window else 0, length)
        blocks = step.block_table[sequence, positions // rows]
        return positions[blocks >= 0], (blocks * rows + positions % rows)[blocks >= 0]

    def read(self, pool: Pool, slots: Array, head: int) -> Array:
        block, row = np.divmod(slots, pool.cells.shape[1])
        numbers = codes.unpack(pool.cells[block, row, head])
        return numbers if pool.scale is None else numbers * pool.scale[head]

    def group(self, step: Step, head: int) -> Array:
        """The query heads that read a KV head."""
        size = step.query.shape[1] // step.key_pool.cells.shape[2]
        return np.arange(head * size, (head + 1) * size)

    # Attention

    def attend(
        self, step: Step, query: Array, key_doubt: Array, value_doubt: Array, precision: Precision
    ) -> tuple[Bounded, Bounded | None]:
        output = zeros(*query.shape[:2], step.value_size)
        scores = zeros(*query.shape[:2], step.lengths.max()) if step.scores else None
        blocks, rows, kv_heads, _ = step.key_pool.cells.shape
        # The new token that each slot holds. Old slots point at an added last row, which has no doubt.
        writer = np.full(blocks * rows + 1, -1)
        writer[step.slots] = np.arange(len(step.slots))
        doubts = np.concatenate([np.stack([key_doubt, value_doubt]), np.zeros((2, 1, kv_heads))], axis=1)
        for sequence in np.flatnonzero(np.diff(step.starts)).tolist():
            positions, slots = self.locate(step, sequence)
            for head in range(kv_heads):
                keys = self.read(step.key_pool, slots, head)
                values = self.read(step.value_pool, slots, head) if step.value_pool else keys
                offer = Keys(positions, keys, values[:, : step.value_size], *doubts[:, writer[slots], head])
                self.attend_group(
                    step, query, sequence, self.group(step, head), offer, precision, output, scores
                )
        return output, scores

    def attend_group(
        self,
        step: Step,
        query: Array,
        sequence: int,
        heads: Array,
        offer: Keys,
        precision: Precision,
        output: Bounded,
        scores: Bounded | None,
    ) -> None:
        relative, tiny = precision.relative, precision.tiny
        key_error = abs(step.scale) * (precision.spread * norm4(offer.keys) + offer.key_doubt)
        magnitudes = np.abs(offer.values)
        # Subnormals: the output may be rounded twice, and the weights are each rounded at random.
        underflow = tiny * (2.5 + 3 * np.sqrt(np.einsum("jc,jc->c", magnitudes, magnitudes)))
        start, end = step.starts[sequence : sequence + 2]
        block = max(8, BLOCK_CELLS // max(1, len(heads) * len(offer.positions)))
        for first in range(start, end, block):
            tokens = np.arange(first, min(first + block, end))
            rows = np.ix_(tokens, heads)
            visible = self.visible(step, sequence, step.lengths[sequence] - end + tokens, offer.positions)[
                :, None
            ]
            bias = None if step.bias is None else self.bias(step, tokens, heads, offer.positions)

            product = self.product(step, query[rows], offer.keys)  # (tokens, heads, keys)
            logits = self.logits(step, product, bias)
            weights = self.softmax(
                np.where(visible, logits, -np.inf), None if step.sink is None else step.sink[heads]
            )
            due = self.mix(weights, offer.values)

            # The bound. An error e in a logit moves the output by at most weight * e * (|value| + |output|).
            size = np.maximum(
                np.abs(product), np.abs(logits), where=logits > -np.inf, out=np.zeros_like(logits)
            )
            logit_error = relative * size + norm4(query[rows])[..., None] * key_error
            moved = weights * logit_error
            all_moved = moved.sum(axis=-1, keepdims=True)
            output.due[rows] = due
            output.bound[rows] = (
                matmul(moved + relative * weights, magnitudes)
                + np.abs(due) * (all_moved + relative + DRIFT * visible.sum(axis=-1, keepdims=True))
                + matmul(weights, offer.value_doubt[:, None])
                + underflow
            )
            if scores:
                cells = np.ix_(tokens, heads, offer.positions)
                if step.scores == 1:
                    due, bound = logits, logit_error + relative * size
                else:
                    due, bound = weights, moved + weights * (all_moved + 2 * relative)
                scores.due[cells] = np.where(visible, due, 0)
                scores.bound[cells] = np.where(visible, bound + 2 * tiny, 0)

    def visible(self, step: Step, sequence: int, queries: Array, keys: Array) -> Array:
        """Whether the token at each position in `queries` sees the key at each position in `keys`."""
        behind = queries[:, None] - keys
        seen: Array = behind >= 0 if step.causal else np.ones(behind.shape, bool)
        return seen & (behind < step.window) if step.window else seen

    def bias(self, step: Step, tokens: Array, heads: Array, keys: Array) -> Array:
        assert step.bias is not None
        return np.asarray(step.bias[np.ix_(tokens, heads % step.bias.shape[1], keys)], np.float64)

    def product(self, step: Step, query: Array, keys: Array) -> Array:
        return matmul(step.scale * query, keys.T)

    def logits(self, step: Step, product: Array, bias: Array | None) -> Array:
        """The cap comes first, and then the bias."""
        capped = step.softcap * np.tanh(product / step.softcap) if step.softcap else product
        return capped if bias is None else capped + bias

    def softmax(self, logits: Array, sink: Array | None) -> Array:
        """A sink is one more logit, with no value. A row that sees nothing has weights of 0."""
        extra = -np.inf if sink is None else sink[:, None]
        top = np.maximum(logits.max(axis=-1, keepdims=True, initial=np.finfo(np.float64).min), extra)
        weights: Array = np.exp(logits - top)
        total = weights.sum(axis=-1, keepdims=True) + np.exp(extra - top)
        weights /= np.where(total == 0, 1, total)
        return weights

    def mix(self, weights: Array, values: Array) -> Array:
        return matmul(weights, values)


def matmul(a: Array, b: Array) -> Array:
    """(tokens, heads, i) times (i, j), as one matrix product."""
    tokens, heads, inner = a.shape
    product: Array = a.reshape(tokens * heads, inner) @ b
    return product.reshape(tokens, heads, b.shape[1])


def norm4(x: Array) -> Array:
    """The 4-norm of each row. That of q times that of k is at least the 2-norm of the terms of q . k."""
    squares = x * x
    norms: Array = np.einsum("...c,...c->...", squares, squares) ** 0.25
    return norms


def doubt(stored: Bounded, pool: Pool) -> Array:
    return stored.bound if pool.scale is None else stored.bound * np.abs(pool.scale)


def zeros(*shape: int) -> Bounded:
    return Bounded(np.zeros(shape), np.zeros(shape))
