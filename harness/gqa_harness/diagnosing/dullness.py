"""Outputs that take no attention to compute. A head in which one of them would pass proves nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gqa_references import Problem, Solution, engines
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array
from gqa_references.tile import Tile, matmul

from .. import oracle
from ..judge.compare import head_ratios
from ..judge.expected import Expectations, Expected

ZEROS, MEAN = "an output of zeros", "the mean of the visible values"
SAME = 1e-4  # of the limit: a dull output that is so near is the true one, as for a query with one key
FEW = 32  # with fewer keys to choose between, a head's weights can be nearly equal by chance


class _Mean(NumpyEngine):
    """It spares the logits, the bound and the noise, which are most of the work."""

    def solve_tile(self, problem: Problem, tile: Tile, bound: Any, solution: Solution, *_: Any) -> None:
        counts = tile.visible.sum(axis=-1, keepdims=True).clip(min=1)
        solution.output.expected[tile.tokens[:, None], tile.heads] = matmul(
            tile.visible / counts, tile.values
        )


@dataclass(frozen=True)
class EvenWeights:
    """An engine whose output is the mean of the visible values."""

    reference: str

    def run(self, problem: Problem) -> Solution:
        query = np.broadcast_to(np.zeros((), problem.query.dtype), problem.query.shape)
        even = replace(
            problem, query=query, bias=None, alibi=None, sink=None, dout=None, arithmetic=frozenset()
        )
        # In float64 even the order of a sum shows, so there the mean must be worked out as the truth was.
        quick = self.reference == "numpy" and problem.query.itemsize < 8
        return (_Mean() if quick else engines.Keeping(self.reference)).run(even)


@dataclass
class Dullness:
    """Takes the steps of a case or of a node. One step that tells a head from a dull output clears it."""

    # For each dull output that some head would still pass with: each head's worst error over its limit
    ratios: dict[str, Array] = field(default_factory=lambda: dict.fromkeys((ZEROS, MEAN), np.zeros(1)))
    choices: int = 0

    def add(self, problem: Problem, output: Expected, mean: Callable[[], Array]) -> None:
        """`mean` gives the values of `EvenWeights`, if they are still needed."""
        tokens, heads, size = problem.query.shape
        self.choices += oracle.work_of(problem) // (heads * size) - tokens
        for dull, so_far in list(self.ratios.items()):
            ratios = head_ratios(output, mean() if dull == MEAN else output.values * 0)
            self.ratios[dull] = np.maximum(so_far, ratios)
            if (self.ratios[dull] > 1).all():
                del self.ratios[dull]

    def found(self, true_too: bool = False) -> str:
        """Such as "an output of zeros in head 3", or nothing.

        A dull output that is the true one counts only with `true_too`, and only if it is so in every head.
        """
        for dull, ratios in self.ratios.items():
            heads = np.flatnonzero((ratios > SAME) & (ratios <= 1))
            if (len(heads) or true_too) and (ratios <= 1).all():
                return dull
            if len(heads) and (dull == ZEROS or self.choices >= FEW):
                more = f" and {len(heads) - 1} more" * (len(heads) > 1)
                return f"{dull} in head {heads[0]}{more}"
        return ""


def dull_gradient(right: Expectations) -> str:
    """Such as "a dk of zeros in head 1", if that is not the true gradient and would pass."""
    for name, expected in ((name, each) for name, each in right.items() if each.role == "gradient"):
        ratios = head_ratios(expected, expected.values * 0)
        heads = np.flatnonzero(
            (ratios > SAME) & (ratios <= 1) | np.isinf(np.asarray(expected.bound.max(axis=2))).all(axis=0)
        )
        if len(heads) and (ratios <= 1).all():
            return f"a {name} of zeros"
        if len(heads) and name != "dsink":  # one number can be near 0 by chance
            return f"a {name} of zeros in head {heads[0]}"
    return ""
