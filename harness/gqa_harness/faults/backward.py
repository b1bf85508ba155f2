"""Faults of the backward pass. The output is right in each."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gqa_references import codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem, Solution
from gqa_references.tile import Backward, Tile, Weighed

from .fault import Fault

TILE = 64


class Recomputing(NumpyEngine):
    """A fused backward pass: it takes the forward pass's output and log-sum-exp, and finds the weights anew.

    Each keyword gives a field that it gets wrong, from the true problem.
    """

    def __init__(
        self, lse: Callable[[Array], Array] = np.asarray, **changes: Callable[[Problem], Any]
    ) -> None:
        self.lse, self.changes = lse, changes

    def run(self, problem: Problem) -> Solution:
        forward = NumpyEngine()
        forward.only_heads = self.only_heads
        self.saved = forward.run(replace(problem, dout=None, lse=True))
        wrong = replace(problem, **{name: change(problem) for name, change in self.changes.items()})
        return replace(self.saved, gradients=super().run(wrong).gradients)

    def recomputed(self, problem: Problem, tile: Tile, weighed: Weighed) -> Array:
        assert self.saved.lse
        lse = self.lse(self.saved.lse.expected[tile.tokens[:, None], tile.heads])[..., None]
        return np.where(tile.visible & (lse > -np.inf), np.exp(weighed.logits - lse), 0)

    def delta(self, tile: Tile, weighed: Weighed, dout: Array) -> Array:
        output = self.saved.output.expected[tile.tokens[:, None], tile.heads]
        return super().delta(tile, replace(weighed, output=output), dout)


class Weights(NumpyEngine):
    """The backward pass has other weights than the forward pass."""

    def __init__(self, change: Callable[[Problem, Tile, Array], Array]) -> None:
        self.change = change

    def recomputed(self, problem: Problem, tile: Tile, weighed: Weighed) -> Array:
        return self.change(problem, tile, weighed.weights)


class Part(NumpyEngine):
    """One gradient is wrong. `change` gets the problem, the tile and the right part."""

    def __init__(self, name: str, change: Callable[[Problem, Tile, Array], Array]) -> None:
        self.name, self.change = name, change

    def backward(self, problem: Problem, tile: Tile, weighed: Weighed, dout: Array) -> Backward:
        right = super().backward(problem, tile, weighed, dout)
        return replace(right, **{self.name: self.change(problem, tile, getattr(right, self.name))})


class RowsLeftOut(NumpyEngine):
    """dk and dv lack some queries. `kept` gives a mask that broadcasts to (token, head)."""

    def __init__(self, kept: Callable[[Problem, Tile], Array]) -> None:
        self.kept = kept

    def backward(self, problem: Problem, tile: Tile, weighed: Weighed, dout: Array) -> Backward:
        some = super().backward(problem, tile, weighed, dout * self.kept(problem, tile)[..., None])
        return replace(super().backward(problem, tile, weighed, dout), dk=some.dk, dv=some.dv)


class Delta(NumpyEngine):
    def __init__(self, change: Callable[[Array], Array]) -> None:
        self.change = change

    def delta(self, tile: Tile, weighed: Weighed, dout: Array) -> Array:
        return super().delta(tile, replace(weighed, output=self.change(weighed.output)), dout)


class CapSlope(NumpyEngine):
    def __init__(self, slope: Callable[[Array], Array]) -> None:
        self.of_tanh = slope

    def cap_slope(self, problem: Problem, product: Array) -> Any:
        return self.of_tanh(np.tanh(product / problem.softcap)) if problem.softcap else 1


class BiasGradientThroughTheCap(NumpyEngine):
    def bias_gradient(self, problem: Problem, dlogits: Array, dproduct: Array) -> Array:
        return dproduct


class PaddingOverflows(NumpyEngine):
    """A tile's spare keys or queries have logits of 0. Their weights overflow, and times 0 give NaN."""

    def __init__(self, *spoilt: str) -> None:
        self.spoilt = spoilt

    def backward(self, problem: Problem, tile: Tile, weighed: Weighed, dout: Array) -> Backward:
        right = super().backward(problem, tile, weighed, dout)
        lse = self.log_sum_exp(np.where(tile.visible, weighed.logits, -np.inf), self.sink(problem, tile))
        held_in = np.float16 if (problem.activation_type or problem.query.dtype) == np.float16 else np.float32
        low = ((lse > -np.inf) & (-lse > np.log(float(np.finfo(held_in).max))))[..., None]
        if self.spoilt == ("dq",):
            return replace(
                right, dq=np.where(low & (problem.key_lengths[tile.sequence] % 128 > 0), np.nan, right.dq)
            )
        nan = np.nan if low.any() and problem.query_lengths[tile.sequence] == 1 else 0
        return replace(right, dk=right.dk + nan, dv=right.dv + nan)


def _row(problem: Problem, tile: Tile) -> Array:
    return np.asarray(tile.tokens - problem.query_starts[tile.sequence])[:, None]


