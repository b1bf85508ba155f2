"""`export --short`: one script that shows the fault, and stops showing it once the fault is gone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from gqa_harness.case_files import catalogue
from gqa_harness.exporting.short import python_source
from gqa_harness.trials.runner import Trial

DECODE = "id: mine, heads: {query: 4, kv: 2, size: 64}, past: [70], steps: [{new: [1], repeat: 2}]"


def run_script(folder="bug"):
    environment = {**os.environ, "PYTHONPATH": ""}  # and so nothing of ours
    command = [sys.executable, "-B", f"{folder}/short.py"]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


KERNEL = """
from gqa_harness.kernel import kernel

@kernel("float32", device="numpy")
def mine(q, k, v, *, scale):
    return v + {}  # right for one key
"""


def test_the_script_of_a_users_kernel_tells_wrong_mended_and_missing_apart(cli, case_file):
    def status():
        return subprocess.run([sys.executable, "-B", "bug/short.py"], capture_output=True).returncode

    Path("own.py").write_text(KERNEL.format(1))
    path = case_file("id: a, dtype: float32, heads: {query: 1, kv: 1, size: 8}, steps: [{new: [1]}]")
    assert cli("export", path, "--short", "-o", "bug", "--provider", "kernel:own:mine")[0] == 0
    assert status() == 1
    Path("own.py").write_text(KERNEL.format("0.0"))
    assert status() == 0
    Path("own.py").unlink()
    assert status() == 125


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("outputs[0] *= 1 + int(feeds['seqlens_k'][0] >= 40)", "output[0, 0, "),
        ("outputs[2][0, 0, 0, 3] += 1", "present_value[0, 0, 0, 3]: seen"),
        ("outputs[1] = outputs[1][:, :, 1:]", "shape of present_key: seen"),
        (
            "raise ValueError('this size is not allowed')",
            "seen: this size is not allowed\nexpected: a result",
        ),
        ("os.abort()", "seen: exit status -6"),
    ],
)
def test_the_script_fails_until_the_fault_is_mended(cli, faulty, case_file, fault, says):
    words = "--provider", faulty(fault), "--shrink-seconds", 1.5
    status, _, errors = cli("export", case_file(DECODE), "--short", "-o", "bug", *words)
    assert status == 0, errors
    assert sorted(path.name for path in Path("bug").iterdir()) == ["short.md", "short.py"]
    script, report = Path("bug/short.py").read_text(), Path("bug/short.md").read_text()
    assert len(script.splitlines()) <= 60
    assert len(script) < 4000
    assert "gqa" not in script
    failing = run_script()
    assert (failing.returncode, says in failing.stdout) == (1, True), failing
    assert script in report
    assert failing.stdout in report
    faulty("pass")
    assert run_script().returncode == 0


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("past-without-present", ["onnxruntime 1.", "**Seen on:** 1.27.0 to", "the past is lost"]),
        ("length-beyond-total", ["accepts invalid input", "must be refused, since", "seen: it ran"]),
        ("attention-least-symbolic[rank_3]", ["refuses valid input", "Got invalid dimensions"]),
    ],
)
def test_the_report_of_a_finding(cli, case, says):
    assert cli("export", case, "--short", "-o", "bug", "--shrink-seconds", 1)[0] == 0
    report = Path("bug/short.md").read_text()
    assert [part for part in says if part not in report] == []


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("pass", "pass on backend:faulty, so there is no fault to show"),
        ("outputs[0] *= self.runs", "does not fail alone"),
        ("feeds['query'] += 1", "only the full script"),
        ("outputs[0] *= 1 + ('short.py' not in __import__('sys').argv[0])", "does not show the fault"),
    ],
)
def test_no_script_is_written_that_does_not_reproduce(cli, faulty, case_file, fault, says):
    words = "--provider", faulty(fault), "--shrink-seconds", 0.2
    status, _, errors = cli("export", case_file(DECODE), "--short", "-o", "bug", *words)
    assert (status, Path("bug").exists()) == (4, False)
    assert says in errors


def test_a_file_of_the_user_is_kept_and_their_text_stays_text(cli, faulty, case_file):
    path = case_file(DECODE + ', why: "```\\n# <script>\'); import os"')
    words = (
        "export",
        path,
        "--short",
        "-o",
        ".",
        "--provider",
        faulty("outputs[0] += 1"),
        "--shrink-seconds",
        0.2,
    )
    Path("short.py").write_text("mine")
    assert "is in the way" in cli(*words)[2]
    assert Path("short.py").read_text() == "mine"
    Path("short.py").unlink()
    assert cli(*words)[0] == 0
    assert r"\`\`\` \# \<script\>" in Path("short.md").read_text()
    assert "<script>" not in Path("short.py").read_text()
    assert cli(*words)[0] == 0
    Path("short.md").write_text(Path("short.md").read_text() + "My own words.")
    assert "short.md is in the way" in cli(*words)[2]


def test_the_source_gives_back_each_model_and_its_feeds():
    entries = catalogue.load_all(
        [catalogue.BUNDLED / "gqa/features.yaml", catalogue.BUNDLED / "attention/smoke.yaml"]
    )
    assert len(entries) > 30
    for entry in entries[::3]:
        job = Trial(entry).step(0, None, frozenset()).job
        names = {}
        exec("import base64, zlib, numpy as np\nfrom onnx import TensorProto, helper, numpy_helper", names)
        exec("\n".join(python_source.model_and_feeds(job.model, job.feeds, [], 120)), names)
        original = onnx.load_model_from_string(job.model)
        for part in ("node", "input", "output", "initializer"):
            assert getattr(names["model"].graph, part) == getattr(original.graph, part), entry.case.id
        assert names["model"].opset_import == original.opset_import
        for name, feed in job.feeds.items():
            np.testing.assert_array_equal(names["feeds"][name], feed, strict=True)
