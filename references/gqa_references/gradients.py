"""The gradients with their rounding noise, from the sums of pairs.py. docs/numerics.md has the method.

All three engines share this code, so it uses only what NumPy and PyTorch spell alike.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import noise
from .arithmetic import Allowance, Precision
from .noise import LOST, SHARED, UNIFORM
from .pairs import KeySums, Pairs, QueryErrors, QuerySums, Roundings, SideSums, Terms
from .problem import Problem
from .tile import Backward, Tile, Weighed

SIGMAS = 7  # an element's bound, in sizes of the noise. The test of its row is always the sharper
STORED = 0.6  # the mean square of a running sum, over that of the whole
SAMPLED_TOKENS = 2048  # enough for a mean over neighbours
NOTHING = 1e-150  # stands for a drift of 0, which the judge could not divide by


class Rules(Protocol):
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


class Vectors(NamedTuple):
    """Queries, keys, values or rows of dout, with what the noise needs of them."""

    numbers: Any  # (token, ..., channel), of any type
    mean: Any  # over the tokens
    size: Any  # |row|²
    norm: Any  # the square of its 4-norm
    marks: Any  # of noise.py

    @classmethod
    def of(cls, xp: Any, rows: Any) -> "Vectors":
        rows = xp.asarray(rows, dtype=xp.float64)
        mean, norm = rows.sum(0) / max(len(rows), 1), _size(xp, rows * rows) ** 0.5
        return cls(rows, mean, _size(xp, rows), norm, noise.marks(xp, rows))


class Gradients:
    """Those of one problem."""

    def __init__(self, xp: Any, problem: Problem, query: Any, dout: Any) -> None:
        self.xp, self.problem, self.query, self.dout = xp, problem, query, dout
        self.precision, self.roundings = Precision.of(problem), Roundings.of(problem)
        self.shapes = problem.gradient_shapes
        self.values = {name: self.zeros(*shape) for name, shape in self.shapes.items()}
        self.sums = {name: Sums(*self.zeros(len(Sums._fields), *x[:2])) for name, x in self.shapes.items()}
        self.of_bias = self.zeros(*self.shapes.get("dbias", ()))  # the variance of each element

    def zeros(self, *shape: int) -> Any:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.query.device)

    def wide(self, x: Any) -> Any:
        return self.xp.asarray(x, dtype=self.xp.float64, device=self.query.device)

    def own(self, table: Any, tokens: slice, head: int | slice) -> Any:
        """A view of a table of (token, query head, ...), for the group of one KV head, or for each."""
        rows, kv_heads = table[tokens], self.problem.kv_heads
        return rows.reshape(len(rows), kv_heads, rows.shape[1] // kv_heads, *rows.shape[2:])[:, head]

    def of_sequence(
        self, sequence: int, head: int, positions: Any, keys: Any, values: Any
    ) -> "SequenceGradients":
        tokens = slice(*self.problem.query_starts[sequence : sequence + 2].tolist())
        tensors = *(self.own(x, tokens, head) for x in (self.query, self.dout)), keys, values
        return SequenceGradients(self, sequence, head, positions, *(Vectors.of(self.xp, x) for x in tensors))

    @functools.cached_property
    def sizes(self) -> dict[str, Any]:
        """|row|² of each, once all sequences have been added."""
        return {name: _size(self.xp, values) for name, values in self.values.items()}

    def arrays(self) -> Iterator[tuple[str, tuple[Any, Any, Any]]]:
        """The fields of a `Bounded` for each."""
        xp, roundings = self.xp, self.roundings
        floor = 2.5 * (self.precision.tiny + roundings.eager * roundings.least_dproduct)
        for name, values in self.values.items():
            sums = self.sums[name]
            if name == "dbias":
                sums.variance[:] = self.of_bias.sum(-1)
                sums.widest[:] += xp.amax(self.of_bias, -1) * sums.repeats.clip(min=1)
            share = ((1 + roundings.eager) * roundings.variance) ** 0.5 + sums.drift
            drift = share * self.sizes[name] ** 0.5 + sums.flushed + floor * values.shape[2] ** 0.5
            drift = xp.where(sums.lost > 0, xp.inf, drift)
            bound = xp.where(sums.seen > 0, SIGMAS * sums.variance**0.5 + 2 * drift, 0)[..., None]
            if name == "dbias":
                own = SIGMAS * self.of_bias**0.5 + 2 * (share[..., None] * abs(values) + floor)
                bound = xp.where(self.of_bias > 0, xp.where(bound < xp.inf, own, bound), 0)
            freedom = (sums.variance / (sums.widest + 1e-300)).clip(1, values.shape[2])
            drift = xp.where(sums.seen > 0, drift, NOTHING)
            numbers = xp.stack([sums.variance**0.5, drift, freedom, sums.repeats.clip(min=1)], -1)
            yield name, (values, bound + self.zeros(values.shape[2]), numbers)


class SequenceGradients:
    """The part that one sequence adds, for one KV head or, with a slice for `head`, for all at once.

    Arrays of queries are (token, head of the group), and those of keys are (key). For all KV heads, each has
    these as its second axis.
    """

    def __init__(
        self, whole: Gradients, sequence: int, head: int | slice, positions: Any, *rows: Vectors
    ) -> None:
        problem, xp = whole.problem, whole.xp
        self.whole, self.xp, self.head = whole, xp, head
        self.tokens = slice(*problem.query_starts[sequence : sequence + 2].tolist())
        self.key_rows = int(problem.key_starts[sequence]) + positions, self.head
        query, dout, keys, values = rows
        self.dout, count, heads = dout.numbers, len(keys.size), query.size.shape[1:]

        repeats = _repeats(xp, query.marks + np.pi * dout.marks)
        self.sides = {
            "dk": _Side(whole, query, problem.scale, repeats, count),
            "dv": _Side(whole, dout, 1, repeats, count),
        }
        self.queries = Terms(repeats, self.sides["dk"].size, dout.norm)
        repeats = _repeats(xp, keys.marks[..., None])[..., 0]
        self.keys = Terms(repeats, problem.scale**2 * keys.size, values.norm)
        self.key_overlap = _overlap(whole, keys.numbers[..., None, :], keys.size[..., None])[..., None]
        self.key_sums = KeySums(*whole.zeros(len(KeySums._fields), *heads, count))
        self.dsink = whole.zeros(*heads)

    def own(self, table: Any, tokens: slice | None = None) -> Any:
        return self.whole.own(table, tokens or self.tokens, self.head)

    def add(
        self, rules: Rules, tile: Tile, weighed: Weighed, logit_error: Any, more: Allowance | None
    ) -> None:
        """A tile, of one KV head."""
        rows = tile.tokens - self.tokens.start
        back = rules.backward(self.whole.problem, tile, weighed, self.dout[rows])
        queries, keys = Terms(*(x[rows] for x in self.queries)), Terms(*(x[tile.columns] for x in self.keys))
        pairs = Pairs(self.xp, self.whole.problem, (tile, weighed, back), logit_error, more, queries, keys)
        sums = pairs.by_query()
        products = self.dout[rows] * weighed.output
        errors = self.row_errors(rows, sums, products.sum(-1), _size(self.xp, products), more)
        self.add_queries(rows, sums, errors, back.dq)
        self.add_sink(1 - sums.mass, back.delta[..., 0], back.dsink, errors)
        both, *of_sides = pairs.by_key(errors, self.sides["dv"].size[rows])
        _join(self.xp, self.key_sums, both, tile.columns)
        for side, added, gradient in zip(self.sides.values(), of_sides, (back.dk, back.dv), strict=True):
            _join(self.xp, side.sums, added, tile.columns)
            side.gradient[tile.columns] += gradient
        if "dbias" in self.whole.values:
            self._add_bias(pairs, errors)

    def row_errors(
        self, rows: Any, sums: QuerySums, total: Any, size: Any, more: Allowance | None
    ) -> QueryErrors:
        """`total` and `size` are the sum and the |row|² of dout times the output."""
        xp, precision, top, mass = self.xp, self.whole.precision, sums.top, sums.mass
        # Equal weights are all rounded one way, and so are the numbers that TF32 cuts off.
        evenness = ((sums.squares - top * top) / (top * mass + 1e-300)).clip(0, 1) ** 2
        one_way = precision.unit * (evenness + precision.value_roundings)
        one_way += precision.drift * sums.visible / 4 * (1 + 3 * evenness)
        against_sink = SHARED * sums.logit * (1 - mass) ** 2
        # The level is about the log-sum-exp, which is stored.
        denominator = UNIFORM * ((precision.wide_rounding * sums.level) ** 2 + one_way**2)
        denominator += sums.of_logits + against_sink

        relative = 3 * self.whole.roundings.variance + (precision.drift * sums.visible * evenness) ** 2
        delta = sums.delta + relative * size + precision.tiny**2 * self.sides["dv"].size[rows]
        delta += total**2 * (one_way**2 + against_sink)
        if more:
            delta += UNIFORM * noise.vecdot(xp)(abs(self.dout[rows]), more.output) ** 2

        # Like queries share the top key's error.
        drift = one_way + sums.logit + self.sides["dk"].overlap[..., None] * sums.of_logits**0.5
        # A rounded scale moves each weight by its logit's distance from the mean, as do cut-off sums.
        if scaled := precision.scale_rounding + 4 * precision.wide_rounding * (precision.unit < 1e-5):
            deviation = (mass * sums.depth_squares - sums.depth**2).clip(min=0) ** 0.5
            below_top = (mass * xp.log(top.clip(min=1e-300)) - sums.depth).clip(min=0)
            gaps = xp.minimum(deviation, 2 * below_top)  # each is at least the sum of p times that distance
            drift += scaled * (2.5 + gaps / 2 / (mass - top).clip(min=1e-6))
        return QueryErrors(delta, denominator, sums.logit, drift, self.whole.wide(sums.logit_error > LOST))

    def add_queries(self, rows: Any, sums: QuerySums, errors: QueryErrors, dq: Any) -> None:
        whole, sides = self.whole, self.sides
        sides["dk"].sources[rows] = sums.pull**2 * errors.delta + sums.dproducts**2 * errors.denominator
        sides["dv"].sources[rows] = sums.mass**2 * errors.denominator
        if "dq" not in whole.values:
            return
        size = _size(self.xp, dq)
        rest = sums.variance + STORED * whole.roundings.variance * (sums.visible // 512) * size
        # An error of delta moves the row along the mean of the keys, and one of all weights along itself.
        along = errors.delta * whole.problem.scale**2 * sums.mean_key
        along += (errors.denominator + self.key_overlap * errors.logit) * size
        widest = sums.largest + self.key_overlap * rest + along
        repeats = self.queries.repeats[rows]
        found = Sums(rest + along, widest, errors.drift, sums.flushed, repeats, sums.visible, errors.lost)
        for table, value in zip((whole.values["dq"], *whole.sums["dq"]), (dq, *found), strict=True):
            self.own(table)[rows] = value

    def add_sink(self, weight: Any, delta: Any, dsink: Any, errors: QueryErrors) -> None:
        """`weight` is the sink's, for each row."""
        if "dsink" not in (whole := self.whole).values:
            return
        relative = errors.denominator + errors.logit + 3 * whole.roundings.variance
        # Code may find the sink's weight as 1 less the others.
        variance = weight**2 * errors.delta + relative * dsink**2
        variance += (whole.precision.wide_rounding * delta) ** 2
        sums = Sums(*(self.own(x, slice(1))[0] for x in whole.sums["dsink"]))
        self.dsink += dsink.sum(0)
        sums.variance[:] += variance.sum(0)
        sums.widest[:] += variance.sum(0)
        sums.drift[:] = self.xp.maximum(sums.drift, errors.drift.mean(0))
        sums.seen[:] = 1
        sums.lost[:] += errors.lost.sum(0)

    def _add_bias(self, pairs: Pairs, errors: QueryErrors) -> None:
        whole, xp, tile, back = self.whole, self.xp, pairs.tile, pairs.back
        sums, own_rows = whole.sums["dbias"], whole.problem.bias_rows
        tokens = tile.tokens if own_rows is None else xp.asarray(own_rows, device=pairs.p.device)[tile.tokens]
        rows = tokens[:, None], tile.heads * (whole.shapes["dbias"][1] > 1)
        cells = rows[0][..., None], rows[1][:, None], tile.key_positions
        common = pairs.p**2 * errors.delta[..., None] + back.dlogits**2 * errors.denominator[..., None]
        underflow = abs(back.dlogits).clip(max=whole.precision.tiny) ** 2 + NOTHING * pairs.seen
        for table, index, added in (
            (whole.values["dbias"], cells, back.dbias),
            (whole.of_bias, cells, pairs.dlogit + common + underflow),
            (sums.widest, rows, common.sum(-1)),
            (sums.seen, rows, pairs.seen.sum(-1)),
            (sums.lost, rows, errors.lost),
        ):
            np.add.at(table, index, added) if xp is np else table.index_put_(index, added, accumulate=True)
        sums.drift[rows], sums.repeats[rows] = errors.drift.mean(), self.keys.repeats.max()

    def finish(self) -> None:
        whole, dk, dv = self.whole, self.sides["dk"], self.sides["dv"]
        sums, weights = KeySums(*map(_of_group, self.key_sums)), _of_group(dv.sums.numbers) + 1e-300
        drift = sums.drift / weights + whole.precision.drift * sums.visible / 4
        for name, side in self.sides.items():
            if name not in whole.values:
                continue
            variance, widest, repeats = side.noise(dk.overlap * sums.logit / weights, sums.visible)
            if name == "dk":  # equal rows of dout, as from a plain sum, round a key's dweight the same way
                in_step = dv.overlap**32 * _of_group(dk.mean_size**0.5 * self.key_sums.in_step) ** 2
                variance, widest = variance + in_step, widest + in_step
            repeats = self.xp.maximum(repeats, self.keys.repeats)
            found = Sums(variance, widest, drift, _of_group(side.sums.flushed), repeats, *sums[:2])
            for table, x in zip(
                (whole.values[name], *whole.sums[name]), (side.gradient, *found), strict=True
            ):
                table[self.key_rows] = x
        if "dsink" in whole.values:  # each sequence's part may be rounded by itself
            self.own(whole.values["dsink"], slice(1))[..., 0] += self.dsink
            self.own(whole.sums["dsink"].variance, slice(1))[:] += whole.roundings.variance * self.dsink**2


