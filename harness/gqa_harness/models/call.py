"""One run of an operator, as the references take it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gqa_references import Cache, Conventions, Result, Values, group_query_attention, paged_attention
from gqa_references.step import Array, Bounded, Engine, Outcome, Step

from ..cases.operators import GQA, OPERATORS

Due = dict[str, Values | Cache]  # by output name


@dataclass(frozen=True)
class Call:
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
