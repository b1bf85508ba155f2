"""A file of known failures for a run's results, as narrow as the results allow."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from .. import writing
from ..diagnosing.diagnosis import MATCHES
from ..faults import FAULTS
from ..trials.results import FAILING, CaseResult, Run
from .causes import symptom
from .table import tabulate

FIRST_LINE = (
    f"# Written by gqa-harness report --write-known ({writing.SEAL}). Give each entry its true reason."
)
HARMS = ("wrote outside", "changed its input", "changed its results", "had to stay", "unwritten")


def claim(path: Path) -> None:
    writing.claim([path], writing.sealed_under(FIRST_LINE), "--write-known")


def write(run: Run, path: Path) -> int:
    """For each failure that no shipped entry excused. Returns the number of entries."""
    cases = defaultdict[str, dict[str, None]](dict)
    for column in tabulate(run).columns:
        for result in column.results.values():
            if result.verdict in FAILING and not result.advisory and not (result.known and result.findings):
                entry = {"providers": [column.typed.partition("@")[0]], **_entry(result)}
                entry |= {"releases": f"=={column.release}"} if "@" in column.typed and column.version else {}
                cases[yaml.safe_dump(entry, sort_keys=False)][result.case] = None
    entries = [{"cases": list(ids), **yaml.safe_load(entry)} for entry, ids in cases.items()]
    text = yaml.safe_dump(entries, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    writing.replace(path, writing.sealed(f"{FIRST_LINE}\n{text}"))
    return len(entries)


def _entry(result: CaseResult) -> dict[str, Any]:
    entry: dict[str, Any] = {"verdict": result.verdict}
    symptoms = [harm for harm in HARMS if harm in result.message]
    seeded = [fault.says for fault in FAULTS if f"{result.diagnosis},".startswith(f"{MATCHES}{fault.says},")]
    if result.verdict == "wrong" and seeded:
        entry["fault"] = max(seeded, key=len)
    elif result.verdict == "wrong" and (
        named := re.findall(r"(?m)^(\w+(?: \(codes\))?: |\w+ is )", result.message)
    ):
        symptoms += dict.fromkeys(named)
    elif result.verdict != "accepted":
        # The longest run of words, which leaves out sizes, addresses and paths
        words = re.findall(
            r"[A-Za-z_][A-Za-z_ ]+[A-Za-z]", result.message.partition("\n")[0].rpartition("Message: ")[2]
        )
        entry |= {"message": max(words, key=len)} if words else {}
    return (
        entry
        | ({"symptoms": symptoms} if symptoms else {})
        | {"reason": result.known_reason or symptom(result)}
    )
