"""The specification of attention, in float64.

    product = scale * q . k
    logits  = softcap * tanh(product / softcap) + bias - slope * distance
    weights = exp(logits) / (exp(sink) + the sum of exp(logits) over the visible keys)
    output  = weights . v

Each rule is a method, so that a seeded fault can replace exactly one.
"""

import numpy as np

from ..problem import Array, Problem
from ..tile import Tile, Weighed, matmul


class Attending:
    def attend(self, problem: Problem, tile: Tile) -> Weighed:
        product = self.product(problem, tile.query, tile.keys)
        logits = self.logits(problem, product, self.bias(problem, tile))
        weights = self.softmax(np.where(tile.visible, logits, -np.inf), self.sink(problem, tile))
        return Weighed(product, logits, weights, self.mix(weights, tile.values))

    def group(self, problem: Problem, kv_head: int) -> Array:
        """The query heads that read a KV head."""
        size = problem.query.shape[1] // problem.kv_heads
        return np.arange(kv_head * size, (kv_head + 1) * size)

    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        """The causal mask and the window: whether each position in `queries` sees each one in `keys`."""
        first, end = problem.limits(queries[:, None])
        return np.asarray((keys >= first) & (keys < end))

    def product(self, problem: Problem, query: Array, keys: Array) -> Array:
        return matmul(problem.scale * query, keys.T)

    def bias(self, problem: Problem, tile: Tile) -> Array | None:
        bias = None
        if problem.bias is not None:
            bias = select(problem.bias, problem.bias_rows, tile.tokens, tile.heads, tile.key_positions)
            bias = bias.astype(np.float64)
        if problem.alibi is not None:
            distance = np.abs(tile.query_positions[:, None, None] - tile.key_positions)
            bias = (0 if bias is None else bias) - problem.alibi[tile.heads, None] * distance
        return bias

    def logits(self, problem: Problem, product: Array, bias: Array | None) -> Array:
        """The cap comes first, and then the bias."""
        capped = problem.softcap * np.tanh(product / problem.softcap) if problem.softcap else product
        return capped if bias is None else capped + bias

    def sink(self, problem: Problem, tile: Tile) -> Array:
        """One more logit for each head, which has no value. It is neither scaled nor capped."""
        return np.full(len(tile.heads), -np.inf) if problem.sink is None else problem.sink[tile.heads]

    def softmax(self, logits: Array, sink: Array) -> Array:
        """A row that sees nothing has weights of 0."""
        top = _highest(logits, sink)
        weights: Array = logits - top
        np.exp(weights, out=weights)
        total = weights.sum(axis=-1, keepdims=True) + np.exp(sink[:, None] - top)
        weights /= np.where(total == 0, 1, total)
        return weights

    def mix(self, weights: Array, values: Array) -> Array:
        return matmul(weights, values)

    def log_sum_exp(self, logits: Array, sink: Array) -> Array:
        top = _highest(logits, sink)
        total = np.exp(logits - top).sum(axis=-1) + np.exp(sink - top[..., 0])
        with np.errstate(divide="ignore"):  # a row that sees nothing has minus infinity
            return np.asarray(top[..., 0] + np.log(total))


def _highest(logits: Array, sink: Array) -> Array:
    """What is taken off before exp, so that it cannot overflow. It is never minus infinity."""
    highest = logits.max(axis=-1, keepdims=True, initial=np.finfo(np.float64).min)
    return np.asarray(np.maximum(highest, sink[:, None]))


def select(table: Array, own_rows: Array | None, tokens: Array, heads: Array, keys: Array) -> Array:
    """A tile's part of a bias or a mask, which may have one head for all."""
    tokens = tokens if own_rows is None else own_rows[tokens]
    rows = table[tokens] if table.shape[1] == 1 else table[tokens[:, None], heads]
    return np.asarray(rows.take(keys, axis=2))
