"""From a solution to what the judge is to expect of the user's outputs."""

from collections.abc import Mapping

import numpy as np

from gqa_references import Problem, Solution
from gqa_references.problem import Array

from ..judge.expected import Expectations, Expected


def expectations_of(
    problem: Problem, solution: Solution, outputs: Mapping[str, Array], unjudged: Mapping[str, Array]
) -> Expectations:
    """`unjudged` marks (token, head) rows of each output, which the caller has set to 0.

    They are set to 0 in the solution too.
    """
    expectations = {}
    for name, output in outputs.items():
        solved = solution.output if name == "out" else solution.lse
        assert solved
        if unjudged[name].any():
            solved.expected[unjudged[name]] = solved.bound[unjudged[name]] = 0
        expectations[name] = Expected.computed(
            "output" if name == "out" else "lse",
            ("token", "head", "channel")[: output.ndim],
            np.dtype(output.dtype).name,
            solved.expected,
            solved.bound,
            heads=output.shape[1],
            starts=problem.query_starts,
            noise=solved.noise,
        )
    return expectations
