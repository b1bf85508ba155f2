"""Where a node may be right, and the model is not."""

from dataclasses import dataclass, field, replace

import numpy as np

from gqa_references import Pool, Problem, codes, engines
from gqa_references.problem import Array

from ..judge.expected import Expectations
from ..operators.base import Call
from .feeding import Progress

SATURATED = 0.25  # with a larger share of its codes at the ends of their range, a cache's scale is no fit


def misread_padding(call: Call, at: Progress | None) -> str:
    """A node that is told only how many tokens are real takes them for the first ones."""
    lengths = (
        call.inputs["seqlens_k"].ravel() + 1
        if "seqlens_k" in call.inputs
        else call.inputs.get("key_padding_mask")
    )
    if at is None or lengths is None or not np.array_equal(lengths, at.lengths):
        return ""
    late = np.flatnonzero((np.diff(at.mask[:, -at.new :], axis=1) > 0).any(axis=1))
    if not len(late):
        return ""
    return (
        f"batch entry {late[0]} is padded on the left, and the node gets only its length, so it reads it as "
        "padded on the right: it attends to padding, and drops real tokens. Pad on the right"
    )


@dataclass
class Quantisation:
    """What a quantised cache costs one layer."""

    counts: dict[str, Array] = field(default_factory=dict)  # for K and V: the new codes at an end, and all
    shift: float | None = None  # of the first step's output, as a share of its norm

    def add(self, call: Call, expected: Expectations, engine: str) -> None:
        caches = [each for each in expected.values() if each.role == "cache" and each.stored is not None]
        for side, cache in zip("KV", caches, strict=False):
            if ends := codes.CODE_RANGE.get(np.dtype(cache.dtype)):
                saturated = np.isin(np.asarray(cache.values), ends)
                self.counts[side] = self.counts.get(side, 0) + np.array([saturated.sum(), saturated.size])
        if self.counts and self.shift is None:
            problem = call.lower().problems[0]
            exact, coded = (
                engines.resolve(engine).run(each).output.expected for each in (_plain(problem), problem)
            )
            self.shift = float(np.linalg.norm(coded - exact) / (np.linalg.norm(exact) or 1))

    @property
    def shares(self) -> dict[str, float]:
        return {side: saturated / max(count, 1) for side, (saturated, count) in self.counts.items()}

    @property
    def is_grave(self) -> bool:
        return max(self.shares.values(), default=0) > SATURATED

    def __str__(self) -> str:
        shares = " and ".join(f"{share:.1%} of {side}'s" for side, share in self.shares.items())
        return (
            shares and f"{shares} codes are saturated, and quantisation moves the output by {self.shift:.1%}"
        )


def _plain(problem: Problem) -> Problem:
    """The same with a cache of floats, which takes the new keys and values as they are."""

    def decoded(pool: Pool) -> Pool:
        return (
            pool if pool.scale is None else Pool((codes.unpack(pool.cells) * pool.scale).astype(np.float32))
        )

    values = problem.value_pool and decoded(problem.value_pool)
    return replace(problem, key_pool=decoded(problem.key_pool), value_pool=values)
