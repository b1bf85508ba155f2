"""What a case file says in vain. Such a file still loads, so these are warnings and no mistakes."""

from collections.abc import Iterator, Sequence

from ..cases.document import Lined, locate
from .entry import Entry

Written = tuple[Entry, Lined]  # a case, and the mapping that it was read from


def warnings_of(cases: Sequence[Written]) -> list[str]:
    """For all the cases of one file."""
    found = sorted({*_misread_ids(cases), *_idle_settings(cases)})
    return [f"{cases[0][0].path}:{line}: warning: {text}" for line, text in found]


def _misread_ids(cases: Sequence[Written]) -> Iterator[tuple[int, str]]:
    for entry, data in cases:
        name, typed = entry.case.id.partition("[")[0], data.numbers.get("id")
        if typed and typed != name:
            yield data.lines["id"], f"YAML reads the id {typed} as the number {name}; put it in quotes"


def _idle_settings(cases: Sequence[Written]) -> Iterator[tuple[int, str]]:
    """A setting that several cases or variants share is idle only if it does nothing in any of them."""
    idle = [
        {at.path: str(at) for at in entry.operator.idle_settings(entry.case) if not entry.case.expect}
        for entry, _ in cases
    ]
    for path in {path for causes in idle for path in causes}:
        places = [locate(data, path) for _, data in cases]
        used = {place for place, causes in zip(places, idle, strict=True) if path not in causes}
        for (line, where), causes in zip(places, idle, strict=True):
            if (line, where) not in used:
                used.add((line, where))
                yield line, f"{where} does nothing: {causes[path]}"
