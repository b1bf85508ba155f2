"""The specification of the backward pass, in float64.

    dweights = dout . v
    dlogits  = weights * (dweights - dout . output)    which is also the gradient of a bias
    dproduct = dlogits * (1 - tanh²(product / softcap))
    dq, dk   = scale * dproduct . k, and scale * dproduct . q
    dv       = weights . dout
    dsink    = -(the sink's weight) * dout . output

Each rule is a method, so that a seeded fault can replace exactly one. The PyTorch engine uses them too.
"""

from typing import Any

import numpy as np

from ..problem import Array, Problem
from ..tile import Backward, Tile, Weighed, matmul


class Differentiating:
    xp: Any = np

    def backward(self, problem: Problem, tile: Tile, weighed: Weighed, dout: Array) -> Backward:
        weights, delta = self.recomputed(problem, tile, weighed), self.delta(tile, weighed, dout)
        dweights, slope = matmul(dout, tile.values.T), self.cap_slope(problem, weighed.product)
        dlogits = weights * (dweights - delta)
        dproduct = dlogits * slope if problem.softcap else dlogits
        return Backward(
            dweights=dweights,
            delta=delta,
            dlogits=dlogits,
            slope=slope,
            dq=self.query_gradient(problem, tile, dproduct),
            dk=self.key_gradient(problem, tile, dproduct),
            dv=self.value_gradient(tile, weights, dout),
            dsink=self.sink_gradient(weights, delta),
            dbias=self.bias_gradient(problem, dlogits, dproduct),
        )

    def recomputed(self, problem: Problem, tile: Tile, weighed: Weighed) -> Array:
        """The weights, which a fused kernel works out again from the log-sum-exp."""
        return weighed.weights

    def delta(self, tile: Tile, weighed: Weighed, dout: Array) -> Array:
        sums: Array = (dout * weighed.output).sum(-1)
        return sums[..., None]

    def cap_slope(self, problem: Problem, product: Array) -> Any:
        return 1 - self.xp.tanh(product / problem.softcap) ** 2 if problem.softcap else 1

    def query_gradient(self, problem: Problem, tile: Tile, dproduct: Array) -> Array:
        return problem.scale * matmul(dproduct, tile.keys)

    def key_gradient(self, problem: Problem, tile: Tile, dproduct: Array) -> Array:
        return over_rows(dproduct, problem.scale * tile.query)

    def value_gradient(self, tile: Tile, weights: Array, dout: Array) -> Array:
        return over_rows(weights, dout)

    def sink_gradient(self, weights: Array, delta: Array) -> Array:
        """For each token and head."""
        gradient: Array = (weights.sum(-1) - 1) * delta[..., 0]
        return gradient

    def bias_gradient(self, problem: Problem, dlogits: Array, dproduct: Array) -> Array:
        return dlogits


def over_rows(by_key: Array, by_channel: Array) -> Array:
    """(tokens, heads, keys) and (tokens, heads, channels) to (keys, channels)."""
    rows = by_key.shape[0] * by_key.shape[1]
    sums: Array = by_key.reshape(rows, -1).T @ by_channel.reshape(rows, -1)
    return sums
