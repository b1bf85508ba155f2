"""A failing run's terminal output, grouped by cause as on the page."""

from collections.abc import Generator

import pytest

from ..report.causes import Cause, causes_of
from ..report.features import by_feature
from ..report.table import plural, tabulate
from ..trials.results import CaseResult, Run

FEW = 10  # failures, which are all told in full
MOST_CAUSES = 20  # of one provider


class Grouping:
    def __init__(self, run: Run) -> None:
        self.run = run  # which the recorder fills

    def _causes(self) -> dict[str, list[Cause]]:
        table = tabulate(self.run)
        columns = zip(table.columns, by_feature(table).suspects, strict=True)
        return {column.name: causes_of(column, suspects) for column, suspects in columns}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        """pytest tells of one failure for each cause. Its closing line still counts them all."""
        if sum(result.fails_run for result in self.run.results) < 2:
            return (yield)
        causes, failed = self._causes(), terminalreporter.stats.get("failed", [])
        firsts = {
            (name, next(iter(cause.results))) for name in causes for cause in causes[name][:MOST_CAUSES]
        }
        asked_for_all = terminalreporter.verbosity > 0 or terminalreporter.config.option.reportchars != "fE"
        brief = len(failed) > FEW and not asked_for_all
        told = [report for report in failed if not brief or _place(report) in (None, *firsts)]
        terminalreporter.stats["failed"] = told
        try:
            yield
        finally:
            terminalreporter.stats["failed"] = failed
        terminalreporter.section("failures by cause")
        for name, found in (each for each in causes.items() if each[1]):
            terminalreporter.line(name)
            for cause in found[:MOST_CAUSES]:
                terminalreporter.line(f"{len(cause.results):>7,}  {cause.says}", red=True)
                terminalreporter.line(f"         such as {next(iter(cause.results))}")
            if rest := found[MOST_CAUSES:]:
                count = sum(len(cause.results) for cause in rest)
                terminalreporter.line(f"{count:>7,}  of {plural(len(rest), 'more cause')}")
        if len(told) < len(failed):
            terminalreporter.line(
                "One failure of each cause is shown above. The report and -v have them all."
            )
        return None


def _place(report: pytest.TestReport) -> tuple[str, str] | None:
    """The provider and the case, unless the report is of something else than a verdict."""
    if text := getattr(report, "gqa_harness", {}).get("result"):
        result = CaseResult.model_validate_json(text)
        return result.provider, result.case
    return None
