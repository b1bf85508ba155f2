"""Reads and writes the files of a report."""

import json
import math
import tempfile
import uuid
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import UserError
from ..running.results import FORMAT, CaseResult, Run
from . import page
from .baseline import BaselineDiff

RESULTS, PAGE, SUMMARY = "results.json", "index.html", "summary.md"
EARLIER = ".earlier"  # the suffix of the last report's files, until a complete one replaces them
# Every result has these. Its other fields are left out at their defaults, which halves the file.
ALWAYS = ("case", "provider", "verdict", "known", "error_ratio", "kernel", "reference", "message")


def check_writable(folder: Path) -> None:
    """Finds a bad folder before the run, and leaves a report that is there alone."""
    try:
        # The folder is not made yet: xdist's workers would take an existing one for a path to test.
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise _unwritable(folder, error.strerror) from error
    for name in (RESULTS, PAGE):
        if (folder / name).is_dir():
            raise _unwritable(folder, f"{name} is a folder")


def set_aside(folder: Path) -> None:
    """Renames an earlier report, so that it cannot be taken for that of a run which wrote none."""
    for name in (RESULTS, PAGE) if (folder / RESULTS).is_file() else ():
        try:
            if (folder / name).is_file():
                (folder / name).replace(folder / f"{name}{EARLIER}")
        except OSError as error:
            raise _unwritable(folder, error.strerror) from error


def write(run: Run, folder: Path, comparison: BaselineDiff | None = None) -> None:
    replace(folder / RESULTS, _as_json(run))
    replace(folder / PAGE, page.render(run, comparison))
    for name in (RESULTS, PAGE) if run.complete else ():
        (folder / f"{name}{EARLIER}").unlink(missing_ok=True)


def replace(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # A provider's message can hold lone surrogates, which UTF-8 lacks. Their escapes are valid JSON.
            draft.write_bytes(text.encode("utf-8", "backslashreplace"))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path.parent, error.strerror) from error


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


def _unwritable(folder: Path, cause: str | None) -> UserError:
    return UserError(
        f"Cannot write the report to {folder}: {cause}. "
        "Make that folder writable, or name another with --report-dir (-o for `gqa-harness report`)."
    )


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
