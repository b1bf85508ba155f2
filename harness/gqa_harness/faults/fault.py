"""What a seeded fault is."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gqa_references import ContractError, Problem, Solution
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Engine

from ..judge.expected import Expectations
from ..operators.base import Call

# A fault in how an operator is called: given this call, and the one before if there was one
OnCall = Callable[[Call, Call | None], Expectations]
# What a fault raises if it turns a step into nonsense, or cannot be worked out at its size
NONSENSE = (ContractError, IndexError, KeyError, MemoryError)


@dataclass(frozen=True)
class Sample:
    """Some query tokens and query heads of a problem, in rising order. By default, all."""

    tokens: Array | None = None
    heads: Array | None = None
    gradients: bool = False  # whether those are worked out too

    def of(self, rows: Array) -> Array:
        """Its part of an array of (token, head, ...), on the host."""
        return np.asarray(rows if self.tokens is None else rows[self.tokens][:, self.heads])


EVERYTHING = Sample(gradients=True)


@dataclass(frozen=True, kw_only=True)
class OnEngine(Call):
    """A call that is always solved by one engine, whatever a fault then does to its inputs."""

    engine: Engine

    def expected(self, engine: str | Engine = "numpy") -> Expectations:
        return super().expected(self.engine)


@dataclass(frozen=True)
class Fault:
    says: str  # completes "matches the reference with ..."
    how: NumpyEngine | OnCall  # an engine acts on the problem, and so under every operator
    needs: str = ""  # features that a case must use for the fault to apply; "a|b" is either, "-a" is not a
    ignores: str = ""  # the feature that the fault switches off, if that is all that it does
    marker: str = ""  # of the cases that are made to show it, which an audit tries first

    def applies(self, features: frozenset[str]) -> bool:
        """Cases with gradients are for the faults of the backward pass alone."""
        return ("backward" in self.needs) == ("backward" in features) and all(
            need[1:] not in features if need.startswith("-") else not features.isdisjoint(need.split("|"))
            for need in f"{self.needs} {self.ignores}".split()
        )

    def engine(self, sample: Sample) -> NumpyEngine:
        limited = copy.copy(self.how if isinstance(self.how, NumpyEngine) else NumpyEngine())
        limited.only_tokens, limited.only_heads = sample.tokens, sample.heads
        limited.differentiates = sample.gradients
        return limited

    def attempt(self, call: Call, before: Call | None, sample: Sample = EVERYTHING) -> Expectations | None:
        """What an implementation with the fault gives, or None if the fault makes no sense here."""
        try:
            with np.errstate(all="ignore"):
                if isinstance(self.how, NumpyEngine):
                    return call.expected(self.engine(sample))
                return self.how(OnEngine(**vars(call), engine=self.engine(sample)), before)
        except NONSENSE:
            return None


class Changed(NumpyEngine):
    """The kernel is launched with wrong parameters. Each keyword gives a field from the true problem."""

    def __init__(self, **changes: Callable[[Problem], Any]) -> None:
        self.changes = changes

    def run(self, problem: Problem) -> Solution:
        return super().run(
            replace(problem, **{name: change(problem) for name, change in self.changes.items()})
        )


def without(*fields: str) -> Changed:
    return Changed(**dict.fromkeys(fields, lambda _: None))


def first_sequence_for_all(problem: Problem, tokens: Array | None) -> Array:
    """A tensor with a row for each query token, in which every sequence has the rows of the first.

    None stands for the tokens' indices.
    """
    tokens = np.arange(len(problem.query)) if tokens is None else tokens
    row = np.arange(len(tokens)) - np.repeat(problem.query_starts[:-1], problem.query_lengths)
    return np.asarray(tokens[np.where(row < problem.query_lengths[0], row, np.arange(len(tokens)))])
