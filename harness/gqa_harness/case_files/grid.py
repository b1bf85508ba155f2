"""The sizes that a provider takes, and few and cheap choices of them in which every two classes meet."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gqa_references.problem import Array

from ..cases import covering
from ..cases.choosing import choose
from ..cases.ragged import SHORT
from ..cases.usage import WIDE
from .abilities import Abilities
from .coverage import CLASSES, LONGEST_PAST

# The axes on which each value is a class by itself, and the limit on each
LIMIT_OF = {"size": "head_sizes", "group": "groups", "block": "block_sizes"}
USUAL = {"size": (64, 80, 96, 128, 160, 192, 256, 512), "group": (2, 5, 6, 8, 12, 16, 32)}
MOST_VALUES = 16  # of a limit that are all taken. Of more, the usual ones are, and the ends


@dataclass(frozen=True)
class Grid:
    phase: str
    abilities: Abilities
    blocks: Sequence[int]  # the usual rows of a page, if the operator has pages
    own: Mapping[str, Any]  # values that the features have in place of the usual ones
    even_in: Sequence[str] = ()  # "new" and "past", if all sequences have as many of them
    wide_heads: bool = True  # whether those are taken

    @property
    def even(self) -> bool:
        """Whether some short length is not taken, so that a batch cannot be ragged."""
        limits = (self.abilities.limits.get(name, ())[:99] for name in ("query_lengths", "key_lengths"))
        return any(list(limit) != list(range(1, len(limit) + 1)) or 0 < len(limit) < 99 for limit in limits)

    def array(
        self, name: str, batches: bool, windows: str, forms: Sequence[str]
    ) -> Iterator[tuple[dict[str, int], tuple[str, ...]]]:
        """The numbers of each case, and its form if there are any. Another name gives another array."""
        axes: dict[str, list[Any]] = {
            "size": self.values("size"),
            "group": self.values("group"),
            "batch": [least for least in (CLASSES["batch"] if batches else [1]) if self._batches(least)],
            "rows": [1] if self.phase == "decode" else [*CLASSES["rows"]],
            "past": [0] if self.phase == "prompt" else [*CLASSES["past"]],
            "window": [0] * (windows != "always") + [*CLASSES["window"]] * (windows != "none"),
            "block": self.values("block") if self.blocks else [0],
            "form": [(form,) for form in forms] or [()],
        }
        lengths = {pair: self._lengths(*pair) for pair in itertools.product(axes["rows"], axes["past"])}
        candidates = np.indices([len(axis) for axis in axes.values()]).reshape(len(axes), -1).T
        candidates = candidates[self._can_meet(axes, candidates, lengths)] if len(candidates) else candidates
        for chosen in (
            sorted(covering.cover(candidates, self._costs(axes, candidates), name)) if len(candidates) else ()
        ):
            row = {axis: axes[axis][index] for axis, index in zip(axes, candidates[chosen], strict=True)}
            yield self._numbers(name, row, lengths[row["rows"], row["past"]]), row["form"]

    def _numbers(self, name: str, row: dict[str, Any], lengths: list[tuple[int, int]]) -> dict[str, int]:
        """Values for a row of classes. They vary from case to case, as far as that costs little."""
        numbers = dict(zip(("size", "value"), np.ravel(row["size"]).tolist(), strict=False))
        numbers |= {"group": row["group"], "kv": self._kv_heads(row["group"])}
        numbers |= {"window": CLASSES["window"][row["window"]][0]} if row["window"] else {}
        numbers |= {"block": row["block"]} if row["block"] else {}
        options = np.array([(batch, *pair) for batch in self._batches(row["batch"]) for pair in lengths])
        batch, rows, past = options.T
        costs = self._cost(np.max(row["size"]), row["group"], numbers["kv"], batch, rows, past, row["window"])
        chosen = choose(f"{name} {row}", options[costs <= 1.06 * costs.min() + 5000].tolist())
        return numbers | dict(zip(("batch", "rows", "past"), chosen, strict=True))

    def values(self, axis: str) -> list[Any]:
        """Of an axis of LIMIT_OF. A head size is a pair if V has a width of its own."""
        usual = [
            tuple(n) if isinstance(n, list) else n for n in self.own.get(axis) or USUAL.get(axis, self.blocks)
        ]
        limit = () if axis == "block" and axis in self.own else self.abilities.limits.get(LIMIT_OF[axis], ())
        if isinstance(limit, range) and len(limit) > MOST_VALUES:
            limit = limit[:1]
        declared = [size for size in limit if isinstance(size, type(usual[0]))]
        if len(declared) > MOST_VALUES:
            declared = [] if axis in self.own and axis == "size" else [declared[0], declared[-1]]
        allowed = {size for size in (*usual, *declared) if self.abilities.allows(LIMIT_OF[axis], size)}
        return sorted(
            size for size in allowed if self.wide_heads or axis != "size" or np.ravel(size)[0] <= WIDE
        )

    def _kv_heads(self, group: int) -> int:
        """With one KV head any mapping of the query heads is right, so only the cheapest cases have one."""
        wanted = (
            self.own.get("kv", 1 if group == 2 else 2),
            *self.abilities.limits.get("kv_heads", ())[:2][::-1],
        )
        return int(next(count for count in wanted if self.abilities.allows("kv_heads", count)))

    def _batches(self, least: int) -> list[int]:
        return _within("batch", least, lambda size: self.abilities.allows("batch_sizes", size))

    def _lengths(self, rows: int, past: int) -> list[tuple[int, int]]:
        """New tokens and a past that stand for two classes."""
        allows = self.abilities.allows

        def pasts(new: int) -> list[int]:
            if not allows("query_lengths", new):
                return []
            if self.phase == "prompt":
                return [0] * allows("key_lengths", new)
            return _within("past", past, lambda held: allows("key_lengths", held + new))

        news = [1] if self.phase == "decode" else _within("rows", rows, lambda new: bool(pasts(new)))
        return [(new, held) for new in news for held in pasts(new)]

    def _can_meet(
        self, axes: dict[str, list[Any]], candidates: Array, lengths: Mapping[Any, object]
    ) -> Array:
        index = dict(zip(axes, candidates.T, strict=True))
        rows, past, window = (np.array(axes[axis])[index[axis]] for axis in ("rows", "past", "window"))
        taken = np.array([[bool(lengths[new, held]) for held in axes["past"]] for new in axes["rows"]])
        hides_keys = np.maximum(window, 8) < rows if self.phase == "prompt" else window <= past
        meet: Array = taken[index["rows"], index["past"]] & ((window == 0) | hides_keys)
        if (
            0 in axes["window"]
        ):  # a window hides the longest past from the features, so only small cases have both
            larger = np.any([index[axis] for axis in ("size", "group", "batch", "rows")], axis=0)
            meet &= ~((window > 0) & (past == LONGEST_PAST) & larger)
        return meet

    def _costs(self, axes: dict[str, list[Any]], candidates: Array) -> Array:
        """At the first value of each class."""
        axes = axes | {"past": [CLASSES["past"].get(least, [0])[0] for least in axes["past"]]}
        size, group, batch, rows, past, window = (
            np.array([np.max(value) for value in axes[axis]])[column]
            for axis, column in zip(list(axes)[:6], candidates.T, strict=False)
        )
        kv = np.array([self._kv_heads(each) for each in axes["group"]])[candidates[:, 1]]
        return self._cost(size, group, kv, batch, rows, past, window)

    def _cost(self, size: Any, group: Any, kv: Any, batch: Any, rows: Any, past: Any, window: Any) -> Array:
        """About the microseconds that a case takes on one core. The factors fit ort-cpu's times.

        Unless they are `even`, the sequences before the last are short, but a dense tensor has room for all.
        """
        others = {"new": np.minimum(rows, SHORT) / 2, "past": np.minimum(past, SHORT) / 2}
        others |= {name: {"new": rows, "past": past}[name] for name in self.even_in}
        short, keys = others["new"] + others["past"], rows + past
        seen = np.where(window > 0, np.minimum(keys, window + rows), keys)
        logits = group * kv * (rows * seen + (batch - 1) * others["new"] * short)
        cells = (
            kv
            * size
            * (0.015 * (keys + (batch - 1) * short) + 0.01 * batch * keys + 0.04 * batch * rows * group)
        )
        return np.asarray(8000 + 1000 * batch * kv + logits * (0.02 + size / 1600) + cells, np.int64)


def _within(axis: str, least: int, allowed: Callable[[int], bool]) -> list[int]:
    """The values that stand for a class, or else the first one in it that is allowed."""
    end = min((each for each in CLASSES[axis] if each > least), default=2 * least)
    usual = [value for value in CLASSES[axis][least] if allowed(value)]
    return usual or list(itertools.islice(filter(allowed, range(least, end)), 1))
