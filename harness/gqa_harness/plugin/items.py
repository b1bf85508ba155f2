"""One case on one provider, as a pytest item."""

import json
from pathlib import Path
from typing import Any

import pytest

from ..case_files import coverage
from ..case_files.entry import Entry
from ..errors import DeclarationError, UserError
from ..trials.results import FAILING, CaseInfo, CaseResult
from ..trials.runner import declined
from .context import Context


class CaseItem(pytest.Item):
    def __init__(self, *, entry: Entry, provider: str, context: Context, **rest: Any) -> None:
        super().__init__(**rest)
        self.entry, self.provider, self.context = entry, provider, context
        self.case_id = entry.case.id
        self.originalname = entry.case.id.partition("[")[0]
        self.result: CaseResult | None = None
        self.share = 0.0  # of the run's time, by estimate
        for marker in entry.markers:
            self.add_marker(marker)

    def runtest(self) -> None:
        try:
            result = self.result = self.context.run(self.entry, self.provider)
        except UserError as error:
            if isinstance(error, DeclarationError):
                self.session.shouldfail = "a kernel does not fit its declaration"
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if result.fails_run:
            client, told = self.context.providers[self.provider].client, result.told()
            raise client.error_behind(result.verdict, told) or pytest.fail.Exception(told, pytrace=False)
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
        entry = self.entry
        info = CaseInfo.of(entry, self.context.shown(entry.path))
        provider = self.context.start(self.provider).info
        return {
            "result": self.result.model_dump_json(),
            "case": info.model_dump_json(),
            "provider": provider.model_dump_json(),
            "sizes": json.dumps(coverage.sizes_of(entry)),
            "foreseen": declined(entry, self.context.providers[self.provider]),
            "share": str(self.share),
        }
