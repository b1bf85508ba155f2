"""Joins runs from several machines into one, and loses no result."""

from collections import Counter
from collections.abc import Callable, Sequence

from ..running.results import CaseInfo, CaseResult, Run
from .table import Column, tabulate

# What may tell apart providers that were typed alike, in the order in which it is added to their names.
MARKS: tuple[Callable[[Column], str], ...] = (
    lambda column: column.release,
    lambda column: column.provider.device,
    lambda column: f"seed {column.origins[0].seed}",
)


def merge(runs: Sequence[Run]) -> Run:
    cases: dict[str, CaseInfo] = {}
    columns: list[Column] = []
    for run in runs:
        cases = cases | {name: case for name, case in run.cases.items() if name not in cases}
        for column in tabulate(run).columns:
            for row, result in column.results.items():
                own = result.definition or run.cases.get(result.case)
                differs = own is not None and _meaning(own) != _meaning(cases.get(result.case, CaseInfo()))
                column.results[row] = result.model_copy(update={"definition": own if differs else None})
            if home := next((other for other in columns if _fits(column, other)), None):
                home.results |= column.results
                home.origins = home.origins + [o for o in column.origins if o not in home.origins]
            else:
                columns.append(column)
    named = list(zip(_names(columns), columns, strict=True))
    return Run(
        started=min((run.started for run in runs if run.started), default=""),
        seed=runs[0].seed,
        complete=all(run.complete for run in runs),
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
        providers=[
            c.provider.model_copy(
                update={"name": name, "typed": "" if name == c.typed else c.typed, "origins": c.origins}
            )
            for name, c in named
        ],
        cases=cases,
        results=[r.model_copy(update={"provider": name}) for name, c in named for r in c.results.values()],
    )


def _meaning(case: CaseInfo) -> tuple[object, ...]:
    """All but the file and line, which depend on where the catalogue is installed."""
    return case.op, case.why, case.links, case.features, case.yaml


def _fits(a: Column, b: Column) -> bool:
    """Whether these are parts of one run: one set-up, and no case on which they say different things."""

    def setup(column: Column) -> tuple[object, ...]:
        info = column.provider
        return column.typed, info.versions, info.device, info.details, column.origins[0].seed

    def finding(result: CaseResult) -> str:  # as text, since NaN is not equal to itself
        return repr(result.model_dump(exclude={"provider", "seconds"}))

    shared = a.results.keys() & b.results.keys()
    return setup(a) == setup(b) and all(finding(a.results[row]) == finding(b.results[row]) for row in shared)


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
