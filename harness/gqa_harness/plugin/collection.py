"""Case files as pytest collectors, and each case on each provider as a pytest item."""

import gc
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..case_files import catalogue
from ..case_files.entry import Entry
from ..errors import DeclarationError, UserError
from ..trials import known
from ..trials.results import FAILING, CaseInfo, CaseResult
from ..worker import messages
from . import selection
from .context import Context, runs_cases, usage_errors


class CaseItem(pytest.Item):
    def __init__(self, *, entry: Entry, provider: str, context: Context, **rest: Any) -> None:
        super().__init__(**rest)
        self.entry, self.provider, self.context = entry, provider, context
        self.case_id = entry.case.id
        self.originalname = entry.case.id.partition("[")[0]
        self.result: CaseResult | None = None
        for tag in (entry.operator.marker, *entry.case.tags):
            self.add_marker(tag)

    def runtest(self) -> None:
        try:
            result = self.result = self.context.run(self.entry, self.provider)
        except UserError as error:
            if isinstance(error, DeclarationError):
                self.session.shouldfail = "a kernel does not fit its declaration"
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if result.fails_run:
            pytest.fail(describe(result), pytrace=False)
        if result.verdict == "unsupported":
            raise pytest.skip.Exception(f"unsupported: {result.message}", _use_item_location=True)
        if result.verdict in FAILING:
            why = f"known: {result.known_reason}" if result.known else f"advisory: {result.message}"
            raise pytest.xfail.Exception(f"{result.verdict}, {why}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.entry.line - 1, self.name

    def record(self) -> dict[str, str]:
        """The result as plain data, which xdist can carry to the controller."""
        assert self.result
        entry, case = self.entry, self.entry.case
        info = CaseInfo(
            op=case.op,
            why=case.why,
            links=list(case.links),
            file=self.context.shown(entry.path),
            line=entry.line,
            features=sorted(entry.features),
            yaml=catalogue.dump(case.model_copy(update={"why": "", "links": ()})),
        )
        provider = self.context.start(self.provider).info
        return {
            "result": self.result.model_dump_json(),
            "case": info.model_dump_json(),
            "provider": provider.model_dump_json(),
        }


def describe(result: CaseResult) -> str:
    step = f" at step {result.step}" if result.step else ""
    backend = f", backend {result.kernel}" if result.kernel else ""
    ratio = (
        f", {result.error_ratio:.3g} times the bound"
        if result.verdict == "wrong" and result.error_ratio
        else ""
    )
    head = "known failure is gone" if result.stale_known else result.verdict
    lines = [f"{head}{step} on {result.provider}{backend}{ratio}", result.message, result.diagnosis]
    return "\n".join(filter(None, [*lines, f"repeat: {result.command}"]))


class CaseFile(pytest.File):
    def __init__(self, *, collection: "Collection", **rest: Any) -> None:
        super().__init__(**rest)
        self.collection = collection

    def collect(self) -> Iterator[CaseItem]:
        context = self.collection.context
        try:
            entries = self.collection.load(self.path)
        except UserError as error:
            raise self.CollectError(str(error)) from None
        for entry in entries:
            case_id = entry.case.id
            for provider in (name for name in context.names if entry.operator in context.operators[name]):
                name = f"{case_id[:-1]}-{provider}]" if case_id.endswith("]") else f"{case_id}[{provider}]"
                # Left to itself, pytest 9.2 makes an id that differs from the one that --lf reads back.
                nodeid = messages.encodable(f"{self.nodeid}::{name}")
                yield CaseItem.from_parent(
                    self, name=name, nodeid=nodeid, entry=entry, provider=provider, context=context
                )


class Collection:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.entries: dict[str, Entry] = {}
        self.files: set[Path] = set()
        self.tags: set[str] = set()
        self.collected: list[pytest.Item] | None = None  # before any is deselected

    def load(self, path: Path) -> list[Entry]:
        options = self.context.options
        if not catalogue.is_bundled(path):
            entries = catalogue.load(path, options.case, self.context.notes.append)
        elif options.case or options.known_failures:  # their notes speak of the cases that -m leaves out
            entries = catalogue.load(path, options.case)
        else:
            entries = catalogue.load_tagged(path, selection.demanded_tags(options.markexpr))
        self.files.add(path)
        for entry in entries:
            first = self.entries.setdefault(entry.case.id, entry)
            if first.path != path:
                raise entry.mistake(f"the id is repeated from {first.path}:{first.line}")
            for tag in {entry.operator.marker, *entry.case.tags} - self.tags:
                self.tags.add(tag)
                self.context.config.addinivalue_line("markers", f"{tag}: a tag of gqa-harness cases")
        return entries

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        """The cases live to the end, and sweeping them again and again costs seconds."""
        if not (gc.isenabled() and runs_cases(session.config)):
            return (yield)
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

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """The long tier runs only when it is asked for: by its marker, or by a case's id."""
        self.collected = list(items)
        with usage_errors():
            # --lf leaves whole files unread.
            for pattern in config.option.case if self.files and not config.getoption("lf", False) else ():
                if not any(catalogue.matches(pattern, case_id) for case_id in self.entries):
                    catalogue.named(pattern, catalogue.load_all(sorted(self.files)))  # names the nearest id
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
            context.notes += selection.left_out(config, self.collected, session.items)
            context.notes += selection.for_kernels(context.operators, self.entries.values(), session.items)
            if self.files and not context.options.case:
                with usage_errors():
                    limit, listings = context.options.memory_limit, context.own_known
                    fitting = [
                        each for each in self.entries.values() if listings and each.gib(limit) <= limit
                    ]
                    context.notes += known.unmatched(listings, fitting)
        if hasattr(config, "workeroutput"):  # xdist takes it to the controller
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
