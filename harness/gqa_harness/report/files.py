"""Reads and writes the files of a report."""

import json
import math
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .. import writing
from ..errors import UserError
from ..trials.results import FORMAT, CaseResult, Run
from . import markdown, page
from .baseline import BaselineDiff

RESULTS, PAGE, SUMMARY = "results.json", "index.html", "summary.md"
EARLIER = ".earlier"  # the suffix of the last report's files, until a complete one replaces them
OPTION = "--report-dir (-o for `gqa-harness report`)"
# How the files begin that only a program writes. A summary has a checksum instead.
OPENINGS = {
    RESULTS: r'\{\n"format": \d+,\n"started": ',
    PAGE: r"<!doctype html>\n.*<title>[^<]* · gqa-harness</title>\n<style>",
}
# Every result has these. Its other fields are left out at their defaults, which halves the file.
ALWAYS = ("case", "provider", "verdict", "known", "error_ratio", "kernel", "reference", "message")


def claim(folder: Path, summary: bool = False) -> None:
    """Raises UserError unless a report can go there, with no loss of a file that is not ours."""
    names = [RESULTS, PAGE, *[SUMMARY] * (summary or writing.owned(folder / SUMMARY, _is_ours))]
    writing.claim((folder / f"{name}{end}" for name in names for end in ("", EARLIER)), _is_ours, OPTION)


def set_aside(folder: Path) -> None:
    """Renames the report that is there, so that it cannot be taken for that of a run which wrote none."""
    claim(folder)
    last, earlier = _ours(folder), _ours(folder, EARLIER)
    if last and _is_complete(folder / f"{RESULTS}{EARLIER}") and not _is_complete(folder / RESULTS):
        _remove(last)
    elif last:
        _remove(earlier)
        for path in last:
            path.replace(f"{path}{EARLIER}")


def write(run: Run, folder: Path, comparison: BaselineDiff | None = None, summary: bool = False) -> None:
    texts = {RESULTS: _as_json(run), PAGE: page.render(run, comparison)}
    if summary:
        texts[SUMMARY] = writing.sealed(f"{markdown.render(run, comparison)}\n<!-- {writing.SEAL} -->\n")
    claim(folder, summary)
    if not run.complete:
        set_aside(folder)
    for name, text in texts.items():
        writing.replace(folder / name, text)
    _remove([path for path in _ours(folder) if path.name not in texts])
    _remove(_ours(folder, EARLIER) if run.complete else [])


def _is_ours(path: Path) -> bool:
    if opening := OPENINGS.get(path.name.removesuffix(EARLIER)):
        return writing.opens_with(path, opening)
    from_before_checksums = b"<!-- checksum " not in path.read_bytes()
    return writing.opens_with(path, "## gqa-harness: ") and (from_before_checksums or writing.is_sealed(path))


def _ours(folder: Path, suffix: str = "") -> list[Path]:
    paths = (folder / f"{name}{suffix}" for name in (RESULTS, PAGE, SUMMARY))
    return [path for path in paths if writing.owned(path, _is_ours)]


def _is_complete(results: Path) -> bool:
    return results.exists() and writing.opens_with(results, '.*\n"complete": true,')


def _remove(paths: list[Path]) -> None:
    for path in paths:
        path.unlink()


def read(path: Path) -> Run:
    """Reads a `results.json`, or the one in a folder."""
    if path.is_dir():
        path /= RESULTS
    remedy = f"Name the {RESULTS} that a run wrote to its --report-dir."
    try:
        content = path.read_bytes()
    except OSError as error:
        if Path(f"{path}{EARLIER}").is_file():
            remedy = "The last run into that folder ended before it could write a report."
        raise UserError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        if content.lstrip()[:1] not in (b"{", b""):
            raise UserError(f"{path} is not a results file: it is not JSON. {remedy}") from error
        raise UserError(
            f"{path} is cut off or damaged ({error}). Copy it again, or repeat the run that wrote it."
        ) from error
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{path} is not a results file: it has no format number. {remedy}")
    if version > FORMAT:
        raise UserError(
            f"{path} has format {version}, which is newer than this gqa-harness reads (format {FORMAT}). "
            "Upgrade gqa-harness."
        )
    try:
        _name_providers(data)
        return Run.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UserError(f"{path} is not a valid results file: {place}: {first['msg']}. {remedy}") from error


def _name_providers(data: dict[str, Any]) -> None:
    """Entries that hold only versions and a device stand in the order in which the results name them."""
    providers, results = data.get("providers"), data.get("results")
    if isinstance(providers, list) and isinstance(results, list):
        names = dict.fromkeys(str(result.get("provider")) for result in results if isinstance(result, dict))
        if len(names) == len(providers) and all(isinstance(p, dict) and "name" not in p for p in providers):
            data["providers"] = [entry | {"name": name} for entry, name in zip(providers, names, strict=True)]


def _as_json(run: Run) -> str:
    """One line for each case and result, so that grep and diff are of use."""
    head = run.model_dump(exclude={"cases", "results"})
    cases = (f"{_line(name)}: {_line(case.model_dump())}" for name, case in run.cases.items())
    results = (_line(_fields(result)) for result in run.results)
    parts = [f"{_line(key)}: {_line(value)}" for key, value in head.items()]
    parts += ['"cases": {\n' + ",\n".join(cases) + "\n}", '"results": [\n' + ",\n".join(results) + "\n]"]
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _fields(result: CaseResult) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in ALWAYS} | result.model_dump(exclude_defaults=True)
    if not math.isfinite(result.error_ratio or 0):
        fields["error_ratio"] = None
    return fields


def _line(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:  # JSON has no numbers for NaN and infinity, so they become strings
        return _line(json.loads(json.dumps(value), parse_constant=str))
