"""Which features meet which sizes in a set of cases. It is read from their steps, not from their ids."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .entry import Entry

# The lengths that kernels dispatch on: the least of each class, and the values that stand for that class.
# A class ends where the next one begins. Each head size, and each group from 5 on, is a class by itself.
CLASSES: dict[str, dict[int, tuple[int, ...]]] = {
    "rows": {  # new tokens: the drafts of a speculative step, then tiles of 64 and 128
        2: (2, 3, 4, 5, 7), 8: (8, 9, 12, 16), 17: (17, 20, 33, 47), 65: (65, 70, 97), 129: (129, 140),
        257: (257, 270),
    },
    "past": {1: (15, 31, 64, 100), 129: (200, 255, 300, 511), 1025: (1150, 1300), 8193: (8200, 8255, 8300)},
    "batch": {1: (1,), 2: (2, 3, 5), 9: (9, 10, 17), 33: (33, 34)},
    "window": {1: (11,), 129: (137,), 1025: (1100,)},
}  # fmt: skip
LONGEST_PAST = max(CLASSES["past"])
PHASES = ("prompt", "chunk", "decode")
WINDOWS = ("window", "windowed_cache")
PLAIN = "plain"  # stands for attention itself, which every case has

SizeClass = tuple[str, int]  # an axis, and the least value of the class


class Combination(NamedTuple):
    op: str
    feature: str
    dtype: str
    phase: str
    sizes: tuple[SizeClass, SizeClass]

    def __str__(self) -> str:
        sizes = " and ".join(map(_spelled, self.sizes))
        return f"{self.feature} in a {self.dtype} {self.phase} of {self.op} with {sizes}"


def sizes_of(entry: Entry) -> dict[str, Any]:
    """All that coverage depends on, as plain data. A step is taken by its longest sequence."""
    heads, steps = entry.case.heads, {}
    for at in entry.plan.steps:
        keys, past, rows = max(zip(at.after, at.before, at.step.new, strict=True))
        sizes = {"rows": rows, "past": max(past, 0), "batch": entry.case.batch, "size": heads.size}
        sizes |= {"group": heads.query // heads.kv, "window": entry.plan.window * (entry.plan.window < keys)}
        sizes |= {"kv": heads.kv, "block": entry.case.cache.block_size * bool(entry.plan.columns)}
        steps[_classes(sizes)] = sizes
    return {
        "op": entry.case.op,
        "dtype": entry.case.dtype,
        "features": sorted(entry.features),
        "fitted": list(entry.fitted),
        "steps": [] if "rejection" in entry.features else list(steps.values()),
    }


def phase_of(sizes: dict[str, int]) -> str:
    return "prompt" if sizes["past"] == 0 else "decode" if sizes["rows"] == 1 else "chunk"


class Coverage:
    """A set of combinations. There are many, so the pairs of classes are kept together."""

    def __init__(self, cases: Iterable[dict[str, Any]], intended: bool = False) -> None:
        """Those of some `sizes_of`. If `intended`, only those for which the cases were fitted."""
        self.pairs = defaultdict[tuple[str, str, str, str], set[tuple[SizeClass, SizeClass]]](set)
        for case in cases:
            for sizes in case["steps"]:
                phase, classes = _classes(sizes)
                for feature in case["fitted"] if intended else (PLAIN, *case["features"]):
                    self.pairs[case["op"], feature, case["dtype"], phase] |= _pairs(
                        classes, feature in WINDOWS
                    )

    def __len__(self) -> int:
        return sum(map(len, self.pairs.values()))

    def missing_in(self, other: "Coverage") -> Iterator[Combination]:
        for key, pairs in self.pairs.items():
            yield from (Combination(*key, pair) for pair in pairs - other.pairs.get(key, set()))


def _classes(sizes: dict[str, int]) -> tuple[str, tuple[SizeClass, ...]]:
    least = {axis: max((n for n in CLASSES[axis] if n <= sizes[axis]), default=0) for axis in CLASSES}
    least |= {"size": sizes["size"], "group": sizes["group"] if sizes["group"] >= 5 else 1}
    return phase_of(sizes), tuple((axis, n) for axis, n in least.items() if n)


@functools.cache
def _pairs(classes: tuple[SizeClass, ...], of_a_window: bool) -> frozenset[tuple[SizeClass, SizeClass]]:
    pairs = frozenset(itertools.combinations(classes, 2))
    if "window" not in dict(classes):
        return frozenset() if of_a_window else pairs
    # A window hides most of the longest past, so the two count together only as a test of the window.
    hidden = (pair for pair in pairs if ("past", LONGEST_PAST) in pair and "window" not in dict(pair))
    return pairs if of_a_window else pairs.difference(hidden)


def _spelled(size_class: SizeClass) -> str:
    axis, least = size_class
    if axis not in CLASSES:
        return "group 1-4" if size_class == ("group", 1) else f"{axis} {least}"
    most = min((each - 1 for each in CLASSES[axis] if each > least), default=None)
    return f"{axis} {least}" + ("+" if most is None else f"-{most}" * (most > least))
