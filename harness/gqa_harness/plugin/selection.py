"""What the user named, and notes on what the run left out of that."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pytest

from ..case_files import catalogue, markers
from ..case_files.entry import Entry
from ..providers.hosted import Hosted


def by_markers(text: str) -> Callable[[Sequence[str]], bool]:
    """Whether `-m` selects a case with some markers, before an item is made for it."""
    try:
        return markers.by_markers(text)
    except ValueError:  # pytest tells of it
        return bool


def naming_in(config: pytest.Config, path: Path, providers: Sequence[str]) -> tuple[list[str], bool]:
    """The patterns that choose among a file's cases, and whether the user named the file or its cases."""
    names = [
        name
        for file, _, name in (argument.partition("::") for argument in config.args)
        if Path(config.invocation_params.dir, file).resolve() == path.resolve()
    ]
    ending = rf"(-|\[)({'|'.join(map(re.escape, providers))})\]$"
    ids = [re.sub(ending, lambda found: "]" * (found[1] == "-"), name) for name in names]
    return config.option.case or ids * all(ids), bool(names or config.option.case)


def keep_a_shard(config: pytest.Config, items: list[pytest.Item]) -> None:
    """The cases are dealt in turn, so that each share gets some of every kind."""
    (number, count), ids = config.option.shard, [getattr(item, "case_id", item.nodeid) for item in items]
    own = set(sorted(set(ids))[number - 1 :: count])
    config.hook.pytest_deselected(
        items=[item for item, name in zip(items, ids, strict=True) if name not in own]
    )
    items[:] = [item for item, name in zip(items, ids, strict=True) if name in own]


def not_run(
    config: pytest.Config,
    collected: Sequence[pytest.Item],
    kept: Sequence[pytest.Item],
    left_out: Mapping[str, object],
) -> Iterator[str]:
    """A case's item has its expanded id as `case_id`."""

    def why(items: list[pytest.Item]) -> str:
        if all(item.get_closest_marker("long") for item in items) and "long" not in config.option.markexpr:
            return "the long tier needs -m long, or the case's exact id"
        return "-m, -k or --deselect left it out" if not config.option.shard else "it is in another shard"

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
            if config.option.feature:
                cause = "none of its cases has all of --feature"
            elif config.option.case:
                cause = "--case names none of its cases"
            elif catalogue.is_bundled(path) and not any(left_out.values()):
                cause = "-m left it out" if config.option.markexpr else "the long tier needs -m long"
            if path.is_file() and path.suffix.lower() not in catalogue.SUFFIXES:
                cause = "the name of a case file ends in .yaml or .yml"
            yield f"warning: nothing was collected from {argument}: {cause}"
        elif any(hasattr(item, "case_id") for item in items) and running.isdisjoint(items):
            yield f"warning: {argument} was not run: {why(items)}"


def for_kernels(
    providers: Iterable[Hosted], entries: Iterable[Entry], kept: Sequence[pytest.Item]
) -> Iterator[str]:
    """Cases that no provider of the run collects. The catalogue's are named only if nothing else ran."""
    collected = [operator for provider in providers for operator in provider.operators]
    for entry in entries:
        if entry.operator not in collected and not (kept and catalogue.is_bundled(entry.path)):
            yield f"warning: cases of `op: {entry.case.op}` were not run: they need a kernel provider"
            return
