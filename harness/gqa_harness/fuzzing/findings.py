"""A shrunk failure, and the case file that records it."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from ..case_files import catalogue, saving
from ..case_files.entry import Entry
from ..errors import InTheWay
from .shrink import DEFAULT_SEED, Attempt, Bench

# Every case has some of these, so they say little about a fault.
PLAIN = frozenset({"float16", "prompt", "chunk", "decode", "growing_cache"})


def telling_features(entry: Entry) -> frozenset[str]:
    return entry.features - PLAIN - entry.operator.plain_features - {entry.operator.marker}


@dataclass
class Finding:
    attempt: Attempt
    repeats: bool  # it failed again when it was run once more, in a fresh worker
    minimal: bool  # shrinking ended before its time ran out
    hits: int = 1
    known: bool = False

    @classmethod
    def of(cls, bench: Bench, shrunk: Attempt, minimal: bool) -> "Finding":
        """Names the case by its content, so that the same fault gets the same id in every search."""
        bare = shrunk.entry.case.model_copy(update={"id": "fuzz", "why": "", "links": (), "tags": ()})
        digest = hashlib.sha256(catalogue.dump(bare).encode()).hexdigest()[:6]
        words = ["fuzz", *sorted(telling_features(shrunk.entry))[:4], digest]
        case = bare.model_copy(update={"id": "-".join(words).replace("_", "-")})
        bench.provider.close()  # whoever runs the file has a fresh worker
        again = bench.attempt(Entry.of(case), shrunk.seed, diagnose=True)
        if repeats := again.symptom == shrunk.symptom:
            return cls(again, repeats, minimal)
        return cls(Attempt(again.entry, shrunk.seed, shrunk.result, shrunk.step), repeats, minimal)

    @property
    def causes(self) -> frozenset[str]:
        """The features that shrinking could not take away."""
        return telling_features(self.attempt.entry)

    def resembles(self, failure: Attempt) -> bool:
        return failure.symptom == self.attempt.symptom and self.causes <= failure.entry.features

    def is_same(self, other: "Finding") -> bool:
        return other.attempt.symptom == self.attempt.symptom and other.causes == self.causes

    def summary(self) -> str:
        result, seed = self.attempt.result, self.attempt.seed
        backend = f", backend {result.kernel}" if result.kernel else ""
        notes = [
            f"{result.verdict} on {result.provider}{backend}: {'; '.join(result.message.splitlines()[:2])}",
            result.diagnosis,
            "" if seed == DEFAULT_SEED else f"Fails only with --seed {seed}",
            "" if self.repeats else "Does not fail every time in a fresh worker",
            "" if self.minimal else "Shrinking ran out of time",
        ]
        return re.sub(r"\s+", " ", " ".join(f"{note.rstrip('.')}." for note in notes if note))

    def write(self, folder: Path) -> Path:
        """Where the user has edited the file of an earlier search, the id gets a number."""
        case = self.attempt.entry.case.model_copy(update={"why": self.summary()})
        name, number = case.id, 1
        while True:
            try:
                saving.save([case.model_copy(update={"id": name})], path := folder / f"{name}.yaml")
                return path
            except InTheWay:
                name = f"{case.id}-{(number := number + 1)}"
