"""Which files of a folder are an earlier export, and putting a new one in their place.

case.json lists the checksum of each file, so that neither a stranger nor an edited one is taken for ours.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import writing
from .layout import DATA_SET, REPLAY_SET

SCRIPT, LIBRARY, SETTINGS, CASE = "reproduce.py", "gqa_replay", "case.json", "case.yaml"
PACKAGE = Path(__file__).parents[1]
_OF_A_MODEL = ("model.onnx", "data.json", f"{DATA_SET}[0-9]*/*", f"{REPLAY_SET}[0-9]*/*")
# Where an export may write, beside its library
PLACES = (
    "case.tensors.npz",
    "case-[0-9]*.tensors.npz",
    *_OF_A_MODEL,
    *(f"step_[0-9]*/{x}" for x in _OF_A_MODEL),
)


def library() -> list[str]:
    """The files of the package that an export carries."""
    files = (file for part in ("judge", "worker") for file in (PACKAGE / part).rglob("*.*"))
    names = [file.relative_to(PACKAGE).as_posix() for file in files if "__pycache__" not in file.parts]
    return [*names, "exporting/replay.py", "features.py", "kernel.py"]


def claim(folder: Path) -> list[Path]:
    """The files of an earlier export. Raises UserError if any other is in the way."""
    listed = _listed(folder)

    def is_ours(path: Path) -> bool:
        name = path.relative_to(folder).as_posix()
        return name in listed and listed[name] in (None, writing.checksum(path))

    places = {folder / name for name in (SCRIPT, SETTINGS, CASE, *(f"{LIBRARY}/{x}" for x in library()))}
    places.update(path for pattern in PLACES for path in folder.glob(pattern))
    writing.claim(places, is_ours, "-o")
    return [path for path in places.union(folder.glob(f"{LIBRARY}/**/*")) if writing.owned(path, is_ours)]


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A draft to write into. The earlier export stays until that is complete."""
    claim(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
        yield (draft := Path(scratch))
        # At every moment the case.json that is there lists all the files that are.
        for path in set(claim(folder)) - {folder / SETTINGS}:
            path.unlink()
            for parent in path.relative_to(folder).parents[:-1]:
                with suppress(OSError):  # it holds more
                    (folder / parent).rmdir()
        for name in sorted(_files(draft), key=lambda name: name != SETTINGS):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)


def write_settings(draft: Path, settings: dict[str, Any]) -> None:
    """The last file of an export."""
    files = {name: writing.checksum(draft / name) for name in _files(draft)}
    text = json.dumps({"seal": writing.SEAL, **settings, "files": files}, indent=1)
    writing.replace(draft / SETTINGS, writing.sealed(text))


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _listed(folder: Path) -> dict[str, str | None]:
    """The checksum of each file of the export that is there, or None where it has none."""
    try:
        settings = json.loads((folder / SETTINGS).read_bytes())
        if "seal" in settings:
            return {**settings["files"], **({SETTINGS: None} if writing.is_sealed(folder / SETTINGS) else {})}
        # An export from before the checksums: what its script reads.
        if "exported_for" not in settings or not writing.opens_with(
            folder / SCRIPT, '"""Runs the case in this'
        ):
            return {}
        names = [SETTINGS, SCRIPT, CASE, *(f"{LIBRARY}/{name}" for name in library())]
        names += re.findall(r"file: (case[-\d]*\.tensors\.npz)", (folder / CASE).read_text("utf-8"))
        for step in settings["steps"]:
            names += [step["model"], *(feed[0] for feed in step["feeds"].values())]
            names += [
                each["stem"] + end for each in step["expected"].values() for end in (".pb", ".bounds.npz")
            ]
        return dict.fromkeys(names)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
