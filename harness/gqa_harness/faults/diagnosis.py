"""Naming a wrong result by the seeded fault that gives the same one."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from gqa_references.problem import Array

from ..judge.compare import Rows, compare
from ..judge.expected import Expectations
from . import FAULTS
from .fault import Fault

MAX_NAMED = 2
UNEXPLAINED = 0.5  # the share of the error that may be left once a fault is allowed for


def diagnose(
    features: frozenset[str],
    attempt: Callable[[Fault], Expectations | None],
    right: Expectations,
    outputs: Mapping[str, Array],
) -> str:
    """Empty unless something explains all outputs. `attempt` gives the reference with a fault."""
    wrong = compare(right, outputs).wrong
    features |= {"lse"} & right.keys()  # a kernel may return it in any case
    faults = [fault for fault in FAULTS if wrong and fault.applies(features)]
    for rows in (rows for rows in wrong if rows.tensor.role == "output"):
        # Many faults end in zeros, NaN or infinity, so those tell none from another, unless NaN is the fault.
        if not rows.actual.any():
            return "the output is all zeros"
        if not np.isfinite(rows.actual).all():
            for fault in (fault for fault in faults if "NaN" in fault.says):
                if (faulty := attempt(fault)) and _matches_with_nan(faulty, right, outputs):
                    return f"matches the reference with {fault.says}"
            return "the output is all NaN" if np.isnan(rows.actual).all() else ""
    # The plainest explanations come first.
    candidates = ((fault, attempt(fault)) for fault in sorted(faults, key=lambda fault: not fault.ignores))
    named = [says for *_, says in sorted(_matching(candidates, right, wrong, outputs))[:MAX_NAMED]]
    if named and len(np.unique(np.concatenate([rows.actual[rows.ratios() > 1] for rows in wrong]))) == 1:
        # One number is weak evidence. If two faults give it, so may a third that we do not know.
        return f"matches the reference with {named[0]}, on a single number" if len(named) == 1 else ""
    return f"matches the reference with {', or with '.join(named)}" if named else ""


def _matches_with_nan(faulty: Expectations, right: Expectations, outputs: Mapping[str, Array]) -> bool:
    """NaN lies just where the fault puts it, and all else is within its bounds."""
    comparison = compare({name: faulty[name] for name in right}, outputs)
    for rows in comparison.wrong:
        both_nan = np.isnan(rows.actual) & np.isnan(rows.expected)
        if ((rows.ratios() > 1) & ~both_nan).any():
            return False
    return not comparison.malformed


def _matching(
    candidates: Iterator[tuple[Fault, Expectations | None]],
    right: Expectations,
    wrong: list[Rows],
    outputs: Mapping[str, Array],
) -> Iterator[tuple[bool, float, str]]:
    output_is_wrong = any(rows.tensor.role == "output" for rows in wrong)
    for fault, everything in candidates:
        if everything is None:
            continue
        faulty = {name: everything[name] for name in right}
        # A fault that leaves more cells unspecified than the truth does would match too easily. With fewer
        # cache rows, as from stale lengths, it may still explain a wrong output, and is named last.
        fewer = [each for name, each in right.items() if faulty[name].row_count < each.row_count]
        if not all(output_is_wrong and each.role == "cache" for each in fewer):
            continue
        ratio = compare(faulty, outputs).ratio
        if ratio <= 1 and all(_explains(faulty, rows) for rows in wrong if rows.tensor.role != "cache"):
            yield bool(fewer), ratio, fault.says
            if fault.ignores and not fewer:
                return


def _explains(faulty: Expectations, rows: Rows) -> bool:
    """A fault can have so wide a bound that anything matches it. It must also account for the error."""
    expected = faulty[rows.name]
    everywhere = np.zeros(expected.shape)
    expected.by_row(everywhere)[expected.address] = expected.values
    out_of_bounds = (rows.ratios() > 1) & np.isfinite(rows.actual) & np.isfinite(rows.expected)
    actual = rows.actual[out_of_bounds]
    left = np.linalg.norm(actual - rows.tensor.computed_rows(everywhere)[out_of_bounds])
    return bool(left <= UNEXPLAINED * np.linalg.norm(actual - rows.expected[out_of_bounds]))
