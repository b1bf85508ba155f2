"""The faults that were found in real providers. Each has one record, in a file of `findings/`."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..cases import document
from ..cases.document import Lined
from .results import CaseResult, FindingInfo

FOLDER = Path(__file__).parents[1] / "findings"


@dataclass(frozen=True)
class FindingsFile:
    """Its name is that of its page in the manual, and of the family of providers that it is mainly about."""

    path: Path
    title: str
    about: str
    owner: str  # this and the next hold for each record that does not say otherwise
    seen: str
    records: dict[str, FindingInfo]  # by id, which begins with the file's name
    excuses: dict[str, list[Lined]]  # likewise: known failures, without their reason


@functools.cache
def read(path: Path) -> FindingsFile:
    top = document.read(path)
    written = {f"{path.stem}/{each['id']}": each for each in top["findings"]}
    shared = {"owner": top["owner"], "seen": top["seen"]}
    records = {name: FindingInfo.model_validate(shared | each) for name, each in written.items()}
    excuses = {name: each.get("excuses", []) for name, each in written.items()}
    return FindingsFile(path, top["title"], top.get("about", ""), records=records, excuses=excuses, **shared)


def files(family: str = "") -> list[FindingsFile]:
    """All, or those that may excuse a family. Parsing the others would slow each run's start."""
    paths = sorted(FOLDER.glob("*.yaml"))
    return [read(path) for path in paths if path.stem == family or family in path.read_text("utf-8")]


def record(name: str) -> FindingInfo:
    return read(FOLDER / f"{name.partition('/')[0]}.yaml").records[name]


def named_by(results: Iterable[CaseResult]) -> dict[str, FindingInfo]:
    return {name: record(name) for result in results for name in result.findings}
