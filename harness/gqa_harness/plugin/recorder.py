"""Gathering results from pytest's reports, wherever they ran, and writing the report."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from .. import signals
from ..case_files.catalogue import SUFFIXES
from ..errors import UserError
from ..report import files
from ..report.table import plural
from ..trials import findings, known, requiring
from ..trials.results import FAILING, CaseInfo, CaseResult, ProviderInfo, Run
from ..worker import messages
from ..worker.memory import TOO_LARGE
from . import covered
from .context import Context, runs_cases, usage_errors
from .items import CaseItem


def _label(result: CaseResult) -> str:
    if result.known:
        return f"{result.verdict} (known)"
    if result.advisory and result.verdict in FAILING:
        return f"{result.verdict} (advisory)"
    return result.shown_verdict


def _is_of_cases(nodeid: str) -> bool:
    return nodeid.partition("::")[0].lower().endswith(SUFFIXES)


class Recorder:
    def __init__(self, context: Context, folder: Path) -> None:
        self.context, self.folder = context, folder
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.run = Run(started=started, seed=context.options.seed, providers=[], results=[])
        self.providers: dict[str, ProviderInfo] = {}
        self.active = self.written = False
        self.local = True
        self.finished = 0
        self.unmet: list[str] = []
        self.sizes: dict[str, dict[str, Any]] = {}  # of each case, for the coverage
        self.foreseen: set[str] = set()  # why cases were declined by what a provider declares

    def _begin(self) -> None:
        """Find what would spoil the run before it starts."""
        if self.active or self.context.options.collectonly:
            return
        with usage_errors():
            files.set_aside(self.folder)
            self.context.own_known  # noqa: B018 (reading it checks the files)
        if self.local:
            self.providers = {started.info.name: started.info for started in self.context.start_all()}
        self.active = True
        self.context.catch_sigterm()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        of_cases = any(isinstance(item, CaseItem) for item in session.items)
        if not session.testsfailed and (of_cases or any(self.context.left_out.values())):
            self._begin()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[object]) -> None:
        # Workers on another host or interpreter have providers that this process may lack.
        self.local = all(getattr(spec, "popen", None) and not getattr(spec, "python", None) for spec in specs)
        if runs_cases(self.context.config):
            self._begin()
            self.context.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if not self.active and any(map(_is_of_cases, ids)):
            self._begin()
            self.context.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["gqa_harness_providers"] = self.context.names  # a range is looked up only once

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record = getattr(report, "gqa_harness", None)
        died = report.when not in ("setup", "call", "teardown")  # xdist's report for a worker that died
        self.finished += report.when == "teardown"
        if record is None and not died:
            return
        record = record or {}
        if "result" not in record:
            self.run.complete = False
            self.run.notes.append(f"{report.nodeid} was not judged: {report.longreprtext.strip()[-400:]}")
            return
        result = CaseResult.model_validate_json(record["result"])
        self.run.results.append(result)
        if record["foreseen"]:
            self.foreseen.add(result.message)
        if result.case not in self.run.cases:
            self.run.cases[result.case] = CaseInfo.model_validate_json(record["case"])
            self.sizes[result.case] = json.loads(record["sizes"])
        if result.provider not in self.providers:
            self.providers[result.provider] = ProviderInfo.model_validate_json(record["provider"])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if _is_of_cases(report.nodeid) and not self.context.options.collectonly:
            with suppress(UserError):  # `_begin` tells of it, if the run gets that far
                files.set_aside(self.folder)
        if report.failed:
            self.run.complete = False
            self.run.notes.append(report.longreprtext.strip()[-400:])

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        output = getattr(node, "workeroutput", {})
        self.context.notes += output.get("gqa_harness_notes", ())
        self.context.left_out |= output.get("gqa_harness_left_out", {})

    def _closing_notes(self) -> Iterator[str]:
        run = self.run
        yield from self.context.notes
        if self.active:
            backends = {part for result in run.results for part in (result.kernel or "").split("+")}
            yield from known.inert(self.context.own_known, self.context.names, backends)
        weak = defaultdict[tuple[str, int, str], dict[str, None]](dict)  # the variants of one written case
        for result in (result for result in run.results if result.warning):
            weak[run.cases[result.case].file, run.cases[result.case].line, result.warning][result.case] = None
        for (file, line, warning), ids in weak.items():
            more = f" and {len(ids) - 1} more" if len(ids) > 1 else ""
            yield f"{file}:{line}: warning: {next(iter(ids))}{more}: {warning}"
        mended = Counter((r.provider, r.known_reason) for r in run.results if r.mended_known)
        for (name, reason), count in mended.items():
            cases = plural(count, "case")
            yield f"{name}: good news: a shipped known failure no longer applies to {cases}: {reason}"
        for name, count in Counter(r.provider for r in run.results if TOO_LARGE in r.message).items():
            yield f"{name}: {plural(count, 'case')} skipped as too large for the device"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        signals.ending()
        run, order = self.run, self.context.names
        interrupted = session.exitstatus == pytest.ExitCode.INTERRUPTED
        run.complete = run.complete and self.finished >= session.testscollected and not interrupted
        run.providers = [self.providers[name] for name in order if name in self.providers]
        run.results.sort(
            key=lambda r: (run.cases[r.case].file, run.cases[r.case].line, r.case, order.index(r.provider))
        )
        run.cases = {result.case: run.cases[result.case] for result in run.results}
        run.findings = findings.named_by(run.results)
        own = {name: [result for result in run.results if result.provider == name] for name in order}
        options = self.context.options
        narrowed = options.case or options.keyword or options.deselect or getattr(options, "lf", False)
        narrowed = narrowed or options.feature or options.shard
        narrowed = narrowed or any("::" in argument for argument in session.config.args)
        for info in run.providers:
            info.left_out = covered.by_reason(self.context.left_out[info.name])
            info.coverage = covered.sentences(
                info, own[info.name], self.sizes, run.complete and not narrowed, self.foreseen
            )
        unproven: list[str] = []
        if (self.active or runs_cases(session.config)) and session.exitstatus != pytest.ExitCode.USAGE_ERROR:
            self.unmet = requiring.unmet(run, order, self.context.required)
            for name in order if self.active and run.complete else ():
                info = self.providers.get(name, ProviderInfo(name=name))
                unproven += filter(None, [requiring.unproven(info, own[name])])
        run.unproven = bool(self.unmet or unproven)
        if run.unproven and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if self.unmet else requiring.UNPROVEN
        notes = [*self.unmet, *run.notes, *self._closing_notes(), *unproven]
        run.notes = list(dict.fromkeys(map(messages.encodable, notes)))
        if run.results or (self.active and (interrupted or any(self.context.left_out.values()))):
            with usage_errors():
                files.write(run, self.folder)
            self.written = True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not (self.written or self.context.notes or self.unmet):
            return
        terminalreporter.section("gqa-harness")
        for info in self.run.providers if self.written else ():
            results = [result for result in self.run.results if result.provider == info.name]
            counts = Counter(map(_label, results))
            versions = ", ".join(f"{name} {version}" for name, version in info.versions.items())
            terminalreporter.line(f"{info.name} ({versions}; {info.device}; seed {self.run.seed})")
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            for line in filter(None, (tally, *info.coverage)):
                terminalreporter.line(f"  {line}")
        for note in self.run.notes:
            terminalreporter.line(note, red=note in self.unmet, yellow=note not in self.unmet)
        if self.written:
            state = "" if self.run.complete else " (incomplete)"
            terminalreporter.line(f"report{state}: {self.folder / 'index.html'}")
