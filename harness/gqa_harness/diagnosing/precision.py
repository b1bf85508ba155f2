"""Whether a wrong result is only a less exact one: right under another arithmetic, or in a narrower type."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import ml_dtypes
import numpy as np

from gqa_references import arithmetic
from gqa_references.problem import Array, Problem

from ..faults.fault import Changed, Fault, Sample
from ..judge.compare import compare, head_ratios
from ..judge.expected import Expectations

WOULD_PASS = "it would pass "
NARROWER = tuple(map(np.dtype, (np.float32, np.float16, ml_dtypes.bfloat16)))

Attempt = Callable[[Fault, Sample], Expectations | None]


def less_exact(problem: Problem, attempt: Attempt, outputs: Mapping[str, Array], *samples: Sample) -> str:
    """The mildest change under which the outputs pass in each sample, and zeros do not."""
    for change in _changes(problem):
        if all(_passes(attempt(change, sample), outputs, sample) for sample in samples):
            return WOULD_PASS + change.says
    return ""


def _changes(problem: Problem) -> Iterator[Fault]:
    declared, dtype = arithmetic.in_effect(problem), problem.activation_type or problem.query.dtype

    def change(says: str, kinds: frozenset[str], dtype: np.dtype[np.generic] = dtype) -> Fault:
        return Fault(says, Changed(arithmetic=lambda _: kinds, activation_type=lambda _: dtype))

    looser = declared - arithmetic.STRICTER
    for kind in declared - looser:
        yield change(f"without the arithmetic {kind!r}", looser)
    for kind, meaning in arithmetic.KINDS.items():
        bears = arithmetic.in_effect(replace(problem, arithmetic=frozenset([kind])))
        if bears - declared - arithmetic.STRICTER:
            yield change(f"with the arithmetic {kind!r}: {meaning}", looser | bears)
    for narrower in NARROWER:
        if ml_dtypes.finfo(narrower).eps > ml_dtypes.finfo(dtype).eps:
            yield change(f"in {narrower}, so something may be rounded to that type", looser, narrower)


def _passes(expectations: Expectations | None, outputs: Mapping[str, Array], sample: Sample) -> bool:
    if expectations is None:
        return False
    for name, expected in expectations.items():
        if name not in outputs:
            continue
        if sample.heads is None or expected.role == "cache":
            passes = compare({name: expected}, outputs).ratio <= 1
        else:
            seen = sample.of(expected.computed_rows(outputs[name]))
            expected = expected.part(sample.of)
            passes = bool((head_ratios(expected, seen) <= 1).all())
        if not passes or (
            name != "dsink"
            and expected.role in ("output", "gradient")
            and expected.values.any()
            and head_ratios(expected, 0 * expected.values).max() <= 1
        ):
            return False
    return True
