"""What changed since an earlier run."""

import re
from dataclasses import dataclass
from itertools import product

from gqa_harness.errors import UserError
from gqa_harness.judging.results import FAILING, Result, Run
from gqa_harness.report.table import Column, plural, tabulate

# In the order in which they are shown.
KINDS = {
    "regressed": "Regressed",
    "fixed": "Fixed",
    "backend": "Changed backend",
    "lost": "Passed, now unsupported",
    "missing": "Passed, now not run",
    "advisory": "Passed, now an advisory failure",
    "failing": "Failing, and not judged before",
    "different": "Failing in another way",
    "hidden": "Failed, now not judged",
    "gained": "Unsupported, now passing",
}


@dataclass
class Change:
    case: str
    provider: str
    before: Result | None
    after: Result | None


@dataclass
class Comparison:
    changes: dict[str, list[Change]]  # for each of KINDS
    notes: list[str]  # what was compared with what

    @property
    def headline(self) -> str:
        count = len(self.changes["regressed"])
        text = plural(count, "regression") if count else "No regressions"
        if gone := len(self.changes["lost"]) + len(self.changes["missing"]):
            text += f", {'and' if count else 'but'} {plural(gone, 'passing result')} lost"
        return text


def compare(run: Run, baseline: Run) -> Comparison:
    now, then = tabulate(run).columns, tabulate(baseline).columns
    partners = _pair(now, then)
    if not partners:
        ours, theirs = (", ".join(column.name for column in side) or "none" for side in (now, then))
        raise UserError(
            f"The baseline's providers ({theirs}) include none of this run's ({ours}), so nothing can be "
            "compared. Name a baseline that was run with the same --provider."
        )
    pairs: list[tuple[Column | None, Column | None]] = [(partners.get(new.name), new) for new in now]
    pairs += [(old, None) for old in then if all(old is not partner for partner in partners.values())]
    comparison = Comparison({kind: [] for kind in KINDS}, [])
    for old, new in pairs:
        before, after = (column.results if column else {} for column in (old, new))
        name = next(column.name for column in (new, old) if column)
        for row in after | before:
            change = Change(row, name, before.get(row), after.get(row))
            if kind := _kind(change.before, change.after):
                comparison.changes[kind].append(change)
            if _changed_backend(change.before, change.after):
                comparison.changes["backend"].append(change)
        comparison.notes.append(f"{name}: {_note(old, new)}")
    if not baseline.complete:
        comparison.notes.append("The baseline is incomplete: cases that it did not reach cannot regress.")
    return comparison


def describe(result: Result | None) -> str:
    """One side of a change."""
    if result is None:
        return "not run"
    return (
        result.verdict
        + (" (known)" if result.known else "")
        + (f" on {result.kernel}" if result.kernel else "")
    )


def _kind(before: Result | None, after: Result | None) -> str | None:
    was, now = (result.verdict if result else None for result in (before, after))
    if was == now:
        return None
    if was == "pass":
        if after is None:
            return "missing"
        return "lost" if now == "unsupported" else "advisory" if after.advisory else "regressed"
    if was in FAILING:
        return "fixed" if now == "pass" else "different" if now in FAILING else "hidden"
    if now in FAILING:
        return "failing"
    return "gained" if (was, now) == ("unsupported", "pass") else None


def _changed_backend(before: Result | None, after: Result | None) -> bool:
    return bool(before and after and before.kernel and after.kernel and before.kernel != after.kernel)


def _pair(now: list[Column], then: list[Column]) -> dict[str, Column]:
    """For each provider's name, the nearest one of the baseline. The release and the device may differ."""

    def family(column: Column) -> str:
        return re.sub("@[^:]*", "", column.typed)

    def likeness(pair: tuple[Column, Column]) -> tuple[bool, ...]:
        new, old = pair
        return (
            new.typed == old.typed,
            new.provider.device == old.provider.device,
            new.provider.versions == old.provider.versions,
            new.origins[0].seed == old.origins[0].seed,
            new.name == old.name,
        )

    partners: dict[str, Column] = {}
    for new, old in sorted(product(now, then), key=likeness, reverse=True):
        # Two runs of one provider may share a baseline, but an added pinned release may not borrow one.
        free = new.typed == old.typed or all(old is not partner for partner in partners.values())
        if family(new) == family(old) and free:
            partners.setdefault(new.name, old)
    return partners


def _note(old: Column | None, new: Column | None) -> str:
    if old is None or new is None:
        return "not in the baseline" if old is None else "only in the baseline"
    before, after = (
        (column.typed, column.release, column.provider.device, f"seed {column.origins[0].seed}")
        for column in (old, new)
    )
    moves = [f"{a or 'unknown'} → {b or 'unknown'}" for a, b in zip(before, after, strict=True) if a != b]
    return ", ".join(moves) or "same release, device and seed"