class _Side:
    """dk or dv. The factor of `SideSums` is `scale` times `rows`."""

    def __init__(self, whole: Gradients, rows: Vectors, scale: float, repeats: Any, keys: int) -> None:
        self.whole, self.repeats, xp = whole, repeats, whole.xp
        *heads, channels = rows.mean.shape
        self.size, self.overlap = scale**2 * rows.size, _overlap(whole, rows.numbers, rows.size)
        self.mean_size = scale**2 * _size(xp, rows.mean)[..., None]  # of each head's mean factor
        self.gradient = whole.zeros(keys, *heads[:-1], channels)
        self.sums = SideSums(*whole.zeros(len(SideSums._fields), *heads, keys))
        self.sources = xp.zeros_like(rows.size)  # about what each query adds to `common`, over all keys

    def noise(self, alike: Any, seen: Any) -> tuple[Any, Any, Any]:
        """`variance`, `widest` and `repeats`. Like queries give a key's logits the `alike` variance."""
        xp, roundings, channels = self.whole.xp, self.whole.roundings, self.gradient.shape[-1]
        sums, group = SideSums(*map(_of_group, self.sums)), self.size.shape[-1]
        coherent = _of_group(self.mean_size * self.sums.numbers**2)  # each head's part along its mean factor
        size = xp.maximum(coherent, _size(xp, self.gradient))
        # Each query head's part may be rounded, and so may the running sum after each block of queries.
        stores = xp.minimum(seen / 32 + group, seen / 256 + 12 * group)
        parts = (1 + roundings.eager) * roundings.variance * (sums.squares + coherent) * (group > 1)
        parts += STORED * (stores - 1).clip(min=0) * roundings.variance * xp.maximum(size, sums.squares)
        parts += group * self.whole.precision.tiny**2 * channels * seen.clip(max=1)
        variance = sums.variance + alike * size + parts
        largest = xp.moveaxis(xp.amax(self.sums.largest, -2), -1, 0)
        widest = largest + self.overlap * (sums.variance + parts) + alike * size
        # With few queries, the errors of many keys have the same few sources.
        each = self.sources * self.repeats * self.size
        sources = each.sum((0, -1)) / (xp.amax(each, (0, -1)) + 1e-300)
        shared = (sums.common / (variance + 1e-300)).sum(0) / sources.clip(min=1)
        return variance, widest, shared * (variance / (widest + 1e-300)).clip(1, channels)


