"""A new failure is repeated in a fresh worker, since it may need what earlier cases left in this one."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence

from ..case_files.entry import Entry
from ..errors import UserError
from ..providers import Provider
from ..providers.hosted import Hosted
from ..report.causes import symptom
from ..trials.results import CaseResult
from ..trials.runner import declined

# A start takes seconds, and a broken kernel fails thousands of cases.
FIRST, MOST = 10, 30  # repeats: of the first failures, and then of the first with each symptom
PASSES_ALONE = "passes alone in a fresh worker"
STALE = f"{PASSES_ALONE}, and fails after other cases: suspect state that is kept between calls"
ERRATIC = f"{PASSES_ALONE}, and no cases were found after which it fails again"
LIKE_STALE = "was not repeated, but a failure like it needs other cases before it in the same worker"


class Repeater:
    """Follows one provider. The repeats have workers of their own, and so change no other result."""

    def __init__(
        self, provider: Hosted, create: Callable[[], Hosted], run: Callable[[Entry, Provider], CaseResult]
    ) -> None:
        self.provider, self.create, self.run = provider, create, run
        self.history: list[Entry] = []  # the cases of the present worker
        self.starts = 0
        self.allowance = 100  # cases that may still be run again. It grows with the run
        self.repeats = Counter[str]()  # by symptom
        self.stale: dict[str, list[Entry]] = {}  # by symptom: cases of which the last one fails

    def cases_for(self, entry: Entry, result: CaseResult) -> list[Entry]:
        """Those that repeat the result, in order. The diagnosis says so if the case alone does not."""
        if declined(entry, self.provider):
            return [entry]
        if self.starts != self.provider.client.starts:
            self.starts, self.history = self.provider.client.starts, []
        cases, says = [entry], ""
        if self.history and result.fails_run and not result.stale_known:
            with contextlib.suppress(UserError):  # a second worker may find no room
                cases, says = self._repeat(entry, symptom(result))
        result.diagnosis = "; ".join(filter(None, [says, result.diagnosis]))
        self.history.append(entry)
        self.allowance += 2
        return cases

    def _repeat(self, entry: Entry, kind: str) -> tuple[list[Entry], str]:
        if self.repeats.total() >= (FIRST if kind in self.repeats else MOST):
            return ([*self.stale[kind], entry], LIKE_STALE) if kind in self.stale else ([entry], "")
        self.repeats[kind] += 1
        if self._fails([entry]):
            return [entry], ""
        # State tends to be that of the last call, or of the first.
        before = self.history
        tails = (before[-(8**power) :] for power in range(1, 7) if 8 ** (power - 1) < len(before))
        for earlier in (before[-1:], *[before[:1]] * (len(before) > 1), *tails):
            if len(earlier) <= self.allowance:
                self.allowance -= len(earlier)
                if self._fails(cases := [*earlier, entry]):
                    self.stale[kind] = cases
                    return cases, STALE
        return [entry], ERRATIC

    def _fails(self, cases: Sequence[Entry]) -> bool:
        """Whether the last one does anything but pass."""
        with contextlib.closing(self.create()) as provider:
            provider.start()
            last = [self.run(entry, provider) for entry in cases][-1]
        return last.verdict != "pass" and not last.known
