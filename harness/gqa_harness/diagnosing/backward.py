"""Naming gradients that are wrong beside a right output."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gqa_references.problem import Array, Problem

from .. import oracle
from ..faults import FAULTS
from ..faults.fault import Fault, Sample
from ..judge.compare import Rows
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
        return Sample() if work <= MOST_WORK else None
    by_head, group = np.asarray(wrong[0].ratios().max(axis=2)).max(axis=0), heads // problem.kv_heads
    kv_head = int(by_head.argmax()) * problem.kv_heads // len(by_head)
    sample = Group(None, np.arange(kv_head * group, (kv_head + 1) * group), kv_head, heads)
    return sample if work / problem.kv_heads <= MOST_WORK else None


def matches(features: frozenset[str], attempt: Attempt, evidence: Evidence) -> Iterator[tuple[Fault, float]]:
    """The faults of the backward pass that give these gradients, each with its distance."""
    if all(np.isfinite(seen).all() for seen, _, _ in evidence.computed.values()):  # many faults end in NaN
        for fault in (fault for fault in FAULTS if fault.applies(features)):
            if (faulty := attempt(fault, evidence.sample)) and (distance := evidence.distance(faulty)) <= 1:
                yield fault, distance
