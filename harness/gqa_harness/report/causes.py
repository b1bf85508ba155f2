"""Failures, grouped by the best account that there is of each."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ..trials.results import CaseResult
from .features import Suspect
from .table import Column

LONGEST = 160


@dataclass(frozen=True)
class Cause:
    says: str
    results: dict[str, CaseResult]  # by row


def causes_of(column: Column, suspects: list[Suspect]) -> list[Cause]:
    """Of the results that fail the run. The largest group comes first."""
    groups = defaultdict[str, dict[str, CaseResult]](dict)
    for position, (row, result) in enumerate(column.results.items()):
        if not result.fails_run:
            continue
        says = symptom(result)
        if result.stale_known:
            says = f"passes, but is listed as a known failure: {result.known_reason}"
        elif result.verdict == "wrong" and not _cause(result):
            found = suspects_at(position, suspects)
            says += f", no diagnosis; suspect: {found[0].name}" if found else ", no diagnosis"
        groups[says][row] = result
    return sorted((Cause(*group) for group in groups.items()), key=lambda cause: -len(cause.results))


def suspects_at(position: int, suspects: list[Suspect]) -> list[Suspect]:
    """Those that a column's result uses, with the one that fails most surely first."""
    found = (suspect for suspect in suspects if suspect.cases >> position & 1)
    return sorted(found, key=lambda suspect: -suspect.failed / suspect.judged)


def _cause(result: CaseResult) -> str:
    """The diagnosis without what changes from case to case: where it holds, and which other faults fit."""
    what = re.sub("^wrong only in [^;]*(; (there it )?)?", "", result.diagnosis)
    return what.partition(", or with ")[0].removesuffix(", on a single number")


def symptom(result: CaseResult) -> str:
    """What a failure has in common with others of its cause, whatever their sizes."""
    if cause := _cause(result):
        return cause
    line = result.message.partition("\n")[0].partition(". Its last output")[0]
    if result.worst and ": " in line:
        return f"wrong {line.partition(':')[0]}"
    line = re.sub(r"(?<![\w.])-?(0x[0-9a-f]+|\d+(\.\d+)?)(?!\w)", "N", line.rpartition("Status Message: ")[2])
    line = line if len(line) <= LONGEST else f"{line[: LONGEST - 1]}…"
    return f"{result.verdict}: {line}" if line else result.verdict
