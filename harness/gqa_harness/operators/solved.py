"""The parts of a solution by their names, and what the judge is to expect of each in the problem's layout."""

import numpy as np

from gqa_references import Bounded, Problem, Solution
from gqa_references.problem import Array

from ..judge.expected import Axes, Expected, Role

BY_TOKEN = ("token", "head", "channel")
# A key is a token too.
PARTS: dict[str, tuple[Role, Axes]] = {
    "output": ("output", BY_TOKEN),
    "lse": ("lse", BY_TOKEN[:2]),
    **dict.fromkeys(("dq", "dk", "dv"), ("gradient", BY_TOKEN)),
    "dsink": ("gradient", ("head",)),
    "dbias": ("gradient", ("row", "head", "key")),
}


def parts_of(solution: Solution) -> dict[str, Bounded]:
    return {
        "output": solution.output,
        **({"lse": solution.lse} if solution.lse else {}),
        **solution.gradients,
    }


def expected_of(name: str, problem: Problem, part: Bounded, dtype: str, merges: bool = False) -> Expected:
    """Code that `merges` partial results needs the true log-sum-exp of a row that sees no key."""
    role, axes = PARTS[name]
    values, bound, noise, heads = part.expected, part.bound, part.noise, part.expected.shape[1]
    if name == "dsink":
        values, bound, noise = values[0, :, 0], bound[0, :, 0], None if noise is None else noise[0]
    if merges and role == "lse":
        bound = merging_bound(np.asarray(values), np.asarray(bound))
    starts = (
        problem.key_starts if name in ("dk", "dv") else problem.query_starts if axes[0] == "token" else None
    )
    return Expected.computed(role, axes, dtype, values, bound, heads, True, starts, noise)


def merging_bound(lse: Array, bound: Array) -> Array:
    """In a row that sees no key, the log-sum-exp is minus infinity, or else the sink in float32."""
    return np.where(np.isinf(bound), 2**-20 * np.where(np.isinf(lse), 0, 1 + np.abs(lse)), bound)
