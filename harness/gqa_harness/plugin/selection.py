"""Notes on what the user named and the run left out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pytest

from ..case_files import catalogue
from ..case_files.entry import Entry
from ..operators import OPERATORS
from ..operators.base import Operator


def demanded_tags(expression: str) -> list[str]:
    """Those that every case must have which `-m` selects, as far as that is plain to see."""
    words = expression.split()
    if not all(map(str.isidentifier, words)) or {"or", "not"}.intersection(words):
        return []
    return sorted(set(words) - {"and"} - {operator.marker for operator in OPERATORS.values()})


def left_out(
    config: pytest.Config, collected: Sequence[pytest.Item], kept: Sequence[pytest.Item]
) -> Iterator[str]:
    """A case's item has its expanded id as `case_id`."""

    def why(items: list[pytest.Item]) -> str:
        if all(item.get_closest_marker("long") for item in items) and "long" not in config.option.markexpr:
            return "the long tier needs -m long, or the case's exact id"
        return "-m, -k or --deselect left it out"

    running = set(kept)
    for pattern in config.option.case:
        items = [item for item in collected if catalogue.matches(pattern, getattr(item, "case_id", ""))]
        if items and running.isdisjoint(items):
            yield f"warning: --case {pattern} was not run: {why(items)}"
    for argument in config.option.file_or_dir or ():
        file, _, name = argument.partition("::")
        path = Path(config.invocation_params.dir, file).resolve()
        files = {each for each in {item.path for item in collected} if each.resolve().is_relative_to(path)}
        items = [item for item in collected if item.path in files]
        items = [item for item in items if not name or name in (item.name, getattr(item, "originalname", ""))]
        if not files and path.exists():
            cause = "it holds no case for these providers"
            if config.option.case:
                cause = "--case names none of its cases"
            elif demanded_tags(config.option.markexpr) and catalogue.is_bundled(path):
                cause = "-m left it out"
            if path.is_file() and path.suffix.lower() not in catalogue.SUFFIXES:
                cause = "the name of a case file ends in .yaml or .yml"
            yield f"warning: nothing was collected from {argument}: {cause}"
        elif any(hasattr(item, "case_id") for item in items) and running.isdisjoint(items):
            yield f"warning: {argument} was not run: {why(items)}"


def for_kernels(
    operators: Mapping[str, list[Operator]], entries: Iterable[Entry], kept: Sequence[pytest.Item]
) -> Iterator[str]:
    """Cases that no provider of the run collects. The catalogue's are named only if nothing else ran."""
    collected = [operator for own in operators.values() for operator in own]
    for entry in entries:
        if entry.operator not in collected and not (kept and catalogue.is_bundled(entry.path)):
            yield f"warning: cases of `op: {entry.case.op}` were not run: they need a kernel provider"
            return
