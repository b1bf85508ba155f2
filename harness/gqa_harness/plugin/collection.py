"""Case files as pytest collectors. Of the catalogue, a provider gets items only for what it can take."""

import functools
import gc
import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from ..case_files import catalogue
from ..case_files.abilities import EVERYTHING, NO_ARRAYS, Abilities, reason_in
from ..case_files.entry import Entry
from ..errors import UserError
from ..trials import known
from ..trials.runner import declined
from ..worker import messages
from . import selection
from .context import Context, paths_of, runs_cases, usage_errors
from .items import CaseItem


class CaseFile(pytest.File):
    def __init__(self, *, collection: "Collection", **rest: Any) -> None:
        super().__init__(**rest)
        self.collection = collection

    def collect(self) -> Iterator[CaseItem]:
        try:
            cases = self.collection.cases(self.path)
        except UserError as error:
            raise self.CollectError(str(error)) from None
        for entry, provider in cases:
            case_id = entry.case.id
            name = f"{case_id[:-1]}-{provider}]" if case_id.endswith("]") else f"{case_id}[{provider}]"
            # Left to itself, pytest 9.2 makes an id that differs from the one that --lf reads back.
            nodeid = messages.encodable(f"{self.nodeid}::{name}")
            yield CaseItem.from_parent(
                self,
                name=name,
                nodeid=nodeid,
                entry=entry,
                provider=provider,
                context=self.collection.context,
            )


class Collection:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.entries: dict[str, Entry] = {}
        self.files: dict[Path, list[tuple[Entry, str]]] = {}
        self.tags: set[str] = set()
        self.collected: list[pytest.Item] | None = None  # before any is deselected

    @functools.cached_property
    def abilities(self) -> dict[str, Abilities]:
        found = dict.fromkeys(self.context.names, EVERYTHING)
        for name in found:
            with suppress(UserError):  # a run tells of it, and --collect-only needs no provider
                found[name] = self.context.start(name).provider.abilities
        return found

    def cases(self, path: Path) -> list[tuple[Entry, str]]:
        """Each with the name of a provider that is to run it."""
        if path not in self.files:
            chosen = defaultdict[str, list[str]](list)
            for entry, name in self._of_catalogue(path) if catalogue.is_bundled(path) else self._own(path):
                self._register(entry)
                taken = entry.operator in self.context.providers[name].operators
                chosen[entry.case.id] += [name] * (
                    taken and entry.features.issuperset(self.context.options.feature)
                )
            self.files[path] = [
                (self.entries[case], name) for case, names in chosen.items() for name in names
            ]
        return self.files[path]

    def _own(self, path: Path) -> Iterator[tuple[Entry, str]]:
        entries = catalogue.load(path, self.context.options.case, self.context.notes.append)
        return ((entry, name) for entry in entries for name in self.context.names)

    def _of_catalogue(self, path: Path) -> Iterator[tuple[Entry, str]]:
        context, options = self.context, self.context.options
        patterns, named = selection.naming_in(context.config, path, context.names)
        if catalogue.is_retired(path) and not (named and (not patterns or any("[" in p for p in patterns))):
            return
        selects = selection.by_markers(options.markexpr)
        # Notes on what the user named speak of the cases that -m leaves out.
        wanted = bool if named or options.known_failures else selects
        for name, abilities in self.abilities.items():
            provider = context.providers[name]
            for entry in catalogue.from_catalogue(path, patterns, abilities, wanted):
                self._register(entry)
                why = ""
                if (
                    not (named or options.keyword or abilities is EVERYTHING)
                    and entry.operator in provider.operators
                ):
                    valid = "rejection" not in entry.features
                    why = declined(entry, provider) or reason_in(abilities.refuses, entry.features) * valid
                if not why or entry.fitted:  # if one of those is declined, its sizes must count as missing
                    yield entry, name
                elif selects(entry.markers) and entry.features.issuperset(options.feature):
                    context.left_out[name][entry.case.id] = why, sorted(entry.features)

    def _register(self, entry: Entry) -> None:
        first = self.entries.setdefault(entry.case.id, entry)
        if first.path != entry.path:
            raise entry.mistake(f"the id is repeated from {first.path}:{first.line}")
        for tag in set(entry.markers) - self.tags:
            self.tags.add(tag)
            self.context.config.addinivalue_line("markers", f"{tag}: a tag of gqa-harness cases")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        """The cases live to the end, and sweeping them again and again costs seconds."""
        if not (gc.isenabled() and runs_cases(session.config)):
            return (yield)
        if any(map(catalogue.is_bundled, paths_of(session.config))) and not hasattr(
            session.config, "workerinput"
        ):
            self.context.start_all()
        gc.disable()
        try:
            return (yield)
        finally:
            gc.freeze()
            gc.enable()

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CaseFile | None:
        listings = {Path(file).resolve() for file in self.context.options.known_failures}
        if file_path.suffix.lower() in catalogue.SUFFIXES and file_path.resolve() not in listings:
            return CaseFile.from_parent(parent, path=file_path, collection=self)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        self._hold_back_the_long_tier(config, items)
        yield  # -m and -k
        if config.option.shard:
            selection.keep_a_shard(config, items)

    def _hold_back_the_long_tier(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """The long tier runs only when it is asked for: by its marker, or by a case's id."""
        self.collected = list(items)
        with usage_errors():
            # --lf leaves whole files unread.
            for pattern in config.option.case if self.files and not config.getoption("lf", False) else ():
                if not any(catalogue.matches(pattern, case_id) for case_id in self.entries):
                    files = [file for file in sorted(self.files) if not catalogue.is_retired(file)]
                    catalogue.named(
                        pattern, catalogue.load_all(files, abilities=NO_ARRAYS)
                    )  # names the nearest id
        if "long" in re.findall(r"[\w-]+", config.option.markexpr):
            return
        named = {*config.option.case, *(arg.partition("::")[2] for arg in config.args)}

        def held_back(item: pytest.Item) -> bool:
            return (
                isinstance(item, CaseItem)
                and "long" in item.entry.case.tags
                and named.isdisjoint((item.name, item.originalname, item.entry.case.id))
            )

        config.hook.pytest_deselected(items=[item for item in items if held_back(item)])
        items[:] = [item for item in items if not held_back(item)]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        context, config = self.context, session.config
        whole = not session.testsfailed and not config.getoption("lf", False)
        if whole and self.collected is not None and (runs_cases(config) or self.files):
            context.notes += selection.not_run(config, self.collected, session.items, self.context.left_out)
            context.notes += selection.for_kernels(
                context.providers.values(), self.entries.values(), session.items
            )
            if self.files and not context.options.case:
                with usage_errors():
                    limit, listings = context.options.memory_limit, context.own_known
                    fitting = [
                        each for each in self.entries.values() if listings and each.gib(limit) <= limit
                    ]
                    context.notes += known.unmatched(listings, fitting)
        items = [item for item in session.items if isinstance(item, CaseItem)]
        costs = [item.entry.cost if catalogue.is_bundled(item.path) else 1e4 for item in items]
        total = sum(costs)
        for item, cost in zip(items, costs, strict=True):
            item.share = cost / total
        if hasattr(config, "workeroutput"):  # xdist takes these to the controller
            config.workeroutput["gqa_harness_left_out"] = context.left_out
            config.workeroutput["gqa_harness_notes"] = list(map(messages.encodable, context.notes))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and call.when == "call":
            report.gqa_harness = item.record() if item.result else {}  # type: ignore[attr-defined]
            item.result = None
        return report
