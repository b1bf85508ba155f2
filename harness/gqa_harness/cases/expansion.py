"""From one entry of `cases` to many: `matrix`, `pairs`, `cover`, `deal` and `exclude`."""

import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from . import covering, ragged
from .choosing import hashed
from .document import MAX_DEPTH, Lined, Mistake, nearest, validate
from .schema import Heads

MAX_CASES = 50_000  # from one file
MAX_CANDIDATES = 500_000  # combinations, from which `cover` chooses
KEYS = {
    "matrix": "Every combination of one variant from each axis.",
    "pairs": "Every two variants that lie on different axes.",
    "cover": "Few and cheap cases with one variant from each axis, in which every two variants meet.",
    "deal": "One variant from each axis for every case, chosen by the case's id.",
    "exclude": "Reasons, each with labels that must not meet. A nested list stands for any of its labels.",
    "ragged": "One step in place of `past` and `steps`: a `batch` whose last sequence has `past` and `new`.",
}

Variant = tuple[str, Lined]  # a label, and what it changes
Rule = list[set[str]]  # a case is excluded if it has a label from each of the sets


def merge(base: Lined, patch: Lined) -> Lined:
    """Mappings merge key by key, a mapping merges into each step, and anything else is replaced."""
    merged = base.without()
    for key, value in patch.items():
        if isinstance(value, Lined) and isinstance(merged.get(key), Lined):
            value = merge(merged[key], value)
        elif key == "steps" and isinstance(value, Lined) and isinstance(merged.get(key), list):
            value = [merge(step, value) if isinstance(step, Lined) else step for step in merged[key]]
        merged.put(key, value, patch.lines[key])
    return merged


def expand(entry: Lined) -> Iterator[Lined]:
    matrix, pairs, cover, deal = (_axes(entry, key) for key in ("matrix", "pairs", "cover", "deal"))
    rules = rules_of(entry, {label for axis in matrix + pairs + cover + deal for label, _ in axis})
    for key, axes in (("pairs", pairs), ("cover", cover)):
        if len(axes) == 1:
            raise Mistake(entry.lines[key], f"{key} needs two axes or more")
    count = math.prod(map(len, matrix)) * max(
        1, sum(len(a) * len(b) for a, b in itertools.combinations(pairs, 2))
    )
    if count > MAX_CASES:
        line = entry.lines.get("matrix") or entry.lines["pairs"]
        raise Mistake(line, f"the matrix gives {count:,} cases, and the limit is {MAX_CASES:,}")
    couples: list[tuple[Variant, ...]] = [
        couple for axes in itertools.combinations(pairs, 2) for couple in itertools.product(*axes)
    ]
    base, empty = entry.without("matrix", "pairs", "cover", "deal", "exclude"), True
    for couple, combination in itertools.product(couples or [()], itertools.product(*matrix)):
        crossed = [*couple, *combination]
        if not allowed(dict(crossed), rules):
            continue
        for covered in _covering(entry, cover, crossed, rules) if cover else [[]]:
            chosen = crossed + covered
            dealt = _dealt(entry, deal, chosen, rules)
            case = base
            for _, patch in dealt + covered + crossed:
                case = merge(case, patch)
            if chosen or dealt:
                case["id"] = f"{entry['id']}[{'-'.join(label for label, _ in chosen + dealt)}]"
            empty = False
            yield ragged.written_out(case)
    if empty:
        raise Mistake(entry.lines["exclude"], "every combination is excluded")


def allowed(labels: Collection[str], rules: list[Rule]) -> bool:
    return all(any(part.isdisjoint(labels) for part in rule) for rule in rules)


def _name(entry: Lined, chosen: list[Variant]) -> str:
    return "-".join([str(entry["id"]), *(label for label, _ in chosen)])


def _dealt(
    entry: Lined, axes: list[list[Variant]], chosen: list[Variant], rules: list[Rule]
) -> list[Variant]:
    name, dealt = _name(entry, chosen), list[Variant]()
    for axis in axes:
        # The lowest hash wins, so a new variant changes only the cases that it takes.
        ranked = sorted(axis, key=lambda variant: hashed(f"{name} {variant[0]}"))
        hand = next((each for each in ranked if allowed(dict([*chosen, *dealt, each]), rules)), None)
        if hand is None:
            raise Mistake(entry.lines["deal"], f"every variant of an axis is excluded for {name}")
        dealt.append(hand)
    return dealt


