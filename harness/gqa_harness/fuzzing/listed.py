"""Recognising a fault that a known failure lists by the ids of cases in the catalogue."""

import functools
import time
from dataclasses import replace

from ..case_files import catalogue
from ..case_files.abilities import NO_ARRAYS
from ..case_files.entry import Entry
from .findings import Finding, telling_features
from .generate import MAX_WORK
from .shrink import Bench, shrink


class Listed:
    """A finding is such a fault if a listed case shrinks to the same symptom and the same features."""

    def __init__(self, bench: Bench, shrink_seconds: float) -> None:
        self.bench, self.shrink_seconds = bench, shrink_seconds

    @functools.cached_property
    def _catalogue(self) -> list[Entry]:
        entries = catalogue.load_all(abilities=NO_ARRAYS)
        valid = (entry for entry in entries if not entry.case.expect and entry.work <= MAX_WORK)
        return sorted(valid, key=lambda entry: (len(entry.features), entry.work))

    def explains(self, finding: Finding) -> bool:
        result = finding.attempt.result
        if result.verdict == "wrong" and not finding.causes:  # too little to tell two faults apart
            return False
        for failure in (listing.failure for listing in self.bench.listings):
            if not failure.cases or not failure.describes(
                result.verdict, f"{result.message}\n{result.diagnosis}"
            ):
                continue
            fitting = (
                entry
                for entry in self._catalogue
                if entry.case.op == finding.attempt.entry.case.op
                and finding.causes <= entry.features
                and failure.covers(entry)
            )
            if (entry := next(fitting, None)) and self._shrinks_to(entry, finding):
                return True
        return False

    def _shrinks_to(self, entry: Entry, finding: Finding) -> bool:
        listed = self.bench.attempt(entry)
        if not listed.result.known or listed.symptom != finding.attempt.symptom:
            return False
        shrunk, _ = shrink(replace(self.bench, listings=[]), listed, time.monotonic() + self.shrink_seconds)
        return telling_features(shrunk.entry) == finding.causes
