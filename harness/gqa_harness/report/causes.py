"""Failures, grouped by the best account that there is of each."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ..trials.results import CaseResult
from .features import Suspect
from .table import Column

LONGEST = 300
NUMBER = re.compile(r"(?<![\w.])-?(?:0x[0-9a-f]+|\d+(?:\.\d+)?)(?!\w)")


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
    causes = (Cause(_with_constants(says, [*results.values()]), results) for says, results in groups.items())
    return sorted(causes, key=lambda cause: -len(cause.results))


def _with_constants(says: str, results: list[CaseResult]) -> str:
    """Puts back each number that is the same in all of them."""
    lines = [_line(result) for result in results]
    columns = zip(*map(NUMBER.findall, lines), strict=False)
    if (blanked := _shortened(NUMBER.sub("N", lines[0]))) not in says or len({*map(symptom, results)}) > 1:
        return says
    numbers = (own[0] if len({*own}) == 1 else "N" for own in columns)
    return says.replace(blanked, _shortened(NUMBER.sub(lambda _: next(numbers, "N"), lines[0])), 1)


def _line(result: CaseResult) -> str:
    """A chain of errors, as Rust prints it, ends with its cause."""
    lines = result.message.strip().splitlines() or [""]
    line = lines[-1].strip() if "Caused by:" in lines else lines[0]
    return line.partition(". Its last output")[0].rpartition("Status Message: ")[2]


def _shortened(line: str) -> str:
    """A runtime's message begins with a file and a function, and has its useful words at the end."""
    return line if len(line) <= LONGEST else f"{line[:60]} … {line[63 - LONGEST :]}"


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
    line = _line(result)
    if result.worst and ": " in line:
        return f"wrong {line.partition(':')[0]}"
    return f"{result.verdict}: {_shortened(NUMBER.sub('N', line))}" if line else result.verdict
