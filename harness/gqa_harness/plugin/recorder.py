"""Gathering results from pytest's reports, wherever they ran, and writing the report."""

import os
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ..loading.catalogue import SUFFIXES
from ..report import files
from ..running.results import FAILING, CaseInfo, CaseResult, ProviderInfo, Run
from .collection import CaseItem
from .context import Context, usage_errors


def _label(result: CaseResult) -> str:
    if result.known:
        return f"{result.verdict} (known)"
    if result.advisory and result.verdict in FAILING:
        return f"{result.verdict} (advisory)"
    return result.shown_verdict


class Recorder:
    def __init__(self, context: Context, folder: Path) -> None:
        self.context, self.folder = context, folder
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.run = Run(started=started, seed=context.options.seed, providers=[], results=[])
        self.providers: dict[str, ProviderInfo] = {}
        self.active = self.written = False
        self.finished = 0

    def _begin(self, local: bool) -> None:
        """Find what would spoil the run before it starts."""
        if self.active or self.context.options.collectonly:
            return
        with usage_errors():
            files.check_writable(self.folder)
            self.context.own_known  # noqa: B018 (reading it checks the files)
        if local:
            self.providers = {started.info.name: started.info for started in self.context.start_all()}
        self.active = True

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.testsfailed and any(isinstance(item, CaseItem) for item in session.items):
            self._begin(local=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[object]) -> None:
        # Each worker has a core to itself, and more threads would only fight over it.
        for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
            os.environ.setdefault(variable, "1")
        paths = [Path(arg.partition("::")[0]) for arg in self.context.config.args]
        if any(file.suffix.lower() in SUFFIXES for path in paths for file in (path, *path.rglob("*.y*ml"))):
            # Workers on another host or interpreter have providers that this process may lack.
            self._begin(
                local=all(
                    getattr(spec, "popen", None) and not getattr(spec, "python", None) for spec in specs
                )
            )
            self.context.close()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record = getattr(report, "gqa_harness", None)
        died = report.when not in ("setup", "call", "teardown")  # xdist's report for a worker that died
        self.finished += report.when == "teardown"
        if record is None and not died:
            return
        record = record or {}
        self.run.notes += [note for note in record.get("notes", ()) if note not in self.run.notes]
        if "result" not in record:
            self.run.complete = False
            self.run.notes.append(f"{report.nodeid} was not judged: {report.longreprtext.strip()[-400:]}")
            return
        result = CaseResult.model_validate_json(record["result"])
        self.run.results.append(result)
        if result.case not in self.run.cases:
            self.run.cases[result.case] = CaseInfo.model_validate_json(record["case"])
        if result.provider not in self.providers:
            self.providers[result.provider] = ProviderInfo.model_validate_json(record["provider"])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.run.complete = False
            self.run.notes.append(report.longreprtext.strip()[-400:])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self.run.results:
            return
        run, order = self.run, self.context.names
        run.complete = run.complete and self.finished >= session.testscollected
        run.providers = [self.providers[name] for name in order if name in self.providers]
        run.results.sort(
            key=lambda r: (run.cases[r.case].file, run.cases[r.case].line, r.case, order.index(r.provider))
        )
        run.cases = {result.case: run.cases[result.case] for result in run.results}
        with usage_errors():
            files.write(run, self.folder)
        self.written = True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self.written:
            return
        terminalreporter.section("gqa-harness")
        for info in self.run.providers:
            results = [result for result in self.run.results if result.provider == info.name]
            counts = Counter(map(_label, results))
            versions = ", ".join(f"{name} {version}" for name, version in info.versions.items())
            terminalreporter.line(f"{info.name} ({versions}; {info.device}; seed {self.run.seed})")
            terminalreporter.line(
                "  " + ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            )
            if set(counts) == {"unsupported"}:
                terminalreporter.line(f"  nothing was judged: {results[0].message}", yellow=True)
        for note in self.run.notes:
            terminalreporter.line(note, yellow=True)
        state = "" if self.run.complete else " (incomplete)"
        terminalreporter.line(f"report{state}: {self.folder / 'index.html'}")
