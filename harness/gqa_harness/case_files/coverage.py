"""Which features meet which sizes in a set of cases. It is read from their steps, not from their labels."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..cases.plan import PlannedStep
from ..operators.base import Operator
from .entry import Entry

# What kernels dispatch on, with the least value of each class. A class ends where the next one begins.
CLASSES = {
    "rows": (2, 8, 17, 65, 129, 257),  # new tokens: drafts of a speculative step, then tiles of 64 and 128
    "past": (1, 129, 1025, 8193),
    "batch": (1, 2, 9, 33),
    "size": (64, 80, 96, 128, 160, 192, 256, 512),
    "group": (1, 5, 6, 8, 12, 16, 32),
    "window": (1, 129, 1025),
}
# In a prompt the rows are the keys, and a decode has one row.
PHASES = {
    "prompt": ("rows", "batch", "size", "group", "window"),
    "chunk": ("rows", "past", "batch", "size", "group", "window"),
    "decode": ("past", "batch", "size", "group", "window"),
}
WINDOWS = ("window", "windowed_cache")

SizeClass = tuple[str, int]  # an axis, and the least value of the class


class Combination(NamedTuple):
    feature: str
    phase: str
    sizes: tuple[SizeClass, SizeClass]

    def __str__(self) -> str:
        return f"{self.feature} in a {self.phase} with {' and '.join(map(_spelled, self.sizes))}"


def required(operator: Operator) -> set[Combination]:
    """Each feature, in each phase, with any two classes that can meet it there."""
    return {
        Combination(feature, phase, sizes)
        for phase, axes in PHASES.items()
        for first, second in itertools.combinations(axes, 2)
        for sizes in itertools.product(_classes(first), _classes(second))
        for feature in operator.sized_features
        if _window_hides_keys(feature, phase, dict(sizes)) and operator.can_meet(feature, phase, dict(sizes))
    }


def covered(entries: Iterable[Entry]) -> set[Combination]:
    found = set()
    for entry in (entry for entry in entries if "rejection" not in entry.features):
        features = entry.features.intersection(entry.operator.sized_features)
        for phase, classes in {_classify(entry, step) for step in entry.plan.steps}:
            found |= set(_combinations(features, phase, classes))
    return found


def feature_pairs(entries: Iterable[Entry]) -> set[tuple[str, ...]]:
    """The two features that meet in some case, of those that the operator crosses with sizes."""
    kinds = {
        entry.features.intersection(entry.operator.sized_features)
        for entry in entries
        if "rejection" not in entry.features
    }
    return {pair for features in kinds for pair in itertools.combinations(sorted(features), 2)}


def _classes(axis: str) -> list[SizeClass]:
    return [(axis, least) for least in CLASSES[axis]]


def _window_hides_keys(feature: str, phase: str, sizes: dict[str, int]) -> bool:
    """A window is required only where the other size leaves room for keys beyond it."""
    if feature not in WINDOWS and "window" not in sizes:
        return True
    window = sizes.get("window", 1)
    if phase == "prompt":
        return max(window, 8) < sizes.get("rows", CLASSES["rows"][-1])
    return window <= sizes.get("past", window)


def _classify(entry: Entry, step: PlannedStep) -> tuple[str, tuple[SizeClass, ...]]:
    """The phase and the classes of a step, by its longest sequence."""
    heads, window = entry.case.heads, entry.plan.window
    keys, past, rows = max(zip(step.after, step.before, step.step.new, strict=True))
    phase = "prompt" if past == 0 else "decode" if rows == 1 else "chunk"
    group = heads.query // heads.kv
    sizes = {
        "rows": rows,
        "past": past,
        "batch": entry.case.batch,
        "size": heads.size if heads.size in CLASSES["size"] else 0,
        # With one KV head, any mapping of the query heads is right.
        "group": group if group < 5 or (group in CLASSES["group"] and heads.kv > 1) else 0,
        "window": window if window < keys else 0,
    }
    return phase, tuple(
        (axis, max(least for least in CLASSES[axis] if least <= sizes[axis]))
        for axis in PHASES[phase]
        if sizes[axis] >= CLASSES[axis][0]
    )


def _combinations(
    features: frozenset[str], phase: str, classes: tuple[SizeClass, ...]
) -> Iterator[Combination]:
    windowed = "window" in dict(classes)
    for first, second in itertools.combinations(classes, 2):
        # A window hides most of the longest past, so the two count together only as a test of the window.
        hidden = windowed and ("past", CLASSES["past"][-1]) in (first, second) and second[0] != "window"
        for feature in features:
            if windowed if feature in WINDOWS else not hidden:
                yield Combination(feature, phase, (first, second))


def _spelled(size_class: SizeClass) -> str:
    axis, least = size_class
    following = [each for each in CLASSES[axis] if each > least]
    if axis == "size" or (axis == "group" and least > 1) or following[:1] == [least + 1]:
        return f"{axis} {least}"
    return f"{axis} {least}-{following[0] - 1}" if following else f"{axis} {least}+"
