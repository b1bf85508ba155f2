"""A bar with the time that is left, in place of pytest's dots when there are many cases."""

import time
from collections.abc import Generator
from typing import Any

import pytest

FEW = 200  # cases, which get their dots
WIDTH = 30


class ProgressBar:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.shown = False
        self.cases = self.failed = 0
        self.done = self.began = self.drawn = 0.0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self.session, self.terminal = session, self.config.pluginmanager.get_plugin("terminalreporter")
        try:
            return (yield)
        finally:
            self.shown = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self.began and self.terminal and ".yaml::" in nodeid:
            self.began = self.drawn = time.monotonic()
            self.shown = self.session.testscollected > FEW and self.config.get_verbosity() <= 0
            self.terminal.showfspath &= not self.shown

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        status = yield
        return (status[0], "", "") if self.shown and hasattr(report, "gqa_harness") else status

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (self.terminal and self.shown and hasattr(report, "gqa_harness")):
            return
        self.done += float(report.gqa_harness.get("share", 0))
        self.cases, self.failed = self.cases + 1, self.failed + report.failed
        now, total, live = time.monotonic(), self.session.testscollected, bool(self.terminal.isatty)
        if now - self.drawn >= (0.2 if live else 15) or self.cases == total:
            self.drawn, left = now, round((now - self.began) * max(1 / max(self.done, 1e-9) - 1, 0))
            bar = f"[{'#' * round(WIDTH * self.done):<{WIDTH}}] {self.cases:,} of {total:,}"
            bar += f", {self.failed:,} failed, {left // 60}:{left % 60:02} left"
            if live:
                self.terminal.rewrite(bar, erase=True)
                self.terminal.flush()
            else:
                self.terminal.line(bar, flush=True)