def _covering(
    entry: Lined, axes: list[list[Variant]], crossed: list[Variant], rules: list[Rule]
) -> list[list[Variant]]:
    """A covering array of the axes, beside the variants that `matrix` and `pairs` have chosen."""
    if (count := math.prod(map(len, axes))) > MAX_CANDIDATES:
        cause = f"cover would choose from {count:,} combinations, and the limit is {MAX_CANDIDATES:,}"
        raise Mistake(entry.lines["cover"], cause)
    candidates = np.indices([len(axis) for axis in axes]).reshape(len(axes), count).T
    for rule in rules:
        excluded = np.ones(len(candidates), bool)
        for labels in (labels for labels in rule if labels.isdisjoint(label for label, _ in crossed)):
            named = [np.array([label in labels for label, _ in axis]) for axis in axes]
            excluded &= np.any([each[column] for each, column in zip(named, candidates.T, strict=True)], 0)
        candidates = candidates[~excluded]
    if not len(candidates):
        return []
    defaults = {"batch": 1, "past": 0, "new": 1} | Heads().model_dump(exclude_none=True) | _sizes(entry)
    sizes = {name: np.full(len(candidates), float(size)) for name, size in defaults.items()}
    for axis, column in zip(axes, candidates.T, strict=True):
        for index, (_, patch) in enumerate(axis):
            for name, size in _sizes(patch).items():
                sizes[name][column == index] = size
    rows = sorted(covering.cover(candidates, covering.cost(sizes), _name(entry, crossed)))
    return [[axis[index] for axis, index in zip(axes, candidates[row], strict=True)] for row in rows]


def _sizes(settings: Lined) -> dict[str, int]:
    """Those of the numbers in `covering.cost` that the settings give."""
    sizes: dict[str, int] = {}
    if isinstance(settings.get("heads"), Lined):
        sizes |= validate(Heads, settings["heads"]).model_dump(
            exclude_unset=True, exclude={"rotary", "value"}
        )
    if "ragged" in settings:
        given = ragged.read(settings).model_dump(exclude_unset=True, exclude={"even"})
        sizes |= {name: max(values) for name, values in given.items()}
    return sizes


def _axes(entry: Lined, key: str) -> list[list[Variant]]:
    axes = entry.get(key)
    if key not in entry or (axes is None and key != "matrix"):
        return []
    if not isinstance(axes, Lined) or not axes:
        raise Mistake(entry.lines[key], f"{key} names nothing; write it like {{dtype: [float16, bfloat16]}}")
    return [variants(name, values, axes.lines[name]) for name, values in axes.items()]


def variants(name: str, values: Any, line: int) -> list[Variant]:
    if isinstance(values, list) and values:
        return [(_label(name, value), nested(name, value, line)) for value in values]
    if not isinstance(values, Lined) or not values:
        raise Mistake(line, f"the axis {name!r} names nothing; give a list of values, or labelled variants")
    found = []
    for label, changes in values.items():
        if not isinstance(changes, Lined):
            raise Mistake(values.lines[label], f"the variant {label!r} must be a mapping of what it changes")
        patch = Lined(changes.line)
        for key, value in changes.items():
            patch = merge(patch, nested(key, value, changes.lines[key]))
        found.append((label, patch))
    return found


def nested(dotted: str, value: Any, line: int) -> Lined:
    key, _, rest = dotted.partition(".")
    if key == "id":
        raise Mistake(line, "a variant cannot change the id")
    if rest.count(".") >= MAX_DEPTH:
        raise Mistake(line, f"the nesting passes the limit of {MAX_DEPTH} levels")
    patch = Lined(line)
    patch.put(key, nested(rest, value, line) if rest else value, line)
    return patch


def _label(name: str, value: Any) -> str:
    """Made of characters that `pytest -k` takes."""
    key = name.rpartition(".")[2]
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or value is None:
        return key if value else f"no_{key}"
    return f"{key}_{_spelled(value)}".rstrip("_")


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "_".join(f"{key}_{_spelled(item)}" for key, item in value.items())
    return "x".join(map(_spelled, value)) if isinstance(value, list) else str(value)


def rules_of(entry: Lined, labels: set[str]) -> list[Rule]:
    reasons = entry.get("exclude") or Lined(entry.line)
    if not isinstance(reasons, Lined) or not all(
        isinstance(rule, list) and rule for rule in reasons.values()
    ):
        raise Mistake(entry.lines["exclude"], "exclude maps each reason to a list of labels")
    rules = []
    for reason, rule in reasons.items():
        choices = [set(map(str, part if isinstance(part, list) else [part])) for part in rule]
        for label in sorted(set().union(*choices) - labels):
            raise Mistake(
                reasons.lines[reason], f"no variant is labelled {label!r}; {nearest(label, sorted(labels))}"
            )
        rules.append(choices)
    return rules