def _in_whole_tiles(problem: Problem, tile: Tile) -> Array:
    rows = problem.query_lengths[tile.sequence]
    return np.asarray(_row(problem, tile) < (rows // TILE * TILE or rows))


def _group(problem: Problem) -> int:
    return int(problem.query.shape[1]) // problem.kv_heads


def _float8(_: Problem, __: Tile, weights: Array) -> Array:
    top = weights.max(axis=-1, keepdims=True) + 1e-300
    return np.asarray((weights / top).astype(codes.FLOAT8).astype(np.float64) * top)


def _scaled(name: str, factor: Callable[[Problem], float]) -> Part:
    return Part(name, lambda problem, _, right: right * factor(problem))


def _none(_: Problem) -> None:
    return None


def _fault(says: str, how: NumpyEngine, needs: str = "") -> Fault:
    return Fault(says, how, f"backward {needs}", marker="backward")


FAULTS = [
    _fault("the scale left out of dq", _scaled("dq", lambda p: 1 / p.scale)),
    _fault("the scale left out of dk", _scaled("dk", lambda p: 1 / p.scale)),
    _fault("the scale applied twice to dk", _scaled("dk", lambda p: p.scale)),
    _fault("a factor of log2(e) left in dq", _scaled("dq", lambda _: 1 / np.log(2))),
    _fault("a factor of log2(e) left in dk", _scaled("dk", lambda _: 1 / np.log(2))),
    _fault(
        "the default scale in the backward pass",
        Recomputing(scale=lambda p: p.query.shape[2] ** -0.5),
        "scale",
    ),
    _fault("dout . output left out of the softmax's gradient", Delta(np.zeros_like)),
    _fault(
        "dout . output over only half of the channels",
        Delta(lambda o: o * (np.arange(o.shape[2]) < o.shape[2] // 2)),
    ),
    _fault("the saved log-sum-exp taken to be in base 2", Recomputing(lambda lse: lse * np.log(2))),
    _fault("the backward pass's weights rounded to float8", Weights(_float8)),
    _fault(
        "dk and dv from the last head of each group alone",
        RowsLeftOut(lambda p, t: (t.heads + 1) % _group(p) == 0),
    ),
    _fault(
        "dk and dv without the first head of each group", RowsLeftOut(lambda p, t: t.heads % _group(p) > 0)
    ),
    _fault(
        "dk and dv averaged over a group, and not summed", RowsLeftOut(lambda p, _: np.array(1 / _group(p)))
    ),
    _fault(
        "dk and dv without the last query",
        RowsLeftOut(lambda p, t: _row(p, t) < p.query_lengths[t.sequence] - 1),
    ),
    _fault(
        "dk and dv without the last, partial tile of 64 queries", RowsLeftOut(_in_whole_tiles), "prompt|chunk"
    ),
    _fault(
        "the query's own key left out of the backward pass",
        Weights(lambda _, t, w: w * (t.query_positions[:, None, None] != t.key_positions)),
    ),
    _fault(
        "the last key left out of the backward pass",
        Weights(lambda p, t, w: w * (t.key_positions < p.key_lengths[t.sequence] - 1)),
    ),
    _fault(
        "no causal mask in the backward pass",
        Recomputing(causal=lambda _: False),
        "-bidirectional prompt|chunk",
    ),
    _fault(
        "a causal mask in the backward pass alone",
        Recomputing(causal=lambda _: True, window_right=_none),
        "bidirectional",
    ),
    _fault(
        "the backward pass's mask aligned top left",
        Recomputing(query_offsets=lambda p: 0 * p.key_lengths),
        "-bidirectional -query_offsets chunk|decode",
    ),
    _fault("no window in the backward pass", Recomputing(window=_none), "window"),
    _fault(
        "the backward pass's window one key too wide",
        Recomputing(window=lambda p: p.window and p.window + 1),
        "window",
    ),
    _fault(
        "the backward pass's window one key too narrow",
        Recomputing(window=lambda p: p.window and max(p.window - 1, 1)),
        "window",
    ),
    _fault("no mask in the backward pass", Recomputing(mask=_none), "mask"),
    _fault(
        "no bias in the backward pass",
        Recomputing(bias=lambda p: None if p.bias is None else np.zeros_like(p.bias)),
        "bias",
    ),
    _fault("no ALiBi in the backward pass", Recomputing(alibi=_none), "alibi"),
    _fault("no softcap in the backward pass", Recomputing(softcap=_none), "softcap"),
    _fault("the softcap's slope left out", CapSlope(np.ones_like), "softcap"),
    _fault("1 - tanh as the softcap's slope", CapSlope(lambda tanh: 1 - tanh), "softcap"),
    _fault(
        "the sink left out of the backward pass's weights",
        Weights(lambda _, __, w: w / (w.sum(-1, keepdims=True) + 1e-300)),
        "sink",
    ),
    _fault("the wrong sign of dsink", _scaled("dsink", lambda _: -1), "dsink"),
    _fault(
        "dsink from the first sequence alone",
        Part("dsink", lambda _, t, x: x * (t.sequence == 0)),
        "dsink batch",
    ),
    _fault("dbias times the scale", _scaled("dbias", lambda p: p.scale), "dbias"),
    _fault("dbias taken after the softcap's slope", BiasGradientThroughTheCap(), "dbias softcap"),
    _fault(
        "a shared bias's gradient from the first sequence alone",
        Part("dbias", lambda _, t, x: x * (t.sequence == 0)),
        "dbias broadcast batch",
    ),
    _fault(
        "NaN in dq from the spare keys of a tile, where all logits are very low",
        PaddingOverflows("dq"),
        "-sink -softcap",
    ),
    _fault(
        "NaN in dk and dv of one query whose logits are all very low",
        PaddingOverflows("dk", "dv"),
        "decode -sink -softcap",
    ),
    _fault(
        "NaN in the gradients of a query that sees no key",
        Weights(lambda _, __, w: w / np.sign(w.sum(-1, keepdims=True))),
        "empty_rows mask",
    ),
]
