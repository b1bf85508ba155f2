"""`export` and `fuzz` on a kernel."""

import ast
import random
import re
import sys
from pathlib import Path

import pytest
from test_kernel_declarations import OPERATORS
from test_kernel_libraries import needs_ggml

from gqa_harness.case_files import catalogue
from gqa_harness.cli import main
from gqa_harness.exporting import replay
from gqa_harness.exporting.short import adapters
from gqa_harness.fuzzing.generate import draw
from gqa_harness.providers.kernels.shipped import LIBRARIES
from gqa_harness.trials.runner import Trial

TREE = """
cases:
  - id: tree
    op: Kernel
    heads: {size: 16}
    attributes: {layout: sliced}
    inputs: {tree_mask: {}}
    past: [5, 0, 9]
    steps: [{new: [6, 0, 4]}, {new: [1, 1, 1]}]
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("function", "fault", "status", "says"),
    [
        ("everything", "", 0, "pass: "),
        ("everything", "base 2", 1, "wrong: lse: "),
        ("everything", "append", 1, "\nk: "),
        ("reads", "", 125, "does not declare strided"),
    ],
)
def test_the_script_gives_the_verdict(capsys, function, fault, status, says):
    Path("tree.yaml").write_text(TREE)
    chosen = ["--provider", f"kernel:serving:{function}", "--provider-option", f"fault={fault}"]
    assert main(["export", "tree.yaml", *chosen, "-o", "out"]) == 0
    assert replay.main(Path("out")) == status
    assert says in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "says"), [("base 2", "lse[0, 0]: seen"), ("append", "seen"), ("strides", "(size, strides)")]
)
def test_a_short_script_calls_the_function_until_it_is_mended(monkeypatch, fault, says):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    Path("tree.yaml").write_text(TREE)
    chosen = ["--provider", "kernel:serving:everything", "--provider-option", f"fault={fault}"]
    assert main(["export", "tree.yaml", *chosen, "--short", "--shrink-seconds", "2", "-o", "bug"]) == 0
    script = Path("bug/short.py").read_text()
    assert len(script.splitlines()) <= 60
    assert says in Path("bug/short.md").read_text()
    monkeypatch.setattr("sys.excepthook", sys.excepthook)  # the script sets its own
    monkeypatch.setattr("sys.path", list(sys.path))
    with pytest.raises(SystemExit, match="1"):
        exec(script, {})
    with pytest.raises(SystemExit, match="0"):
        exec(script.replace(repr(fault), "''"), {})


@pytest.mark.parametrize(
    ("name", "case", "says"),
    [
        ("torch-sdpa", "negative-scale[bfloat16]", "seen nan"),
        pytest.param("ggml", "kernel-sum-overflows", "seen inf", marks=needs_ggml),
    ],
)
def test_the_short_script_of_a_shipped_kernel_imports_nothing_of_ours(name, case, says):
    assert main(["export", case, "--provider", name, "--short", "--shrink-seconds", "1", "-o", "bug"]) == 0
    script = Path("bug/short.py").read_text()
    assert len(script.splitlines()) <= 60
    assert not re.search(r"^(from|import) (\.|gqa)", script, re.MULTILINE)
    assert says in Path("bug/short.md").read_text()


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_an_adapter_stands_alone_and_means_the_same_when_folded(library):
    lines = adapters.source_of(*library.function.split(":"))
    assert [line for line in lines if line.startswith("from .")] == []
    assert ast.dump(ast.parse("\n".join(adapters.folded(lines)))) == ast.dump(ast.parse("\n".join(lines)))


def test_every_operator_can_be_exported_for_a_kernel():
    Path("all.yaml").write_text(OPERATORS)
    assert main(["export", "all.yaml", "--provider", "kernel:serving:in_pages_of_16", "--no-run"]) == 0
    assert [replay.main(folder) for folder in Path("exported").iterdir()] == [0] * 7


def test_only_a_kernel_draws_kernel_cases_and_a_right_one_passes_them(provider):
    mine, rng = provider("kernel:serving:everything"), random.Random(0)
    assert "Kernel" not in {draw(rng, provider("ort-cpu").operators).case.op for _ in range(30)}
    mine.start()
    drawn = [draw(rng, mine.operators) for _ in range(240)]
    small = [entry for entry in drawn if entry.case.op == "Kernel" and entry.footprint < 2**22]
    small = [entry for entry in small if not entry.features & {"float4_cache", "backward"}]  # undeclared
    assert len(small) > 8
    assert {Trial(entry).run(mine).verdict for entry in small} == {"pass"}


def test_fuzz_shrinks_a_kernel_case():
    Path("tree.yaml").write_text(TREE)
    chosen = ["--provider", "kernel:serving:everything", "--provider-option", "fault=tree"]
    assert main(["fuzz", "tree.yaml", *chosen]) == 0
    (entry,) = catalogue.load_all([Path("fuzzed")])
    assert (entry.case.batch, entry.case.steps[0].new, entry.case.attributes) == (1, (3,), {})
    assert "tree mask ignored" in entry.case.why
