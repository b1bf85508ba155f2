"""The GitHub Actions workflow of docs/ci.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gqa_harness.report import files
from gqa_harness.trials.results import CaseResult, Run

MANUAL = (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8")
(WORKFLOW,) = re.findall(r"```yaml\n(# \.github.*?)```", MANUAL, re.DOTALL)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_it():
    done = subprocess.run(["actionlint", "-"], input=WORKFLOW, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_it_starts_a_baseline_and_then_fails_on_a_regression(tmp_path, environment):
    steps = yaml.safe_load(WORKFLOW)["jobs"]["conformance"]["steps"]
    (script,) = (step["run"] for step in steps if "GITHUB_STEP_SUMMARY" in step.get("run", ""))
    script = script.replace("gqa-harness", '"$PYTHON" -m gqa_harness')
    summary = tmp_path / "summary"
    variables = environment | {"PYTHON": sys.executable, "GITHUB_STEP_SUMMARY": os.fspath(summary)}
    for event, verdict, status in (
        ("pull_request", "pass", 1),
        ("push", "pass", 0),
        ("pull_request", "wrong", 1),
    ):
        variables["GITHUB_EVENT_NAME"] = event
        if event == "push":  # the first had no baseline, and kept none
            shutil.rmtree(tmp_path / "baseline")
        run = Run(providers=[], results=[CaseResult(case="a", provider="p", verdict=verdict)])
        files.write(run, tmp_path / "results")
        assert subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables).returncode == status
    assert re.findall("## gqa-harness: (.*)", summary.read_text()) == [
        *["No new failures"] * 2,
        "1 regression",
    ]
