"""From one entry of `cases` to many: `matrix`, `pairs`, `deal` and `exclude`."""

import itertools
import math
import zlib
from collections.abc import Iterator
from typing import Any

from .document import MAX_DEPTH, Lined, Mistake, nearest

MAX_CASES = 50_000  # from one file
KEYS = {
    "matrix": "Every combination of one variant from each axis.",
    "pairs": "Every two variants that lie on different axes.",
    "deal": "One variant from each axis for every case, chosen by the case's id.",
    "exclude": "Reasons, each with labels that must not meet. A nested list stands for any of its labels.",
}

Variant = tuple[str, Lined]  # a label, and what it changes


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
    matrix, pairs, deal = (_axes(entry, key) for key in ("matrix", "pairs", "deal"))
    rules = _rules(entry, {label for axis in matrix + pairs + deal for label, _ in axis})
    if len(pairs) == 1:
        raise Mistake(entry.lines["pairs"], "pairs needs two axes or more")
    count = math.prod(map(len, matrix)) * max(
        1, sum(len(a) * len(b) for a, b in itertools.combinations(pairs, 2))
    )
    if count > MAX_CASES:
        line = entry.lines.get("matrix") or entry.lines["pairs"]
        raise Mistake(line, f"the matrix gives {count:,} cases, and the limit is {MAX_CASES:,}")
    couples: list[tuple[Variant, ...]] = [
        couple for axes in itertools.combinations(pairs, 2) for couple in itertools.product(*axes)
    ]

    def allowed(variants: list[Variant]) -> bool:
        labels = {label for label, _ in variants}
        return not any(all(labels & choices for choices in rule) for rule in rules)

    base, empty = entry.without(*KEYS), True
    for couple, combination in itertools.product(couples or [()], itertools.product(*matrix)):
        chosen = [*couple, *combination]
        if not allowed(chosen):
            continue
        name = "-".join([str(entry["id"]), *(label for label, _ in chosen)])
        dealt: list[Variant] = []
        for axis in deal:
            # The lowest hash wins, so a new variant changes only the cases that it takes.
            ranked = sorted(axis, key=lambda variant: _hash(f"{name} {variant[0]}"))
            hand = next((variant for variant in ranked if allowed([*chosen, *dealt, variant])), None)
            if hand is None:
                raise Mistake(entry.lines["deal"], f"every variant of an axis is excluded for {name}")
            dealt.append(hand)
        case = base
        for _, patch in dealt + chosen:
            case = merge(case, patch)
        if chosen or dealt:
            case["id"] = f"{entry['id']}[{'-'.join(label for label, _ in chosen + dealt)}]"
        empty = False
        yield case
    if empty:
        raise Mistake(entry.lines["exclude"], "every combination is excluded")


def _hash(text: str) -> int:
    # A CRC is linear, which would tie the axes to each other. The multiplication breaks that.
    return zlib.crc32(text.encode()) * 2654435761 % 2**32


def _axes(entry: Lined, key: str) -> list[list[Variant]]:
    axes = entry.get(key)
    if key not in entry or (axes is None and key != "matrix"):
        return []
    if not isinstance(axes, Lined) or not axes:
        raise Mistake(entry.lines[key], f"{key} names nothing; write it like {{dtype: [float16, bfloat16]}}")
    return [_variants(name, values, axes.lines[name]) for name, values in axes.items()]


def _variants(name: str, values: Any, line: int) -> list[Variant]:
    if isinstance(values, list) and values:
        return [(_label(name, value), _nested(name, value, line)) for value in values]
    if not isinstance(values, Lined) or not values:
        raise Mistake(line, f"the axis {name!r} names nothing; give a list of values, or labelled variants")
    variants = []
    for label, changes in values.items():
        if not isinstance(changes, Lined):
            raise Mistake(values.lines[label], f"the variant {label!r} must be a mapping of what it changes")
        patch = Lined(changes.line)
        for key, value in changes.items():
            patch = merge(patch, _nested(key, value, changes.lines[key]))
        variants.append((label, patch))
    return variants


def _nested(dotted: str, value: Any, line: int) -> Lined:
    key, _, rest = dotted.partition(".")
    if key == "id":
        raise Mistake(line, "a variant cannot change the id")
    if rest.count(".") >= MAX_DEPTH:
        raise Mistake(line, f"the nesting passes the limit of {MAX_DEPTH} levels")
    patch = Lined(line)
    patch.put(key, _nested(rest, value, line) if rest else value, line)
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


def _rules(entry: Lined, labels: set[str]) -> list[list[set[str]]]:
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
