"""Writing a case file that can be moved: a copy of each file of tensors lies beside it."""

from collections.abc import Sequence
from pathlib import Path

from .. import writing
from ..cases.schema import Case
from ..errors import UserError
from .catalogue import SUFFIXES, dump

FIRST_LINE = f"# gqa-harness wrote this file, and does not replace it once it is changed ({writing.SEAL})\n"


def text_of(cases: Sequence[Case], tensors: Sequence[Path] = ()) -> str:
    listed = "".join(f"# its tensors: {writing.checksum(file)}\n" for file in tensors)
    return writing.sealed(FIRST_LINE + listed + dump(*cases))


def claim(path: Path, option: str, tensors: int = 0) -> None:
    """Raises UserError unless a case with so many files of tensors can be saved there."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path}: the name of a case file ends in .yaml")
    writing.claim([path], writing.sealed_under(FIRST_LINE), option)
    copies = (_copy_of(path, index) for index in range(tensors))
    writing.claim(copies, lambda file: _belongs(file, path), option)


def save(cases: Sequence[Case], path: Path, option: str = "-o") -> None:
    copies: dict[str, Path] = {}
    moved = [
        case.with_files(lambda file: copies.setdefault(file, _copy_of(path, len(copies))).name)
        for case in cases
    ]
    claim(path, option, len(copies))
    for copy, data in {copy: Path(file).read_bytes() for file, copy in copies.items()}.items():
        writing.replace(copy, data)
    writing.replace(path, text_of(moved, list(copies.values())))


def _copy_of(path: Path, index: int) -> Path:
    return path.with_name(f"{path.stem}{f'-{index}' if index else ''}.tensors.npz")


def _belongs(tensors: Path, case_file: Path) -> bool:
    return case_file.exists() and writing.checksum(tensors).encode() in case_file.read_bytes()
