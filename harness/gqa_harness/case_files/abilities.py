"""What a provider can take, as data. The catalogue is fitted to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .entry import Entry

# The sizes that a provider can limit, and those that a case has
LIMITS: dict[str, Callable[[Entry], Iterable[Any]]] = {
    "head_sizes": lambda entry: [entry.head_size],
    "groups": lambda entry: [entry.case.heads.query // entry.case.heads.kv],
    "kv_heads": lambda entry: [entry.case.heads.kv],
    "block_sizes": lambda entry: [entry.case.cache.block_size] if entry.plan.columns else [],
    "batch_sizes": lambda entry: [entry.case.batch],
    "query_lengths": lambda entry: {new for step in entry.case.steps for new in step.new if new},
    "key_lengths": lambda entry: {keys for at in entry.plan.steps for keys in at.after},
}

Reasons = Mapping[frozenset[str], str]  # for the cases that use all of some features. "-a" is not a


@dataclass(frozen=True)
class Abilities:
    """By default, everything."""

    lacks: Reasons = field(default_factory=dict)  # such a case is never run
    limits: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the only sizes, by a name in LIMITS
    refuses: Reasons = field(default_factory=dict)  # such a valid case is run only if the user names it
    # The rest shapes the covering arrays.
    apart: frozenset[frozenset[str]] = frozenset()  # features that get a case to themselves, or never meet
    supplied: frozenset[str] = frozenset()  # features that the harness or a function body would compute
    operators: frozenset[str] | None = None  # those whose arrays it gets, if not all

    @property
    def key(self) -> str:
        """The same text for the same abilities, in every process."""
        sets = self.lacks, self.refuses, self.apart, [self.supplied], [self.operators or ()]
        return repr(
            [
                self.operators is None,
                sorted(self.limits.items()),
                *(sorted(map(sorted, each)) for each in sets),
            ]
        )

    def allows(self, limit: str, size: Any) -> bool:
        """A head size is a pair if V has another width than K."""
        sizes = self.limits.get(limit)
        if sizes is None or size in sizes:
            return True
        return isinstance(size, tuple) and size[0] in sizes and all(isinstance(each, int) for each in sizes)

    def declines(self, entry: Entry) -> str:
        """Why the case cannot be run at all, or nothing."""
        beyond = (
            f"the case has sizes outside the declared {limit}"
            for limit in self.limits
            if not all(self.allows(limit, size) for size in LIMITS[limit](entry))
        )
        return reason_in(self.lacks, entry.features) or next(beyond, "")


def reason_in(reasons: Reasons, features: frozenset[str]) -> str:
    for needed, why in reasons.items():
        if all(name[0] == "-" and name[1:] not in features for name in needed - features):
            return why
    return ""


EVERYTHING, NO_ARRAYS = Abilities(), Abilities(operators=frozenset())
