"""Asking a reference what is due for one step."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gqa_references import (
    Cache,
    Conventions,
    EngineUnavailable,
    Result,
    Values,
    engines,
    group_query_attention,
    paged_attention,
)
from gqa_references.step import Array, Bounded, Engine, Outcome, Step

from ..cases.catalogue import Entry
from ..cases.operators import GQA, OPERATORS

REFERENCES = ("auto", "numpy", "torch", "cuda")
LARGE = 2e9  # multiplications in Q times K, from which a faster reference repays its start

Due = dict[str, Values | Cache]  # by output name


@dataclass(frozen=True)
class Call:
    """One run of an operator."""

    op: str
    inputs: Mapping[str, Array]
    attributes: Mapping[str, Any]
    conventions: Conventions

    def due(self, engine: str | Engine = "numpy") -> Due:
        result: Result
        if self.op == GQA:
            result = group_query_attention(
                self.inputs, self.attributes, engine=engine, conventions=self.conventions
            )
        else:
            result = paged_attention(self.inputs, self.attributes, engine=engine)
        parts = (result.output, result.key_cache, result.value_cache, result.scores)
        return {name: part for name, part in zip(OPERATORS[self.op].outputs, parts, strict=False) if part}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The outputs' shapes, without the cost of their values. Raises ContractError like `due`."""
        parts = self.due(_Blank())
        return {
            name: (part.stored if isinstance(part, Cache) else part.due).shape for name, part in parts.items()
        }


class _Blank:
    def run(self, step: Step) -> Outcome:
        def blank(*shape: int) -> Bounded:
            return Bounded(np.zeros(shape), np.zeros(shape))

        rows, new = step.query.shape[:2], blank(*step.key.shape[:2], 0)
        return Outcome(blank(*rows, step.value_size), new, new, blank(*rows, 0) if step.scores else None)


def conventions_of(traits: frozenset[str]) -> Conventions:
    return Conventions("fresh_prompt" in traits, "prompt_base_position" in traits)


def work(entry: Entry) -> int:
    heads, window = entry.case.heads, entry.case.window or entry.plan.longest
    pairs = (
        new * min(keys, window + new)
        for at in entry.plan.steps
        for new, keys in zip(at.step.new, at.after, strict=True)
    )
    return sum(pairs) * heads.query * heads.size


def choose(reference: str, entry: Entry) -> str:
    if reference != "auto":
        return reference
    return _fastest() if work(entry) > LARGE else "numpy"


@functools.cache
def _fastest() -> str:
    for name in ("cuda", "torch"):
        try:
            engines.resolve(name)
        except EngineUnavailable:
            continue
        return name
    return "numpy"
