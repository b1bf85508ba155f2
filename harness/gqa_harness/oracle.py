"""Which reference a problem gets."""

import functools
import math

import numpy as np

from gqa_references import EngineUnavailable, Problem, engines

REFERENCES = ("auto", "numpy", "torch", "cuda")
LARGE = 2e9  # multiplications in Q times K, from which a faster reference repays its start
SMALL = 1e7  # up to which little is lost if the reference is worked out for a step that does not run


def choose(reference: str, work: int, steps: int = 1) -> str:
    if reference != "auto":
        return reference
    fastest = _fastest() if work > LARGE else "numpy"
    # PyTorch gains only on large steps. On thousands of small ones it is slower than NumPy.
    return "numpy" if fastest == "torch" and work / steps <= SMALL else fastest


@functools.cache
def _fastest() -> str:
    for name in ("cuda", "torch"):
        try:
            engines.resolve(name)
        except EngineUnavailable:
            continue
        return name
    return "numpy"


def work_of(problem: Problem) -> int:
    """The multiplications in Q times K."""
    keys = np.minimum(problem.key_lengths, sum(problem.reach) + problem.query_lengths)
    return int((problem.query_lengths * keys).sum()) * math.prod(problem.query.shape[1:])
