"""Cases that an implementation passes without computing attention."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references import Problem, Solution, engines

from ..judge.expected import Expectations
from ..operators.base import Call
from .stage import Stage

ZEROS, MEAN = "an output of zeros", "the mean of the visible values"
SAME = 1e-4  # of the bound: so small a difference is the reference's own rounding


@dataclass(frozen=True)
class _EvenWeights:
    reference: str

    def run(self, problem: Problem) -> Solution:
        even = replace(problem, query=np.zeros_like(problem.query), bias=None, alibi=None, sink=None)
        return engines.Keeping(self.reference).run(even)


def weakness(stages: Iterable[Stage]) -> str:
    """The dull output that is not the true one and yet passes every step, or nothing.

    A sound case shows it in its first step, and the later ones are then never made.
    """
    worst = {ZEROS: 0.0, MEAN: 0.0}  # error over bound, of those that have passed so far
    for stage in stages:
        for dull in list(worst):
            worst[dull] = max(worst[dull], dull_ratio(dull, stage.call, stage.expected, stage.reference))
        worst = {dull: ratio for dull, ratio in worst.items() if ratio <= 1}
        if not worst:
            break
    return next((dull for dull, ratio in worst.items() if ratio > SAME), "")


def dull_ratio(dull: str, call: Call, right: Expectations, reference: str) -> float:
    """Its error over the bound, in the attention output alone: the harness writes a kernel's caches."""
    other = call.expected(_EvenWeights(reference)) if dull == MEAN else None
    worst = 0.0
    for name, expected in right.items():
        if expected.role == "output":
            error = np.abs(expected.values - (other[name].values if other else 0))
            with np.errstate(all="ignore"):
                worst = max(worst, float((error / (expected.bound + (error == 0))).max(initial=0)))
    return worst
