"""Finding case files, and loading their cases."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import yaml

from ..cases import document, expansion
from ..cases.document import At, Lined, Mistake
from ..cases.schema import Case
from ..errors import UserError
from . import index
from .abilities import EVERYTHING, NO_ARRAYS, Abilities
from .entry import Entry
from .fitting import fitted
from .template import Template
from .warnings import Written, warnings_of

SUFFIXES = (".yaml", ".yml")
MAX_LENGTHS = 2_000_000  # steps times batch size, over the cases of one file
_PACKAGE = Path(__file__).parents[1]
# The wheel holds the catalogue inside the package, and a checkout holds it at its root.
BUNDLED = _PACKAGE / "catalogue" if (_PACKAGE / "catalogue").is_dir() else _PACKAGE.parents[1] / "cases"


@functools.cache
def is_bundled(path: Path) -> bool:
    return path.resolve().is_relative_to(BUNDLED.resolve())


def is_retired(path: Path) -> bool:
    return is_bundled(path) and path.parent.name == "retired"


def load(path: Path, patterns: Sequence[str] = (), warn: Callable[[str], None] | None = None) -> list[Entry]:
    """The cases of a file. With patterns, only those that one names, which saves expanding the rest."""
    if is_bundled(path):
        return from_catalogue(path, patterns)
    cases = _load(path, patterns)
    warnings = warnings_of(cases) if warn else []
    if warnings and patterns:  # a case that was not expanded may use the setting
        with contextlib.suppress(UserError):
            of_all = warnings_of(_load(path, ()))
            warnings = [warning for warning in warnings if warning in of_all]
    for warning in warnings:
        assert warn
        warn(warning)
    return [entry for entry, _ in cases]


def from_catalogue(
    path: Path,
    patterns: Sequence[str] = (),
    abilities: Abilities = EVERYTHING,
    wanted: Callable[[Sequence[str]], bool] = bool,
) -> list[Entry]:
    """Those of one of its files whose markers are `wanted`, with the covering arrays that fit a provider."""
    starts, text = {re.split(r"[*[]", pattern)[0] for pattern in patterns}, path.read_text("utf-8")
    if patterns and not any(f"id: {start}" in text for start in starts):
        return []
    written, fits = _expanded(path)
    entries = [entry for entry in written if wanted(entry.markers)]
    for fit in (fit for fit in fits if wanted(fit.markers)):
        own = [pattern for pattern in patterns if fit.written["id"].startswith(re.split(r"[*[]", pattern)[0])]
        try:
            entries += filter(None, (fit.named(pattern) for pattern in own if "*" not in pattern))
        except (Mistake, At) as error:
            raise UserError(f"no case can have this id of {fit.written['id']}: {error}") from None
        if not patterns or any("*" in pattern or pattern == fit.written["id"] for pattern in own):
            entries += index.cached(
                path, f"{fit.written['id']} {abilities.key}", partial(fitted, fit, abilities)
            )
    is_named = naming(patterns or ["*"])
    return list({entry.case.id: entry for entry in entries if is_named(entry.case.id)}.values())


@functools.cache
def _expanded(path: Path) -> tuple[list[Entry], list[Template]]:
    def expand() -> tuple[list[Entry], list[Template]]:
        fits: list[Template] = []
        return [
            entry for entry, _ in _load(path, (), lambda written: fits.append(Template(written, path)))
        ], fits

    return index.cached(path, "", expand)


def _load(path: Path, patterns: Sequence[str], fit: Callable[[Lined], None] | None = None) -> list[Written]:
    try:
        # The limits of the whole file are checked before any case is planned.
        cases, is_named = list(_cases(document.read(path), patterns or ["*"], fit)), naming(patterns or ["*"])
        return [(_entry(case, data, path), data) for case, data in cases if is_named(case.id)]
    except Mistake as mistake:
        raise mistake.in_file(path) from None


def _entry(case: Case, data: Lined, path: Path) -> Entry:
    try:
        return Entry.of(case.with_files(lambda file: str((path.parent / file).absolute())), path, data.line)
    except At as error:
        line, where = document.locate(data, error.path)
        raise Mistake(line, f"{case.id}: {where}: {error}") from None


def _cases(
    top: object, patterns: Sequence[str], fit: Callable[[Lined], None] | None
) -> Iterator[tuple[Case, Lined]]:
    """`fit` takes the written cases that have that key, which is the catalogue's own."""
    if top is None:
        raise Mistake(1, "the file is empty; it needs a list under `cases`")
    if not isinstance(top, Lined):
        raise Mistake(1, "a case file is a mapping, with a list under `cases`")
    keys = [*Case.model_fields, *expansion.KEYS, *["fit"] * bool(fit)]
    _check_keys(top, ["cases", *keys])
    if not isinstance(top.get("cases"), list) or not top["cases"]:
        raise Mistake(top.lines.get("cases", 1), "`cases` must be a list of one case or more")
    written: dict[str, int] = {}
    expanded: set[str] = set()
    lengths = 0
    for own in top["cases"]:
        if not isinstance(own, Lined) or own.get("id") is None:
            raise Mistake(getattr(own, "line", top.lines["cases"]), "each case is a mapping with an `id`")
        _check_keys(own, keys)
        if str(own["id"]) in written:
            raise Mistake(
                own.lines["id"], f"the id {own['id']!r} is repeated from line {written[str(own['id'])]}"
            )
        written[str(own["id"])] = own.line
        # A pattern's text before its first wildcard and an id as written must begin alike.
        starts = [(pattern.partition("*")[0], str(own["id"])) for pattern in patterns]
        if not any(start.startswith(name) or name.startswith(start) for start, name in starts):
            continue
        merged = expansion.merge(top.without("cases"), own)
        merged.line, merged.numbers = own.line, own.numbers
        if fit and "fit" in merged:
            fit(merged)
            continue
        for data in expansion.expand(merged):
            case = document.validate(Case, data)
            if case.id in expanded:
                raise Mistake(own.line, f"the id {case.id!r} is repeated: two variants have the same label")
            expanded.add(case.id)
            if len(expanded) > expansion.MAX_CASES:
                raise Mistake(own.line, f"the file passes the limit of {expansion.MAX_CASES:,} cases")
            lengths += case.step_count * case.batch
            if lengths > MAX_LENGTHS:
                raise Mistake(own.line, f"steps times batch size pass the file's limit of {MAX_LENGTHS:,}")
            yield case, data


