"""The ways to make a case simpler. Each takes something away or lowers a number, so shrinking ends."""

import copy
from collections.abc import Iterator
from typing import Any

from ..case_files.entry import Entry

Settings = dict[str, Any]
Place = tuple[str | int, ...]

SECTIONS = ("graph", "inputs", "attributes", "cache", "data")


def simpler(entry: Entry) -> Iterator[Settings]:
    """The boldest come first. Many will not be valid cases."""
    data = entry.case.model_dump(exclude_defaults=True)
    data = _unfrozen(data | {"heads": entry.case.heads.model_dump(exclude_none=True)})
    yield from _fewer_steps(data, entry)
    yield from _fewer_sequences(data, entry.case.batch)
    yield from _fewer_settings(data, entry.operator.setting_groups)
    yield from _fewer_heads(data)
    yield from _lower_numbers(data, entry.operator.size_attributes)


def _unfrozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unfrozen(item) for key, item in value.items()}
    return [_unfrozen(item) for item in value] if isinstance(value, list | tuple) else value


def _changed(data: Settings, changes: dict[Place, Any]) -> Settings:
    """A copy with other values in some places. None removes a key."""
    data = copy.deepcopy(data)
    for (*parents, key), value in changes.items():
        node: Any = data
        for parent in parents:
            node = node.get(parent, {}) if isinstance(node, dict) else node[parent]
        if value is None:
            node.pop(key, None)
        else:
            node[key] = value
    return data


def _fewer_steps(data: Settings, entry: Entry) -> Iterator[Settings]:
    taken = entry.plan.steps
    if len(taken) > 1:
        # One step alone, with those before it as its past.
        for at in (*taken[:8], *taken[8:][-8:]):
            step = _unfrozen(at.step.model_dump(exclude_defaults=True, exclude={"repeat", "undo"}))
            past = list(at.before if at.step.append else at.after)
            yield _changed(data, {("steps",): [step], ("past",): past, ("cycles",): None})
    if len(steps := data["steps"]) > 1:
        second = taken[steps[0].get("repeat", 1) - 1].after
        yield _changed(data, {("steps",): steps[1:], ("past",): list(second)})
        for index in reversed(range(len(steps))):
            yield _changed(data, {("steps",): steps[:index] + steps[index + 1 :]})


def _fewer_sequences(data: Settings, batch: int) -> Iterator[Settings]:
    alone = [[index] for index in range(batch)] if batch > 1 else []
    others = [[other for other in range(batch) if other != index] for index in range(batch) if batch > 2]
    for kept in alone + others:
        fewer = copy.deepcopy(data)
        for holder in (fewer, *fewer["steps"]):
            for key in {"past", "new", "undo"} & holder.keys():
                holder[key] = [holder[key][index] for index in kept]
        shaped = [
            given for given in fewer.get("inputs", {}).values() if batch in (given or {}).get("shape", ())
        ]
        for given in shaped:  # a size that is spelled out may be the batch's
            given["shape"] = [len(kept) if size == batch else size for size in given["shape"]]
        yield fewer


def _fewer_settings(data: Settings, groups: tuple[str, ...]) -> Iterator[Settings]:
    removals: list[list[Place]] = [[(section,)] for section in SECTIONS]
    removals += [[tuple(path.split(".")) for path in group.split()] for group in groups]
    removals += [[(section, key)] for section in SECTIONS for key in data.get(section, ())]
    removals += [[("data", "mask", key)] for key in data.get("data", {}).get("mask", ())]
    for name, given in data.get("inputs", {}).items():
        removals += [[("inputs", name, key)] for key in given or ()]
    for index, step in enumerate(data["steps"]):
        removals += [[("steps", index, key)] for key in step if key != "new"]
        removals += [[("steps", index, "inputs", name)] for name in step.get("inputs", ())]
    removals += [[("past",)], [("cycles",)], [("dtype",)], [("heads", "rotary")], [("heads", "value")]]
    for places in removals:
        if (fewer := _changed(data, dict.fromkeys(places))) != data:
            yield fewer
    cache = data.get("cache", {})
    if cache.get("mode") == "windowed":
        yield _changed(data, {("cache", "mode"): "static", ("cache", "capacity"): None})
    if cache.get("dtype") in ("int4", "float8"):
        yield _changed(data, {("cache", "dtype"): "int8"})
    for key in ("scales", "unmapped"):
        if len(cache.get(key, ())) > 1:
            yield from (_changed(data, {("cache", key): [one]}) for one in cache[key])


def _fewer_heads(data: Settings) -> Iterator[Settings]:
    query, kv = data["heads"]["query"], data["heads"]["kv"]
    group = max(query // kv, 1)
    layouts = [(1, 1), *((fewer * group, fewer) for fewer in _below(kv, 1))]
    for layout in layouts + [(kv * fewer, kv) for fewer in _below(group, 1)]:
        if layout != (query, kv):
            yield _changed(data, {("heads", "query"): layout[0], ("heads", "kv"): layout[1]})


def _lower_numbers(data: Settings, size_attributes: dict[str, int]) -> Iterator[Settings]:
    # Each: the places that hold a number, its least value, and what it is a multiple of.
    numbers: list[tuple[list[Place], int, int]] = [
        ([("heads", "size")], 8, 8),
        ([("heads", "value")], 8, 8),
        ([("heads", "rotary")], 16, 16),
        ([("cycles",)], 1, 1),
    ]
    lists: list[Place] = [("past",)]
    for index in range(len(data["steps"])):
        lists += [("steps", index, key) for key in ("new", "undo")]
        numbers += [([("steps", index, key)], 1, 1) for key in ("repeat", "rows", "total")]
    for place in lists:
        entries = [(*place, index) for index in range(len(_at(data, place) or ()))]
        numbers += [(entries, 0, 1)] * (len(entries) > 1) + [([entry], 0, 1) for entry in entries]
    numbers += [([("cache", key)], 1, 1) for key in ("capacity", "columns", "blocks", "prefix")]
    numbers += [([("attributes", name)], unit, unit) for name, unit in size_attributes.items()]
    numbers += [([("cache", "block_size")], 16, 16)]
    for places, least, unit in numbers:
        values = [_at(data, place) or 0 for place in places]
        for cap in _below(int(max(values)), least, unit):
            yield _changed(data, {place: min(n, cap) for place, n in zip(places, values, strict=True)})


def _at(data: Settings, place: Place) -> Any:
    node: Any = data
    for part in place:
        node = node[int(part)] if isinstance(node, list) else (node or {}).get(part)
    return node


def _below(number: int, least: int, unit: int = 1) -> list[int]:
    """Smaller numbers, rising: the very least, then ever closer ones, as in a binary search."""
    count = number // unit
    counts = {count - (count >> shift) for shift in range(1, count.bit_length())}
    near = {least, least + unit, least + 2 * unit, *(n * unit for n in counts)}
    return sorted(n for n in near if least <= n < number)
