"""The manual's account of a known failure. The page carries it, since it can link to no network."""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the manual inside the package, and a checkout holds it at its root.
MANUAL = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parents[1] / "docs"
# A provider's page has the first word of its name. These have others, which are searched in order.
PAGES = {"ort-web": ("ort-web", "ort-cpu"), "torch-sdpa": ("torch",), "torch-flex": ("torch",)}


@dataclass(frozen=True)
class WrittenFinding:
    page: str
    title: str
    text: str
    cases: tuple[str, ...]


def named_case(reason: str) -> str:
    """The reason of a known failure ends with its smallest case."""
    found = re.search(r"\bSee (\S+?)[.,]?(?:\s|$)", reason)
    return found[1] if found else ""


def findings_for(provider: str, named: str, cases: Collection[str]) -> list[WrittenFinding]:
    """Those of a known failure that names one case, and excuses `cases` on the provider."""
    kind, variants = re.split("[:@]", provider)[0], [case for case in cases if _covers(named, case)]
    for page in PAGES.get(kind, (kind,)):
        own = written_findings().get(page, [])
        for wanted in (variants, [named]) if named else (cases,):
            pairs = ((each, name, case) for each in own for name in each.cases for case in wanted)
            if found := [each for each, name, case in pairs if _covers(name, case) or _covers(case, name)]:
                return list(dict.fromkeys(found))
    return []


def _covers(written: str, expanded: str) -> bool:
    return expanded == written or expanded.startswith(f"{written}[")


@functools.cache
def written_findings() -> dict[str, list[WrittenFinding]]:
    """By the name of their page."""
    return {path.stem: list(_read(path)) for path in sorted(MANUAL.glob("findings/*.md"))}


def _read(path: Path) -> Iterator[WrittenFinding]:
    for section in path.read_text("utf-8").split("\n### ")[1:]:
        title, _, text = section.partition("\n## ")[0].partition("\n")
        listed = "".join(re.findall(r"^- Cases?: .*(?:\n  .*)*", text, re.MULTILINE))
        plain = text.strip().replace("\n  ", " ").replace("**", "")
        yield WrittenFinding(f"findings/{path.name}", title, plain, tuple(re.findall("`([^`]+)`", listed)))
