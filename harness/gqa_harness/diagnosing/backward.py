"""Naming gradients that are wrong beside a right output."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gqa_references.problem import Array, Problem

from .. import oracle
from ..faults import FAULTS
from ..faults.fault import EVERYTHING, Fault, Sample
from ..judge.compare import Rows, head_ratios
from .matching import Evidence
from .precision import Attempt

MOST_WORK = 2e8  # multiplications in Q times K for one KV head. Beyond that, no fault is tried


@dataclass(frozen=True)
class Group(Sample):
    """All tokens, since each adds to a key's gradient, in the query heads of one KV head."""

    kv_head: int = 0
    query_heads: int = 0  # of the whole problem

    def of(self, rows: Array) -> Array:
        return np.asarray(rows[:, self.heads if rows.shape[1] == self.query_heads else [self.kv_head]])


def sample_of(problem: Problem, wrong: list[Rows]) -> Sample | None:
    heads, work = problem.query.shape[1], oracle.work_of(problem)
    if "dbias" in problem.gradients and problem.gradient_shapes["dbias"][1] < heads:  # a sum over all heads
        return EVERYTHING if work <= MOST_WORK else None
    by_head, group = np.asarray(wrong[0].ratios().max(axis=2)).max(axis=0), heads // problem.kv_heads
    kv_head = int(by_head.argmax()) * problem.kv_heads // len(by_head)
    sample = Group(None, np.arange(kv_head * group, (kv_head + 1) * group), True, kv_head, heads)
    return sample if work / problem.kv_heads <= MOST_WORK else None


def matches(features: frozenset[str], attempt: Attempt, evidence: Evidence) -> Iterator[tuple[Fault, float]]:
    """The faults of the backward pass that give these gradients, each with its distance."""
    finite = all(np.isfinite(seen).all() for seen, _, _ in evidence.computed.values())
    for fault in FAULTS:
        # Many faults end in NaN, so that names none unless it is the fault.
        faulty = (
            fault.applies(features) and finite != ("NaN" in fault.says) and attempt(fault, evidence.sample)
        )
        if faulty and (distance := evidence.distance(faulty)) <= 1:
            yield fault, distance


def factors(wrong: list[Rows]) -> str:
    """If each wrong gradient is only a multiple of the true one, as after a scale in the wrong place."""
    said = []
    for rows in wrong:
        seen, due = np.asarray(rows.actual), np.asarray(rows.expected)
        factor = float(np.vdot(seen, due) / np.vdot(due, due))
        if due.size < 32 or not factor or not (head_ratios(rows.tensor, rows.actual / factor) <= 1).all():
            return ""
        said += [f"{rows.name} is {factor:.{3 if abs(factor - 1) > 0.01 else 6}g} times the true one"]
    return ", and ".join(said)
