"""Failures by cause, and faults over releases."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up import result, run_of

from gqa_harness.errors import UserError
from gqa_harness.judge.compare import compare
from gqa_harness.judge.expected import Expected
from gqa_harness.judge.explain import Explanation
from gqa_harness.providers import ranges, releases
from gqa_harness.report import markdown
from gqa_harness.report.causes import causes_of
from gqa_harness.report.merge import merge
from gqa_harness.report.table import tabulate
from gqa_harness.report.trend import trends


def test_refusals_that_differ_only_in_sizes_have_one_cause():
    refusals = [result(f"r{n}", "refused", message=f"float16 needs {n} rows") for n in (3, 50)]
    others = [result("x", "refused", message="float32 needs 3 rows"), result("k", "crash", known=True)]
    (column,) = tabulate(run_of(*others, *refusals)).columns
    assert [(cause.says, [*cause.results]) for cause in causes_of(column, [])] == [
        ("refused: float16 needs N rows", ["r3", "r50"]),
        ("refused: float32 needs 3 rows", ["x"]),
    ]


def test_the_terminal_tells_one_failure_of_each_cause(tmp_path):
    (tmp_path / "picky.py").write_text("def prepare(model): raise ValueError('not today')")
    (tmp_path / "c.yaml").write_text(
        "cases:\n" + "".join(f"- {{id: c{n}, steps: [{{new: {n}}}]}}\n" for n in range(1, 13))
    )
    roots = [str(Path(__file__).parents[2] / folder) for folder in ("harness", "references")]
    start = f"import sys; sys.path[:0] = {roots}; from gqa_harness.cli import main; sys.exit(main())"
    words = [sys.executable, "-c", start, "run", "c.yaml", "--provider", "backend:picky"]
    # On CI, pytest repeats each whole message in its summary.
    terminal = {name: value for name, value in os.environ.items() if name not in ("CI", "BUILD_NUMBER")}
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, env=terminal)
    assert done.returncode == 1
    assert "     12  refused: ValueError: not today\n" in done.stdout
    assert (done.stdout.count("repeat: "), done.stdout.count("FAILED")) == (1, 1)
    assert "12 failed" in done.stdout


@pytest.mark.parametrize(
    ("verdicts", "spans"),
    [
        ("pass wrong wrong pass", [("1.1", "1.3")]),
        ("unsupported wrong unsupported pass", [("1.1 or earlier", "1.3")]),
        ("wrong pass wrong", [("1.2", "none"), ("1.0 or earlier", "1.1")]),
        ("pass wrong crash", [("1.1", "none")]),  # a crash in its place has not mended it
    ],
)
def test_a_fault_has_a_first_bad_and_a_first_good_release(verdicts, spans):
    runs = [run_of(result(verdict=v), release=f"1.{n}") for n, v in enumerate(verdicts.split())]
    run = merge(runs[::-1])
    (trend,) = trends(tabulate(run))
    assert [(each.came, each.went) for each in trend.episodes if each.says == "wrong"] == spans
    assert f"| `wrong` | 1 | `{spans[0][0]}` | `{spans[0][1]}` |" in markdown.render(run)


@pytest.mark.parametrize(("faulty", "went"), [("function body", "1.1"), ("kernel", "none")])
def test_a_pass_by_the_function_body_mends_only_a_fault_of_the_body(faulty, went):
    before = run_of(result(verdict="wrong", kernel=faulty), release="1.0")
    (trend,) = trends(tabulate(merge([before, run_of(result(kernel="function body"), release="1.1")])))
    assert [each.went for each in trend.episodes] == [went]


def test_a_range_is_every_published_release_in_it(monkeypatch):
    published = ["1.9.0", "1.23.2", "1.24.1", "1.24.4", "1.32.0", "1.32.1", "1.33.0"]
    monkeypatch.setattr(releases, "published", lambda package: published)
    for ends, part in {
        "1.24..1.32": (2, 6),
        "1.24.4..1.32.0": (3, 5),
        "1.32..": (4, 7),
        "..1.24": (1, 4),
    }.items():
        assert ranges.expand([f"ort-cpu@{ends}"]) == [f"ort-cpu@{each}" for each in published[slice(*part)]]
    assert ranges.expand(["ort-cpu@../build", "ort-cpu@..", "tract", "tract"]) == [
        "ort-cpu@../build",
        "ort-cpu@..",
        "tract",
    ]
    for name, cause in ("ort-cpu@1.32..1.24", "has 1.9.0 to 1.33.0"), ("torch-sdpa@1..2", "no releases"):
        with pytest.raises(UserError, match=cause):
            ranges.expand([name])


def test_a_long_message_keeps_its_end():
    message = f"/src/kernel.cc:12 {'void f(), ' * 60}was false. Heads of 8 channels are too few"
    (column,) = tabulate(run_of(result("a", "refused", message=message))).columns
    assert causes_of(column, [])[0].says.endswith("Heads of 8 channels are too few")


def test_a_release_that_ran_without_known_failures_does_not_split_a_fault():
    old = run_of(result("a", "wrong", diagnosis="no cap"), release="1.0")
    new = run_of(result("a", "wrong", diagnosis="no cap", known=True, known_reason="Filed."), release="1.1")
    (trend,) = trends(tabulate(merge([old, new])))
    assert [(each.says, each.came) for each in trend.episodes] == [("Filed.", "1.0 or earlier")]


@pytest.mark.parametrize(("seen", "finite"), [(2.0, True), (np.nan, False)])
def test_a_heat_map_tells_an_inexact_value_from_one_that_is_not_finite(seen, finite):
    ones = np.ones((1, 1, 1))
    expected = Expected.computed("output", ("token", "head", "channel"), "float64", ones, 0 * ones, 1)
    (rows,) = compare({"y": expected}, {"y": seen * ones}).wrong
    assert Explanation(rows).heat_map()["finite"] is finite
