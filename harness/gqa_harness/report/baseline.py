"""What changed since an earlier run."""

from dataclasses import dataclass

from ..errors import UserError
from ..trials.results import FAILING, CaseInfo, CaseResult, Run
from .table import Column, outcome, plural, tabulate
from .timings import duration, is_slower

# In the order in which they are shown.
KINDS = {
    "regressed": "Regressed",
    "slower": "Slower",
    "fixed": "Fixed",
    "backend": "Changed backend",
    "lost": "Passed, now unsupported",
    "expanded": "Passed, now only by the function body",
    "weakened": "Passed, now only weakly",
    "missing": "Passed, now not run",
    "advisory": "Passed, now an advisory failure",
    "failing": "Failing, and not judged before",
    "different": "Failing in another way",
    "still": "Failing in the baseline too",
    "hidden": "Failed, now not judged",
    "gained": "Unsupported, now passing",
}
PROOF_GONE = ("lost", "expanded", "weakened")  # of a case that was run


@dataclass
class Change:
    case: str
    provider: str
    before: CaseResult | None
    after: CaseResult | None


@dataclass
class BaselineDiff:
    changes: dict[str, list[Change]]  # for each of KINDS
    notes: list[str]  # what was compared with what
    cases: dict[str, CaseInfo]  # of the baseline
    complete: bool  # the new run

    @property
    def lost(self) -> int:
        """Passes that are gone without becoming failures."""
        return sum(len(self.changes[kind]) for kind in (*PROOF_GONE, "missing"))

    @property
    def new_failures(self) -> int:
        """Those that fail the run now, and neither passed nor failed it in the baseline."""
        changes = (*self.changes["failing"], *self.changes["different"])
        return sum(_newly_fails(change.before, change.after) for change in changes)

    def fails(self, strict: bool) -> bool:
        """Cases that were not run count only if `strict`, so that a subset can be compared."""
        kinds = ("regressed", "slower", *PROOF_GONE, *["missing"] * strict)
        return not self.complete or bool(self.new_failures) or any(self.changes[kind] for kind in kinds)

    @property
    def headline(self) -> str:
        counts = {"regression": len(self.changes["regressed"]), "new failure": self.new_failures}
        counts["slowdown"] = len(self.changes["slower"])
        parts = [plural(count, noun) for noun, count in counts.items() if count]
        lost = f"{plural(self.lost, 'passing result')} lost"
        if parts or any(self.changes[kind] for kind in PROOF_GONE):
            return ", and ".join(parts + [lost] * bool(self.lost))
        return (
            "No regressions" + f", but {lost}" * bool(self.lost) if self.complete else "The run was cut short"
        )

    def account(self, run: Run) -> str:
        """Why the run's new failures are not as many as its regressions. New means only: not known."""

        def new(kind: str) -> int:
            return sum(bool(change.after and outcome(change.after) == "new") for change in self.changes[kind])

        total = sum(outcome(result) == "new" for result in run.results)
        parts = {"regressed": new("regressed"), "not judged in the baseline": new("failing")}
        parts["failing in the baseline too"] = total - sum(parts.values())
        listed = ", ".join(f"{count:,} {words}" for words, count in parts.items() if count)
        known = len(self.changes["regressed"]) - parts["regressed"]
        sentences = [f"{plural(total, 'failure')} that no known failure excuses: {listed}."] * bool(total)
        return " ".join(sentences + [f"Known failures excuse {plural(known, 'regression')}."] * bool(known))


