"""The search: draw a case, run it, and shrink it if it fails in a new way."""

import random
import time
from collections import Counter
from collections.abc import Iterator

from ..errors import DeclarationError, UserError
from .findings import Finding
from .generate import draw
from .listed import Listed
from .shrink import Attempt, Bench, shrink
from .steering import Steering


class Search:
    """The seed chooses the cases. Their inputs use the default seed, so a finding fails in a plain run."""

    def __init__(self, bench: Bench, seed: int, shrink_seconds: float) -> None:
        self.bench, self.shrink_seconds = bench, shrink_seconds
        self.rng, self.steering = random.Random(seed), Steering()
        self.counts: Counter[str] = Counter()  # passed (some by body), unsupported, known, failed, invalid
        self.listed = Listed(bench, shrink_seconds)
        self.findings: list[Finding] = []
        self.nearest = 0.0  # the worst error over its bound in a case that passed

    def run(self, seconds: float) -> Iterator[Finding | None]:
        """Yields after every draw: a new finding, if there is one."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            yield self.step()

    def step(self) -> Finding | None:
        entry = draw(self.rng, self.bench.provider.operators)
        if self.rng.random() >= self.steering.chance(entry.features):
            return None
        try:
            attempt = self.bench.attempt(entry)
        except DeclarationError:
            raise
        except UserError:  # the reference has the last word on what is valid
            self.counts["invalid"] += 1
            return None
        result = attempt.result
        self.steering.record(entry.features, ran=result.verdict != "unsupported")
        if attempt.failed:
            finding, new = self._investigate(attempt)
            self.counts["known" if finding.known else "failed"] += 1
            return finding if new and not finding.known else None
        self.counts["known" if result.known else "passed" if result.verdict == "pass" else "unsupported"] += 1
        self.counts["by body"] += result.verdict == "pass" and result.by_body
        if result.verdict == "pass":
            self.nearest = max(self.nearest, result.error_ratio or 0)
        return None

    def _investigate(self, failure: Attempt) -> tuple[Finding, bool]:
        """The finding that a failure belongs to, and whether it is a new one."""
        if like := next((finding for finding in self.findings if finding.resembles(failure)), None):
            like.hits += 1
            # Another fault may look the same, so the 2nd, 4th, 8th... of a kind is shrunk all the same.
            if like.hits.bit_count() > 1:
                return like, False
        new = Finding.of(self.bench, *shrink(self.bench, failure, time.monotonic() + self.shrink_seconds))
        if same := next((old for old in self.findings if old.is_same(new)), None):
            return same, False
        new.known = new.attempt.result.known or self.listed.explains(new)
        self.findings.append(new)
        return new, True
