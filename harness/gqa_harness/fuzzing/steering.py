"""Learning which features a provider lacks, so that the search spends its time on the others."""

import itertools
from collections import Counter

PATIENCE = 4  # `unsupported` answers, after which a feature gets a quarter of its share


class Steering:
    """No feature is ever ruled out: one that never ran only grows rarer with each `unsupported`."""

    def __init__(self) -> None:
        self._ran: set[tuple[str, str]] = set()
        self._lacked: Counter[tuple[str, str]] = Counter()

    def record(self, features: frozenset[str], ran: bool) -> None:
        if ran:
            self._ran.update(_pairs(features))
        else:
            self._lacked.update(_pairs(features))

    def chance(self, features: frozenset[str]) -> float:
        """Of trying a case with these features."""
        lacked = max((self._lacked[pair] for pair in _pairs(features) if pair not in self._ran), default=0)
        return (PATIENCE / (PATIENCE + lacked)) ** 2


def _pairs(features: frozenset[str]) -> list[tuple[str, str]]:
    return list(itertools.combinations_with_replacement(sorted(features), 2))