def compare(run: Run, baseline: Run) -> BaselineDiff:
    earlier = tabulate(baseline)
    now, then = tabulate(run).columns, earlier.columns
    partners = {new.name: _partners(new, now, then) for new in now}
    if not any(partners.values()):
        ours, theirs = (", ".join(column.name for column in side) or "none" for side in (now, then))
        raise UserError(
            f"The baseline's providers ({theirs}) include none of this run's ({ours}), so nothing can be "
            "compared. Name a baseline that was run with the same --provider."
        )
    moves, slower, notes = list[Change](), list[Change](), []
    unused = {old.name: dict(old.results) for old in then}
    for new in now:
        sources = {}
        for row, after in new.results.items():
            # Chosen for each case, since the baseline's cases may have been spread over unlike machines.
            old = next((old for old in partners[new.name] if row in old.results), None)
            moves.append(Change(row, new.name, old.results[row] if old else None, after))
            if old:
                if (was := old.results[row].timing) and after.timing and is_slower(was, after.timing):
                    alike = old.provider.device == new.provider.device
                    slower += moves[-1:] * alike
                    notes += [f"{new.name}: times on another device were not compared"] * (not alike)
                unused[old.name].pop(row, None)
                sources[old.name] = old
        differences = "; ".join(_difference(old, new) for old in sources.values())
        notes.append(f"{new.name}: {differences or 'nothing in the baseline to compare with'}")
    for old in then:
        heirs = [name for name, found in partners.items() if found and found[0] is old]
        name = heirs[0] if heirs else old.name
        absent = next((new.provider.unsupported() for new in now if heirs and new.name == name), {})
        moves += [Change(row, name, before, absent.get(row)) for row, before in unused[old.name].items()]
        if not heirs and len(unused[old.name]) == len(old.results):
            notes.append(f"{old.name}: only in the baseline")
    if not baseline.complete:
        notes.append("The baseline is incomplete: cases that it did not reach cannot regress.")
    changes: dict[str, list[Change]] = {kind: [] for kind in KINDS} | {"slower": slower}
    for move in moves:
        if kind := _kind(move.before, move.after):
            changes[kind].append(move)
        if _changed_backend(move.before, move.after):
            changes["backend"].append(move)
    return BaselineDiff(changes, list(dict.fromkeys(notes)), earlier.rows, run.complete)


def describe(result: CaseResult | None) -> str:
    """One side of a change."""
    if result is None:
        return "not run"
    return (
        result.verdict
        + (" (known)" if result.known else " (weak)" if outcome(result) == "weak" else "")
        + (f" on {result.kernel}" if result.kernel else "")
        + (f" in {duration(result.timing)}" if result.timing else "")
    )


def _kind(before: CaseResult | None, after: CaseResult | None) -> str | None:
    was, now = (result.verdict if result else None for result in (before, after))
    if before and after and now == "pass" and after.by_body and not before.by_body and was != "unsupported":
        return "expanded" if was == "pass" else "hidden"  # the kernel no longer runs, so it is not fixed
    if before and after and now == "pass" and after.warning and (before.proves or was in FAILING):
        return "weakened" if was == "pass" else "hidden"
    if was == now:
        still = "still" if after and outcome(after) == "new" else None
        return "different" if _newly_fails(before, after) else still
    if was == "pass":
        if after is None:
            return "missing"
        return "lost" if now == "unsupported" else "advisory" if after.advisory else "regressed"
    if was in FAILING:
        return "fixed" if now == "pass" else "different" if now in FAILING else "hidden"
    if now in FAILING:
        return "failing"
    return "gained" if was == "unsupported" and after and now == "pass" and not after.warning else None


def _newly_fails(before: CaseResult | None, after: CaseResult | None) -> bool:
    return bool(after and outcome(after) == "new" and not (before and outcome(before) == "new"))


def _changed_backend(before: CaseResult | None, after: CaseResult | None) -> bool:
    return bool(before and after and before.kernel and after.kernel and before.kernel != after.kernel)


def _partners(new: Column, now: list[Column], then: list[Column]) -> list[Column]:
    """The baseline's runs of a provider, the nearest first. The release and the device may differ."""

    def likeness(old: Column) -> tuple[bool, ...]:
        return (
            new.provider.device == old.provider.device,
            new.provider.versions == old.provider.versions,
            new.origins[0].seed == old.origins[0].seed,
            new.name == old.name,
        )

    namesakes = [old for old in then if old.typed == new.typed]
    # A pin that moved is compared. One that was added beside the others has no past of its own.
    typed = {column.typed for column in now}
    repinned = [old for old in then if old.family == new.family and old.typed not in typed]
    return sorted(namesakes or repinned, key=likeness, reverse=True)


def _difference(old: Column, new: Column) -> str:
    before, after = (
        (column.typed, column.release, column.provider.device, f"seed {column.origins[0].seed}")
        for column in (old, new)
    )
    moves = [f"{a or 'unknown'} → {b or 'unknown'}" for a, b in zip(before, after, strict=True) if a != b]
    return ", ".join(moves) or "same release, device and seed"
