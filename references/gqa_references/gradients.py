"""Summing the gradients tile by tile, each with its rounding noise. docs/numerics.md derives the terms.

The NumPy and the PyTorch engine share this code, so it uses only what both libraries spell alike. Every
term of the noise is a sum of one number for each query and key, so it needs no further matrix of channels.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import noise
from .arithmetic import FLOAT32_UNIT, Allowance, Precision, in_effect
from .bound import norm4
from .noise import LOGIT_VARIANCE, LOST, SHARED, UNIFORM
from .problem import Problem
from .tile import Backward, Tile, Weighed, matmul

SIGMAS = 7  # an element's bound, in sizes of the noise. The test of its row is always the sharper
STORED = 0.6  # the mean square of a running sum, over that of the whole
NOTHING = 1e-150  # stands for a drift of 0, which the judge could not divide by


class Rules(Protocol):
    xp: Any

    def backward(self, problem: Problem, tile: Tile, weighed: Weighed, dout: Any) -> Backward: ...


class Sums(NamedTuple):
    """What the noise of one row of a gradient follows from."""

    variance: Any
    widest: Any  # the part of it that may lie along one direction
    drift: Any  # the share of the row's own size that may be alike in all rows
    flushed: Any  # the norm of what float16 rounds to 0
    repeats: Any  # how many rows have the same sources of error
    seen: Any  # 0 if only hidden keys add to the row, which is then exactly 0
    lost: Any  # not 0 if a row that has lost its logits adds to it


class _Errors(NamedTuple):
    """Variances in a tile. The first three are (token, head, key), and the others (token, head, 1)."""

    weight: Any
    dlogit: Any
    dproduct: Any
    delta: Any
    denominator: Any  # relative, as is the next
    logit: Any  # the mean under the weights
    drift: Any  # no variance: a share, as in `Sums`


class Gradients:
    """Those of one problem."""

    def __init__(self, rules: Rules, problem: Problem, query: Any, dout: Any) -> None:
        self.rules, self.xp, self.problem, self.precision = rules, rules.xp, problem, Precision.of(problem)
        self.query, self.dout = query, dout
        self.shapes = problem.gradient_shapes
        self.values = {name: self.zeros(*shape) for name, shape in self.shapes.items()}
        self.sums = {name: Sums(*self.zeros(len(Sums._fields), *x[:2])) for name, x in self.shapes.items()}
        self.of_bias = self.zeros(*self.shapes.get("dbias", ()))  # the variance of each element
        # Eager code rounds again where it scales, where it scales Q and K, and where it undoes a cap.
        self.eager = "float32_logits" not in in_effect(problem)
        self.rounding = UNIFORM * self.precision.unit**2

    def zeros(self, *shape: int) -> Any:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.query.device)

    def wide(self, x: Any) -> Any:
        return self.xp.asarray(x, dtype=self.xp.float64, device=self.query.device)

    def head(self, sequence: int, head: int, positions: Any, keys: Any, values: Any) -> "HeadGradients":
        return HeadGradients(self, sequence, head, positions, keys, values)

    def arrays(self) -> Iterator[tuple[str, tuple[Any, Any, Any]]]:
        """The fields of a `Bounded` for each."""
        xp, precision = self.xp, self.precision
        for name, values in self.values.items():
            sums, size = self.sums[name], noise.vecdot(xp)(values, values) ** 0.5
            if name == "dbias":
                sums.variance[:] = self.of_bias.sum(-1)
                sums.widest[:] += xp.amax(self.of_bias, -1) * sums.repeats.clip(min=1)
            share = ((1 + self.eager) * self.rounding) ** 0.5 + sums.drift
            floor = 2.5 * precision.tiny * (1 + self.eager / min(abs(self.problem.scale) or 1, 1))
            drift = share * size + sums.flushed + floor * values.shape[2] ** 0.5
            drift = xp.where(sums.lost > 0, xp.inf, drift)
            bound = xp.where(sums.seen > 0, SIGMAS * sums.variance**0.5 + 2 * drift, 0)[..., None]
            if name == "dbias":
                own = SIGMAS * self.of_bias**0.5 + 2 * (share[..., None] * abs(values) + floor)
                bound = xp.where(self.of_bias > 0, xp.where(bound < xp.inf, own, bound), 0)
            freedom = (sums.variance / (sums.widest + 1e-300)).clip(1, values.shape[2])
            numbers = (
                sums.variance**0.5,
                xp.where(sums.seen > 0, drift, NOTHING),
                freedom,
                sums.repeats.clip(min=1),
            )
            yield name, (values, bound + xp.zeros_like(values), xp.stack(numbers, -1))


class HeadGradients:
    """The part that the queries of one sequence add, in the heads that share a KV head."""

    def __init__(
        self, whole: Gradients, sequence: int, head: int, positions: Any, keys: Any, values: Any
    ) -> None:
        problem, xp = whole.problem, whole.xp
        self.whole, self.xp, self.dot, self.head = whole, xp, noise.vecdot(xp), head
        group, (self.start, end) = (
            problem.query.shape[1] // problem.kv_heads,
            problem.query_starts[sequence:][:2],
        )
        self.first_head, self.key_rows = head * group, int(problem.key_starts[sequence]) + positions
        rows = slice(self.start, end), slice(self.first_head, self.first_head + group)
        query, self.dout = (whole.wide(x[rows]) for x in (whole.query, whole.dout))
        self.key_repeats = noise.repeats(xp, keys)
        self.key_sizes = problem.scale**2 * self.dot(keys, keys)
        self.value_norms = norm4(values, whole.zeros(values.shape[1]) + 1) ** 2
        self.key_overlap = _overlap(xp, keys[:, None])
        both = xp.concatenate([query, self.dout], -1)
        self.query_repeats = noise.repeats(xp, both.reshape(-1, both.shape[2])).reshape(both.shape[:2])
        self.query_overlap = _overlap(xp, query)
        self.sides = {
            name: _KeySide(whole, len(keys), factor)
            for name, factor in (("dk", problem.scale * query), ("dv", self.dout))
        }
        self.by_weight = whole.zeros(3, len(keys))  # the sums of p, and of p times `logit` and `drift`
        self.counts = whole.zeros(2, len(keys))  # of the queries that see each key, and of the lost ones
        self.dsink, self.in_step = whole.zeros(group), whole.zeros(len(keys))

    def add(self, tile: Tile, weighed: Weighed, logit_error: Any, more: Allowance | None) -> None:
        whole, xp, p = self.whole, self.xp, weighed.weights
        rows = tile.tokens[:, None] - self.start, tile.heads - self.first_head
        back = whole.rules.backward(whole.problem, tile, weighed, self.dout[rows])
        seen = whole.wide(tile.visible & (weighed.logits > -xp.inf))
        lost = whole.wide(self.dot(p, logit_error) > LOST)
        errors = self._errors(tile, weighed, back, self.dout[rows], logit_error * seen, seen, more)
        dproduct, pull = back.dlogits * back.slope, p * back.slope
        if "dq" in whole.values:
            self._add_queries(tile, back, errors, pull, (seen.sum(-1), lost, self.query_repeats[rows]))
        repeats, tiny = self.query_repeats[rows], whole.precision.tiny
        common = pull * pull * errors.delta + dproduct * dproduct * errors.denominator
        flushed = self._flushed(dproduct, self._least_dproduct) + self._flushed(
            p, tiny, back.dweights - back.delta
        )
        self.sides["dk"].add(tile.columns, rows, repeats, back.dk, dproduct, errors.dproduct, common, flushed)
        # Equal rows of dout, as from a plain sum, give a key the same dweight, which is rounded the same way.
        alike = pull * (whole.rounding * back.dweights**2 + errors.delta) ** 0.5
        self.in_step[tile.columns] += self.sides["dk"].mean_sizes[rows[1]] ** 0.5 @ alike.sum(0)
        common, flushed = p * p * errors.denominator, self._flushed(p, tiny)
        self.sides["dv"].add(tile.columns, rows, repeats, back.dv, p, errors.weight, common, flushed)
        by_row = xp.stack([1 + 0 * errors.logit, errors.logit, errors.drift]).reshape(3, -1)
        self.by_weight[:, tile.columns] += by_row @ p.reshape(by_row.shape[1], -1)
        self.counts[:, tile.columns] += xp.stack([1 + 0 * lost, lost]).reshape(2, -1) @ seen.reshape(
            by_row.shape[1], -1
        )
        if "dsink" in whole.values:
            self._add_sink(tile, p, back, errors, lost)
        if "dbias" in whole.values:
            self._add_bias(tile, p, back, errors, seen, lost)

    @property
    def _least_dproduct(self) -> float:
        """Code may round it after the scale."""
        return self.whole.precision.tiny / min(abs(self.whole.problem.scale) or 1, 1)

    def _flushed(self, x: Any, tiny: float, factor: Any = 1) -> Any:
        """What is rounded to 0 all goes one way. Only float16 has so narrow a range."""
        return abs(x * factor) * (abs(x) < tiny) if self.whole.precision.tiny > 1e-30 else 0

    def _errors(
        self,
        tile: Tile,
        weighed: Weighed,
        back: Backward,
        dout: Any,
        e: Any,
        seen: Any,
        more: Allowance | None,
    ) -> _Errors:
        whole, xp, precision, problem = self.whole, self.xp, self.whole.precision, self.whole.problem
        p, repeats, rounding = weighed.weights, self.key_repeats[tile.columns], whole.rounding
        squares, centred = p * p, back.dweights - back.delta

        def total(x: Any) -> Any:
            return (x @ repeats)[..., None]

        logit = LOGIT_VARIANCE * xp.expm1(e.clip(max=30)) ** 2
        rounded = squares * rounding + p.clip(max=precision.tiny) ** 2  # of a weight
        rounded = rounded + UNIFORM * more.scatter**2 if more else rounded
        of_logits, mean_logit = squares * logit, self.dot(p, logit)[..., None]
        # The terms of dout . v are summed in float32, and may cancel.
        summed = min(precision.unit, FLOAT32_UNIT) if precision.value_roundings == 0 else precision.unit
        terms = norm4(dout, whole.zeros(dout.shape[2]) + 1)[..., None] ** 2 * self.value_norms[tile.columns]
        dweight = squares * (rounding * back.dweights**2 + UNIFORM * summed**2 * terms)

        top, mass, count = xp.amax(p, -1)[..., None], p.sum(-1)[..., None], seen.sum(-1)[..., None]
        # Equal weights are all rounded one way, and so are the numbers that TF32 cuts off.
        evenness = ((self.dot(p, p)[..., None] - top * top) / (top * mass + 1e-300)).clip(0, 1) ** 2
        one_way = precision.unit * (evenness + precision.value_roundings)
        one_way += precision.drift * count / 4 * (1 + 3 * evenness)
        against_sink = SHARED * mean_logit * (1 - mass) ** 2
        level = self.dot(p, xp.where(seen > 0, abs(weighed.logits), 0))[..., None]  # about the log-sum-exp
        denominator = total(of_logits) + against_sink + UNIFORM * (precision.wide_rounding * level) ** 2
        denominator += UNIFORM * one_way**2

        # A fused kernel takes delta from the rounded output, and so has all errors of the forward pass.
        products = dout * weighed.output
        delta = total(of_logits * centred**2 + 2 * rounded * back.dweights**2 + dweight)
        delta += (3 * rounding * self.dot(products, products) + precision.tiny**2 * self.dot(dout, dout))[
            ..., None
        ]
        delta += back.delta**2 * (one_way**2 + against_sink)
        delta += (precision.drift * count * evenness) ** 2 * self.dot(products, products)[..., None]
        if more:
            delta += self.dot(abs(dout), more.output)[..., None] ** 2 * UNIFORM

        weight = of_logits + rounded
        dlogit = weight * centred**2 + dweight + rounding * back.dlogits**2
        dproduct = dlogit + 2 * whole.eager * rounding * back.dlogits**2
        if problem.softcap:  # its slope is 1 - tanh², which keeps the error of the tanh
            dproduct = back.slope**2 * (dproduct + 2 * whole.eager * rounding * back.dlogits**2)
            dproduct += back.dlogits**2 * LOGIT_VARIANCE * (3 * e / problem.softcap) ** 2 * (1 - back.slope)
        dproduct += abs(back.dlogits).clip(max=self._least_dproduct) ** 2
        drift = one_way + mean_logit
        # A rounded scale moves each weight by its logit's distance from the mean, as do cut-off sums.
        if scaled := precision.scale_rounding + 4 * precision.wide_rounding * (precision.unit < 1e-5):
            logits = xp.where(seen > 0, weighed.logits, 0)
            gaps = self.dot(p, abs(logits - self.dot(p, logits)[..., None] / (mass + 1e-300)))[..., None]
            drift += scaled * (2.5 + gaps / 2 / (mass - top).clip(min=1e-6))
        drift += self.query_overlap * total(of_logits) ** 0.5  # like queries share the top key's error
        return _Errors(weight, dlogit, dproduct, delta, denominator, mean_logit, drift)

    def _add_queries(
        self, tile: Tile, back: Backward, errors: _Errors, pull: Any, counts: tuple[Any, ...]
    ) -> None:
        whole, rows = self.whole, (tile.tokens[:, None], tile.heads)
        repeats, sizes = self.key_repeats[tile.columns], self.key_sizes[tile.columns]
        terms = errors.dproduct * (repeats * sizes)
        mean_key, rest = matmul(pull, tile.keys), terms.sum(-1)
        rest += (
            STORED * whole.rounding * (counts[0] // 512) * self.dot(back.dq, back.dq)
        )  # stored running sums
        # An error of delta moves the row along the mean of the keys, and one of all weights along itself.
        along = errors.delta[..., 0] * whole.problem.scale**2 * self.dot(mean_key, mean_key)
        along += (errors.denominator + self.key_overlap * errors.logit)[..., 0] * self.dot(back.dq, back.dq)
        widest = self.xp.amax(terms * repeats, -1) + self.key_overlap * rest + along
        flushed = self._flushed(back.dlogits * back.slope, self._least_dproduct) + 0 * terms
        seen, lost, equal = counts
        whole.values["dq"][rows] = back.dq
        sums = Sums(rest + along, widest, errors.drift[..., 0], flushed @ sizes**0.5, equal, seen, lost)
        for field, value in zip(whole.sums["dq"], sums, strict=True):
            field[rows] = value

    def _add_sink(self, tile: Tile, p: Any, back: Backward, errors: _Errors, lost: Any) -> None:
        whole, sink = self.whole, 1 - p.sum(-1)
        relative = (errors.denominator + errors.logit)[..., 0] + 3 * whole.rounding
        # Code may find the sink's weight as 1 less the others.
        variance = (sink**2 * errors.delta[..., 0] + relative * back.dsink**2) + (
            whole.precision.wide_rounding * back.delta[..., 0]
        ) ** 2
        sums = whole.sums["dsink"]
        self.dsink[tile.heads - self.first_head] += back.dsink.sum(0)
        sums.variance[0, tile.heads] += variance.sum(0)
        sums.widest[0, tile.heads] += variance.sum(0)
        sums.drift[0, tile.heads] = self.xp.maximum(sums.drift[0, tile.heads], errors.drift[..., 0].mean(0))
        sums.seen[0, tile.heads] = 1
        sums.lost[0, tile.heads] += lost.sum(0)

    def _add_bias(self, tile: Tile, p: Any, back: Backward, errors: _Errors, seen: Any, lost: Any) -> None:
        whole, sums, own_rows = self.whole, self.whole.sums["dbias"], self.whole.problem.bias_rows
        tokens = tile.tokens if own_rows is None else self.xp.asarray(own_rows, device=p.device)[tile.tokens]
        rows = tokens[:, None], tile.heads * (whole.shapes["dbias"][1] > 1)
        cells = rows[0][..., None], rows[1][:, None], tile.key_positions
        common = p * p * errors.delta + back.dlogits**2 * errors.denominator
        underflow = abs(back.dlogits).clip(max=whole.precision.tiny) ** 2 + NOTHING * seen
        for table, index, added in (
            (whole.values["dbias"], cells, back.dbias),
            (whole.of_bias, cells, errors.dlogit + common + underflow),
            (sums.widest, rows, common.sum(-1)),
            (sums.seen, rows, seen.sum(-1)),
            (sums.lost, rows, lost),
        ):
            np.add.at(table, index, added) if self.xp is np else table.index_put_(
                index, added, accumulate=True
            )
        sums.drift[rows], sums.repeats[rows] = errors.drift[..., 0].mean(), self.key_repeats.max()

    def finish(self) -> None:
        whole, rows = self.whole, (self.key_rows, self.head)
        logit, drift = self.by_weight[1:] / (self.by_weight[0] + 1e-300)
        drift = drift + whole.precision.drift * self.counts[0] / 4
        for name, side in self.sides.items():
            if name in whole.values:
                whole.values[name][rows] = side.gradient
                variance, widest, repeats = side.noise(self.query_overlap * logit, self.counts[0])
                if name == "dk":
                    in_step = self.sides["dv"].overlap ** 32 * self.in_step**2
                    variance, widest = variance + in_step, widest + in_step
                repeats = self.xp.maximum(repeats, self.key_repeats)
                sums = Sums(variance, widest, drift, side.flushed, repeats, *self.counts)
                for field, value in zip(whole.sums[name], sums, strict=True):
                    field[rows] = value
        if "dsink" in whole.values:  # each sequence's part may be rounded by itself
            heads = slice(self.first_head, self.first_head + len(self.dsink))
            whole.values["dsink"][0, heads, 0] += self.dsink
            whole.sums["dsink"].variance[0, heads] += whole.rounding * self.dsink**2


class _KeySide:
    """dk or dv of one KV head: for each key, the sum over the queries of a number times a `factor`."""

    def __init__(self, whole: Gradients, keys: int, factor: Any) -> None:
        self.whole, self.xp, self.dot = whole, whole.xp, noise.vecdot(whole.xp)
        mean = factor.mean(0)
        self.sizes, self.mean_sizes = self.dot(factor, factor), self.dot(mean, mean)
        self.overlap = _overlap(self.xp, factor)
        self.gradient, self.by_head = whole.zeros(keys, factor.shape[2]), whole.zeros(factor.shape[1], keys)
        self.variance, self.common, self.largest, self.squares, self.flushed = whole.zeros(5, keys)
        self.sources = whole.zeros(*factor.shape[:2])  # what each query adds to `common`, for a weight of 1

    def add(
        self,
        keys: slice,
        rows: Any,
        repeats: Any,
        gradient: Any,
        numbers: Any,
        own: Any,
        common: Any,
        flushed: Any,
    ) -> None:
        """Of the numbers' variances, the `common` one has one source for all keys of a query."""
        sizes = self.sizes[rows]
        counted = (repeats * sizes)[..., None]
        terms, common = (own + common) * counted, common * counted
        self.gradient[keys] += gradient
        self.by_head[rows[1], keys] += numbers.sum(0)
        self.variance[keys] += terms.sum((0, 1))
        self.common[keys] += common.sum((0, 1))
        self.largest[keys] = self.xp.maximum(
            self.largest[keys], self.xp.amax(terms * repeats[..., None], (0, 1))
        )
        self.squares[keys] += sizes.reshape(-1) @ (numbers * numbers).reshape(len(sizes.reshape(-1)), -1)
        self.flushed[keys] += (flushed * sizes[..., None] ** 0.5).sum((0, 1))
        self.sources[rows] = (common**0.5).sum(-1) ** 2

    def noise(self, alike: Any, seen: Any) -> tuple[Any, Any, Any]:
        """`variance`, `widest` and `repeats`. Like queries give a key's logits the `alike` variance."""
        whole, group = self.whole, len(self.by_head)
        coherent = self.mean_sizes @ self.by_head**2  # of each head's part, along its mean factor
        size = self.xp.maximum(coherent, self.dot(self.gradient, self.gradient))
        along = alike * size
        # Each query head's part may be rounded, and so may the running sum after each block of queries.
        rows = seen / group
        stores = group * self.xp.minimum(rows / 32 + 1, rows / 256 + 12)
        parts = (1 + whole.eager) * whole.rounding * (self.squares + coherent) * (group > 1)
        parts += STORED * (stores - 1).clip(min=0) * whole.rounding * self.xp.maximum(size, self.squares)
        parts += group * whole.precision.tiny**2 * self.gradient.shape[1] * (seen > 0)
        variance = self.variance + along + parts
        widest = self.largest + self.overlap * (self.variance + parts) + along
        # With few queries, the errors of many keys have the same few sources.
        sources = self.sources.sum() / (self.sources.max() + 1e-300)
        shared = (self.common / (variance + 1e-300)).sum() / sources.clip(min=1)
        return variance, widest, shared * (variance / (widest + 1e-300)).clip(1, self.gradient.shape[1])


def _overlap(xp: Any, rows: Any) -> Any:
    """The root mean square of the cosine between neighbours: 1 if all lie along one line."""
    rows = rows.swapaxes(0, 1).reshape(-1, rows.shape[2])
    sizes, along = noise.vecdot(xp)(rows, rows), noise.vecdot(xp)(rows[1:], rows[:-1])
    neighbours = sizes[1:] @ sizes[:-1]
    return ((along @ along + 1e-300) / (neighbours + 1e-300)) ** 0.5
