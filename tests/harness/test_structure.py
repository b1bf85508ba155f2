"""The rules of docs/architecture.md, held against the source."""

import ast
import re
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Each module's dotted name, with `__init__` kept so that relative imports resolve alike.
MODULES = {
    ".".join(path.relative_to(ROOT / root).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for root in ("harness", "references")
    for path in (ROOT / root).rglob("*.py")
}
ANYWHERE = {
    "errors",
    "features",
    "kernel",
    "oracle",
    "signals",
    "writing",
}  # single modules that import no folder


def imports(module):
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{source}.{alias.name}" for alias in node.names)


def folder(name):
    package, *inner = name.split(".")
    return inner[0] if package == "gqa_harness" else package


def used_by(*prefixes):
    """The folders and libraries that some modules import, the standard library aside."""
    used = {folder(name) for module in MODULES if module.startswith(prefixes) for name in imports(module)}
    return used - sys.stdlib_module_names


def test_imports_follow_the_table_of_folders():
    table = (ROOT / "docs/architecture.md").read_text("utf-8").split("## Folders")[1].split("##")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines() if line[:3] == "| `"]
    rank = dict.fromkeys(ANYWHERE, 0) | {name: index for index, row in enumerate(rows) for name in row}
    assert {folder(module) for module in MODULES} - rank.keys() == {"__init__", "__main__"}
    upwards = [
        (module, name)
        for module in MODULES
        for name in imports(module)
        if name.startswith("gqa_") and rank[folder(name)] > rank.get(folder(module), len(rows))
    ]
    assert upwards == []


def test_what_an_export_carries_needs_only_numpy():
    assert used_by("gqa_harness.judge.") == {"judge", "numpy"}
    plumbing = [name for name in MODULES if folder(name) == "worker" and ".runtimes." not in name]
    assert used_by(*plumbing, "gqa_harness.exporting.replay") == {"judge", "worker", "numpy"}
    ours = {folder(module) for module in MODULES}
    assert used_by("gqa_harness.worker.runtimes.") & ours <= {"judge", "worker", "features", "kernel"}
    assert used_by("gqa_harness.features", "gqa_harness.kernel") == {"features"}


def test_the_references_stand_alone():
    assert used_by("gqa_references.") == {"gqa_references", "numpy", "ml_dtypes", "torch", "filelock"}


def test_no_two_classes_share_a_name():
    nodes = (node for tree in MODULES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
