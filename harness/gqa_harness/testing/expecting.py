"""From a solution to what the judge is to expect of the user's outputs."""

from collections.abc import Mapping

import numpy as np

from gqa_references import Problem, Solution
from gqa_references.problem import Array

from ..judge.expected import Expectations
from ..operators.solved import expected_of, parts_of


def expectations_of(
    problem: Problem, solution: Solution, outputs: Mapping[str, Array], unjudged: Mapping[str, Array]
) -> Expectations:
    """`unjudged` marks (token, head) rows of some outputs, which the caller has set to 0.

    They are set to 0 in the solution too.
    """
    expectations = {}
    for part, solved in parts_of(solution).items():
        if (name := "out" if part == "output" else part) not in outputs:
            continue
        if name in unjudged and unjudged[name].any():
            solved.expected[unjudged[name]] = solved.bound[unjudged[name]] = 0
        dtype = np.dtype(outputs[name].dtype).name
        expectations[name] = expected_of(part, problem, solved, dtype, merges=name not in unjudged)
    return expectations