def _check_keys(mapping: Lined, valid: list[str]) -> None:
    for key in mapping:
        if key not in valid:
            raise Mistake(mapping.lines[key], f"unknown key {key!r}; {document.nearest(key, valid)}")


def files_in(path: Path) -> list[Path]:
    return (
        sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES)
        if path.is_dir()
        else [path]
    )


def load_all(
    paths: Sequence[Path] = (), patterns: Sequence[str] = (), abilities: Abilities = EVERYTHING
) -> list[Entry]:
    """The cases in some files and folders; by default, the bundled catalogue."""
    entries = []
    for path in paths or [BUNDLED]:
        if not (files := files_in(path)):
            raise UserError(f"{path} holds no case file")
        for file in files:
            if not is_bundled(file):
                entries += load(file, patterns, _to_stderr)
            elif file == path or not is_retired(file) or any("[" in pattern for pattern in patterns):
                entries += from_catalogue(file, patterns, abilities)
    return entries


def _to_stderr(warning: str) -> None:
    print(warning, file=sys.stderr)


def select(what: str) -> list[Entry]:
    """The cases that a user means by FILE, FILE::ID, or an ID of the bundled catalogue."""
    file, separator, pattern = what.partition("::")
    if not separator:
        file, pattern = (
            (what, "*") if what.lower().endswith(SUFFIXES) or Path(what[:255]).is_dir() else ("", what)
        )
    paths = [Path(file)] if file else []
    return load_all(paths, [pattern] * (pattern != "*")) or named(
        pattern, load_all(paths, abilities=NO_ARRAYS)
    )


def named(pattern: str, entries: list[Entry]) -> list[Entry]:
    if chosen := [entry for entry in entries if matches(pattern, entry.case.id)]:
        return chosen
    ids = dict.fromkeys(
        entry.case.id if "[" in pattern else entry.case.id.partition("[")[0] for entry in entries
    )
    raise UserError(f"no case is called {pattern!r}; {document.nearest(pattern, ids)[:300]}")


def matches(pattern: str, case_id: str) -> bool:
    """`*` is the only wildcard, since ids hold brackets. An id as written covers all of its expansions."""
    return _compiled(pattern).fullmatch(case_id) is not None


def naming(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether one of the patterns matches an id. There may be thousands without a wildcard."""
    plain, wild = set(patterns), [pattern for pattern in patterns if "*" in pattern]
    return lambda case_id: (
        not plain.isdisjoint((case_id, case_id.partition("[")[0], case_id.rpartition("[")[0]))
        or any(matches(pattern, case_id) for pattern in wild)
    )


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))) + r"(\[.*\])?")


def dump(*cases: Case) -> str:
    """A case file that holds the given cases. Of the defaults it states only op, dtype and heads."""
    data = []
    for case in cases:
        stated = case.model_dump(include={"op", "dtype", "heads"}, exclude_none=True)
        given = case.model_dump(exclude_defaults=True) | stated
        data.append({key: given[key] for key in Case.model_fields if key in given})
    return yaml.dump(
        {"cases": data},
        Dumper=yaml.CSafeDumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=110,
    )
