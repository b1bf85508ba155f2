"""Joins runs from several machines into one, and loses no verdict."""

from collections import Counter
from collections.abc import Callable, Sequence

from ..trials.results import CaseInfo, Run
from .table import Column, by_release, plural, tabulate

# What may tell apart providers that were typed alike, in the order in which it is added to their names.
MARKS: tuple[Callable[[Column], str], ...] = (
    lambda column: column.release,
    lambda column: column.provider.device,
    lambda column: f"seed {column.origins[0].seed}",
)


def merge(runs: Sequence[Run]) -> Run:
    cases: dict[str, CaseInfo] = {}
    columns: list[Column] = []
    notes = [note for run in runs for note in run.notes]
    for run in runs:
        cases = cases | {name: case for name, case in run.cases.items() if name not in cases}
        for column in tabulate(run).columns:
            for row, result in column.results.items():
                own = result.definition or run.cases.get(result.case)
                differs = own is not None and _meaning(own) != _meaning(cases.get(result.case, CaseInfo()))
                column.results[row] = result.model_copy(update={"definition": own if differs else None})
            if home := next((other for other in columns if _fits(column, other)), None):
                notes += _absorb(home, column)
                home.origins = home.origins + [o for o in column.origins if o not in home.origins]
            else:
                columns.append(column)
    columns = by_release(columns)
    named = list(zip(_names(columns), columns, strict=True))
    return Run(
        started=min((run.started for run in runs if run.started), default=""),
        seed=runs[0].seed,
        complete=all(run.complete for run in runs),
        unproven=any(run.unproven for run in runs),
        notes=list(dict.fromkeys(notes)),
        providers=[
            c.provider.model_copy(
                update={"name": name, "typed": "" if name == c.typed else c.typed, "origins": c.origins}
            )
            for name, c in named
        ],
        cases=cases,
        findings={name: each for run in runs for name, each in run.findings.items()},
        results=[r.model_copy(update={"provider": name}) for name, c in named for r in c.results.values()],
    )


def _meaning(case: CaseInfo) -> tuple[object, ...]:
    """All but the file and line, which depend on where the catalogue is installed."""
    return case.op, case.why, case.links, case.features, case.yaml


def _setup(column: Column) -> tuple[object, ...]:
    return column.typed, column.release, column.provider.device, column.origins[0].seed


def _fits(a: Column, b: Column) -> bool:
    return _setup(a) == _setup(b) and not _differences(a, b)


def _differences(a: Column, b: Column) -> list[str]:
    """Those between two runs of one provider that keep them from sharing a column."""
    ours, theirs = (column.provider.versions | column.provider.details for column in (a, b))
    found = [f"its {key}" for key in ours | theirs if ours.get(key) != theirs.get(key)]
    shared = [(row, mine, b.results[row]) for row, mine in a.results.items() if row in b.results]
    for what in "shown_verdict", "definition":
        if rows := [row for row, mine, other in shared if getattr(mine, what) != getattr(other, what)]:
            found.append(
                f"the {what.removeprefix('shown_')} of {plural(len(rows), 'case')}, such as {rows[0]}"
            )
    return found


def why_apart(column: Column, columns: Sequence[Column]) -> str:
    """For a column whose name cannot tell."""
    first = next(other for other in columns if _setup(other) == _setup(column))
    found = _differences(first, column)
    return f"Differs from {first.name} in {' and '.join(found)}" if found else ""


def _absorb(home: Column, column: Column) -> list[str]:
    """Of two results with one verdict the graver stays, so that a merge is never greener than its parts."""
    disputed, ours, theirs = 0, home.provider, column.provider
    joined = {name: getattr(ours, name) for name in ("coverage", "left_out")}
    joined = {
        name: own + [each for each in getattr(theirs, name) if each not in own]
        for name, own in joined.items()
    }
    home.provider = ours.model_copy(update=joined)
    for row, result in column.results.items():
        old = home.results.get(row, result)
        disputed += old.fails_run != result.fails_run
        graver = max(old, result, key=lambda each: (each.fails_run, each.error_ratio or 0))
        home.results[row] = graver.model_copy(update={"timing": graver.timing or old.timing or result.timing})
    note = (
        f"{home.typed}: runs with the same verdicts disagree on whether {plural(disputed, 'result')} should "
        "fail the run, as after --no-known-failures. They are shown as failing it."
    )
    return [note] if disputed else []


def _names(columns: list[Column]) -> list[str]:
    marks: list[list[str]] = [[] for _ in columns]
    for mark in MARKS:
        keys = [(column.typed, *own) for column, own in zip(columns, marks, strict=True)]
        for key, column, own in zip(keys, columns, marks, strict=True):
            alike = {mark(other) for k, other in zip(keys, columns, strict=True) if k == key}
            if len(alike) > 1 and mark(column):
                own.append(mark(column))
    names = [f"{c.typed} ({', '.join(m)})" if m else c.typed for c, m in zip(columns, marks, strict=True)]
    seen = Counter[str]()
    for index, name in enumerate(names):
        while names[index] in names[:index]:
            seen[name] += 1
            names[index] = f"{name} #{seen[name] + 1}"
    return names