def _of_group(by_head: Any) -> Any:
    """From (..., head of the group, key) to (key, ...)."""
    return by_head.sum(-2).swapaxes(0, -1)


def _join(xp: Any, whole: Any, added: Any, keys: slice) -> None:
    for name, field, more in zip(whole._fields, whole, added, strict=True):
        field[:, keys] = (xp.maximum if name == "largest" else xp.add)(field[:, keys], more)


def _size(xp: Any, rows: Any) -> Any:
    """|row|². PyTorch's vecdot would store all the products."""
    return np.vecdot(rows, rows) if xp is np else rows.norm(dim=-1) ** 2


def _repeats(xp: Any, marks: Any) -> Any:
    """Of (token, ..., head), among all tokens and heads of a group."""
    by_group = xp.moveaxis(marks, 0, -2)
    counts = noise.counts(xp, by_group.reshape(*by_group.shape[:-2], len(marks) * marks.shape[-1]))
    return xp.moveaxis(counts.reshape(by_group.shape), -2, 0)


def _overlap(whole: Gradients, rows: Any, size: Any) -> Any:
    """The root mean square of the cosine between neighbours: 1 if all lie along one line.

    The rows are (token, ..., head, channel). A head's last token is the neighbour of the next head's first.
    """

    def dot(a: Any, b: Any) -> Any:
        return noise.vecdot(whole.xp)(whole.wide(a), whole.wide(b))

    step = 1 + len(rows) // SAMPLED_TOKENS
    along = (dot(rows[1::step], rows[:-1:step]) ** 2).sum((0, -1))
    along += (dot(rows[:1, ..., 1:, :], rows[-1:, ..., :-1, :]) ** 2).sum((0, -1))
    most = (size[1::step] * size[:-1:step]).sum((0, -1)) + (size[:1, ..., 1:] * size[-1:, ..., :-1]).sum(
        (0, -1)
    )
    return ((along + 1e-300) / (most + 1e-300)) ** 0.5
