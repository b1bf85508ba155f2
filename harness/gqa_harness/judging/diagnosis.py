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
    named = [says for *_, says in sorted(_matching(entry, call, before, seen))[:MAX_NAMED]]
    return f"matches the reference with {', or with '.join(named)}" if named else ""


def _matching(
    entry: Entry, call: Call, before: Call | None, seen: Mapping[str, Array]
) -> Iterator[tuple[bool, float, str]]:
    from ..faults import FAULTS, attempt  # only a failure pays for the import

    right = call.due()
    if not np.isfinite(
        seen["output"][np.broadcast_to(right["output"].specified, seen["output"].shape)]
    ).all():
        return  # NaN equals nothing
    dtype, heads = call.inputs["query"].dtype, call.attributes["num_heads"]
    output_is_wrong = compare({"output": right["output"]}, seen, dtype, heads).ratio > 1
    # The plainest explanations come first.
    for fault in sorted(FAULTS, key=lambda fault: not fault.ignores):
        due = attempt(fault, call, before) if fault.applies(entry.features) else None
        if due is None:
            continue
        # A fault that leaves more cells unspecified than the truth does would match too easily. With fewer
        # cache rows, as from stale lengths, it may still explain a wrong output, and is named last.
        owed = {name: due[name] for name in seen}
        fewer = [right[name] for name in seen if _specified(owed[name]) < _specified(right[name])]
        if not all(output_is_wrong and isinstance(part, Cache) for part in fewer):
            continue
        ratio = compare(owed, seen, dtype, heads).ratio
        if ratio <= 1:
            yield bool(fewer), ratio, fault.says
            if fault.ignores and not fewer:
                return


def _specified(part: Cache | Values) -> int:
    return int(part.specified.sum())
