"""Writing files without loss: a command replaces or deletes only what it can tell for its own.

A file that people may edit carries a checksum of itself, and stops being ours with the first change.
"""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from .errors import InTheWay, UserError

SEAL = f"checksum {'0' * 16}"  # where `sealed` puts it
_SEALED = re.compile(rb"checksum ([0-9a-f]{16})")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def sealed(text: str) -> str:
    return text.replace(SEAL, f"checksum {hashlib.sha256(_encoded(text)).hexdigest()[:16]}", 1)


def is_sealed(path: Path) -> bool:
    """Whether it is just as `sealed` made it."""
    data = path.read_bytes()
    return any(
        hashlib.sha256(data.replace(seal[0], SEAL.encode(), 1)).hexdigest()[:16] == seal[1].decode()
        for seal in _SEALED.finditer(data)
    )


def sealed_under(first_line: str) -> Callable[[Path], bool]:
    """Tells one kind of sealed file, so that no command replaces what another one wrote."""
    return lambda path: opens_with(path, re.escape(first_line.partition(SEAL)[0])) and is_sealed(path)


def opens_with(path: Path, pattern: str) -> bool:
    with path.open("rb") as file:
        return re.match(pattern.encode(), file.read(1024), re.DOTALL) is not None


def owned(path: Path, is_ours: Callable[[Path], bool]) -> bool:
    """We write no links, and nothing that we cannot read."""
    return not path.is_symlink() and path.is_file() and os.access(path, os.R_OK) and is_ours(path)


def claim(paths: Iterable[Path], is_ours: Callable[[Path], bool], option: str) -> None:
    """Raises UserError unless each path is free or ours, and can be written. `option` names another place."""
    paths = sorted(paths)
    for path in paths:
        if os.path.lexists(path) and not owned(path, is_ours):
            raise InTheWay(
                f"{path} is in the way: gqa-harness did not write it, or it has been changed since. "
                f"Move it, or name another place with {option}."
            )
    for folder in dict.fromkeys(path.parent for path in paths):
        try:
            # The folder is not made yet: xdist's workers would take an existing one for a path to test.
            nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise UserError(
                f"Cannot write to {folder}: {error.strerror}. Name another place with {option}."
            ) from None


def replace(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_encoded(content) if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}") from None


def _encoded(text: str) -> bytes:
    # A provider's message can hold lone surrogates, which UTF-8 lacks. Their escapes are valid JSON.
    return text.encode("utf-8", "backslashreplace")


def cache_folder() -> Path:
    if chosen := os.environ.get("GQA_HARNESS_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gqa-harness"
