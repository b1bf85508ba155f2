"""Naming a wrong result by the seeded fault that gives the same one."""

from collections.abc import Iterator, Mapping

import numpy as np

from gqa_references import Cache, Values
from gqa_references.step import Array

from ..cases.catalogue import Entry
from ..models.call import Call
from .compare import compare
from .oracle import work

MAX_WORK = 1e9  # some fifty references of a larger case would take minutes
MAX_NAMED = 2


def diagnose(entry: Entry, call: Call, before: Call | None, seen: Mapping[str, Array]) -> str:
    """Empty unless every output is within the bounds of a faulty reference."""
    if work(entry) > MAX_WORK * len(entry.plan.steps):
        return ""
    named = [says for _, says in sorted(_matching(entry, call, before, seen))[:MAX_NAMED]]
    return f"matches the reference with {', or with '.join(named)}" if named else ""


def _matching(
    entry: Entry, call: Call, before: Call | None, seen: Mapping[str, Array]
) -> Iterator[tuple[float, str]]:
    from ..faults import FAULTS, attempt  # only a failure pays for the import

    right = call.due()
    if not np.isfinite(
        seen["output"][np.broadcast_to(right["output"].specified, seen["output"].shape)]
    ).all():
        return  # NaN equals nothing
    # The plainest explanations come first.
    for fault in sorted(FAULTS, key=lambda fault: not fault.ignores):
        due = attempt(fault, call, before) if fault.applies(entry.features) else None
        if due is None:
            continue
        # A fault that leaves more cells unspecified than the truth does would match too easily.
        owed = {name: due[name] for name in seen}
        if any(_specified(owed[name]) < _specified(right[name]) for name in seen):
            continue
        ratio = compare(owed, seen, call.inputs["query"].dtype, call.attributes["num_heads"]).ratio
        if ratio <= 1:
            yield ratio, fault.says
            if fault.ignores:
                return


def _specified(part: Cache | Values) -> int:
    return int(part.specified.sum())
