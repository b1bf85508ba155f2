"""The NumPy engine: it walks a problem tile by tile.

attention.py, cache.py and backward.py beside it hold the mathematics. bound.py, noise.py and gradients.py
hold what rounding may do.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import arithmetic, noise
from ..arithmetic import Precision
from ..bound import HeadBound, Uncertainty
from ..gradients import Gradients, SequenceGradients
from ..problem import Array, Bounded, Problem, Solution
from ..tile import Tile
from .attention import Attending, select
from .backward import Differentiating
from .cache import Caching

TILE_LOGITS = 1 << 16  # about how many a tile holds


class NumpyEngine(Attending, Caching, Differentiating):
    # For a diagnosis on a sample: the other query tokens and query heads are left at 0
    only_tokens: Array | None = None
    only_heads: Array | None = None
    differentiates = True  # gradients also need all tokens

    def run(self, problem: Problem) -> Solution:
        new_key, new_value = self.append(problem)
        uncertainty = Uncertainty(problem, new_key, new_value)
        query = self.prepared_query(problem)
        rows, precision = query.shape[:2], Precision.of(problem)
        sums = np.zeros((len(noise.RowSums._fields), *rows))
        solution = Solution(
            output=Bounded.zeros(*rows, problem.value_size),
            lse=Bounded.zeros(*rows) if problem.lse else None,
            scores=Bounded.zeros(*rows, problem.key_lengths.max(initial=0)) if problem.scores else None,
            new_key=new_key,
            new_value=new_value,
        )
        tokens = np.arange(len(query)) if self.only_tokens is None else self.only_tokens
        gradients = None
        if problem.dout is not None and self.differentiates and self.only_tokens is None:
            gradients = Gradients(np, problem, query, problem.dout)
        for sequence, own in enumerate(np.split(tokens, tokens.searchsorted(problem.query_starts[1:-1]))):
            if not len(own):
                continue
            positions, slots = self.locate(problem, sequence)
            for head in self._kv_heads(problem):
                keys, values = self._keys_and_values(problem, slots, head)
                bound = HeadBound(problem, precision, keys, values, slots, head, uncertainty)
                summing = (
                    gradients.of_sequence(sequence, head, positions, keys, values) if gradients else None
                )
                for tile in self._tiles(problem, sequence, own, head, query, positions, keys, values):
                    self.solve_tile(problem, tile, bound, solution, sums, summing)
                if summing:
                    summing.finish()
        solution.gradients.update({name: Bounded(*x) for name, x in gradients.arrays()} if gradients else {})
        return self._with_noise(precision, query, solution, noise.RowSums(*sums))

    def _with_noise(
        self, precision: Precision, query: Array, solution: Solution, sums: noise.RowSums
    ) -> Solution:
        output, lse = solution.output, solution.lse
        tokens = slice(None) if self.only_tokens is None else self.only_tokens
        shape = sums.repeats[tokens].shape
        sums.repeats[...] = 1
        sums.repeats[tokens] = noise.repeats(np, query[tokens].reshape(-1, query.shape[2])).reshape(shape)
        with np.errstate(all="ignore"):  # in rows that have lost their logits
            output = replace(output, noise=noise.of_output(np, precision, sums, output.expected.shape[2]))
            lse = lse and replace(lse, noise=noise.of_lse(np, precision, sums, lse.expected))
        return replace(solution, output=output, lse=lse)

    def _kv_heads(self, problem: Problem) -> list[int]:
        return [head for head in range(problem.kv_heads) if len(self._query_heads(problem, head))]

    def _query_heads(self, problem: Problem, kv_head: int) -> Array:
        heads = self.group(problem, kv_head)
        return heads if self.only_heads is None else heads[(heads[:, None] == self.only_heads).any(axis=1)]

    def _keys_and_values(self, problem: Problem, slots: Array, head: int) -> tuple[Array, Array]:
        keys = self.read(problem.key_pool, slots, head)
        values = self.read(problem.value_pool, slots, head) if problem.value_pool else keys
        return keys, values[:, : problem.value_size]

    def _tiles(
        self,
        problem: Problem,
        sequence: int,
        all_tokens: Array,
        kv_head: int,
        query: Array,
        positions: Array,
        keys: Array,
        values: Array,
    ) -> Iterator[Tile]:
        heads = self._query_heads(problem, kv_head)
        offset = problem.first_positions[sequence] - problem.query_starts[sequence]
        # Each tile reads all keys and values again, so with many keys it must not get too flat.
        rows = max(TILE_LOGITS // max(1, len(positions)), keys.shape[1] // 2)
        height = max(8, rows // len(heads))
        for first in range(0, len(all_tokens), height):
            tokens = all_tokens[first : first + height]
            query_positions = tokens + offset
            in_reach = self.in_reach(problem, sequence, query_positions, positions)
            # Keys that none of these queries reaches are left out, which halves the work of a causal prompt.
            reached = np.flatnonzero(in_reach.any(axis=0))
            columns = slice(reached[0], reached[-1] + 1) if len(reached) else slice(0)
            visible = in_reach[:, None, columns]
            if problem.mask is not None:
                visible = visible & select(problem.mask, problem.mask_rows, tokens, heads, positions[columns])
            yield Tile(
                sequence=sequence,
                tokens=tokens,
                heads=heads,
                columns=columns,
                query_positions=query_positions,
                key_positions=positions[columns],
                query=query[tokens[:, None], heads].astype(np.float64, copy=False),
                keys=keys[columns],
                values=values[columns],
                visible=visible,
            )

    def solve_tile(
        self,
        problem: Problem,
        tile: Tile,
        bound: HeadBound,
        solution: Solution,
        sums: Array,
        summing: SequenceGradients | None,
        /,
    ) -> None:
        """Fill in the tile's rows of the solution, and of the table of `RowSums`."""
        weighed = self.attend(problem, tile)
        logit_error = bound.logit_error(tile, weighed)
        row = bound.row_errors(tile, weighed, logit_error)
        rows = tile.tokens[:, None], tile.heads
        if solution.lse:
            lse = self.log_sum_exp(np.where(tile.visible, weighed.logits, -np.inf), self.sink(problem, tile))
            solution.lse.expected[rows] = lse
            solution.lse.bound[rows] = bound.lse(tile, weighed, row, lse)
        if solution.scores:
            cells = np.ix_(tile.tokens, tile.heads, tile.key_positions)
            scores = weighed.logits if problem.scores == "logits" else weighed.weights
            solution.scores.expected[cells] = np.where(tile.visible, scores, 0)
            solution.scores.bound[cells] = np.where(tile.visible, bound.scores(weighed, logit_error, row), 0)
        settled = None
        if (row.logit_error > noise.LOST).any():
            logits = np.where(tile.visible, weighed.logits, -np.inf)
            settled = noise.settled(np, logits, logit_error, self.sink(problem, tile), row.logit_error)
            row = bound.row_errors(tile, weighed, logit_error := np.where(settled, 0, logit_error))
        solution.output.expected[rows] = weighed.output
        solution.output.bound[rows] = bound.output(tile, weighed, logit_error, row)
        stages = weighed.weights, logit_error, tile.values, weighed.output
        if more := arithmetic.allowance(np, problem, *stages):
            for part, added in (solution.output, more.output), (solution.lse, more.lse):
                if part:
                    part.bound[rows] += added
        if len(tile.keys):
            sums[:, *rows] = bound.survey.sums(tile.columns, *stages, row[:3], more, settled)
            if summing:
                summing.add(self, tile, weighed, logit_error, more)
