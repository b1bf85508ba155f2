"""The operator of docs/architecture.md, added from outside the package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
BACKEND = """
    import os
    import numpy as np

    class prepare:
        def __init__(self, model):
            (node,) = model.graph.node
            assert (node.domain, node.op_type) == ("org.example", "Toy")
            self.cap = 1e9 if "FORGET_THE_CAP" in os.environ else node.attribute[0].f

        def run(self, arrays):
            q, k, v = (x.astype(float).repeat(4 // x.shape[1], 1).swapaxes(0, 1) for x in arrays)
            weights = np.tril(np.exp(self.cap * np.tanh(q @ k.mT / 8 / self.cap)))
            return [(weights @ v / weights.sum(-1, keepdims=True)).swapaxes(0, 1).astype(np.float16)]
"""
OPTIONS = ["toy.yaml", "--operator", "toy", "--provider", "backend:toy_backend"]


@pytest.fixture(autouse=True)
def files(write):
    for body in re.findall(r"```(?:python|yaml)\n(# toy.*?)```", PAGE, re.DOTALL):
        write(body, body.split()[1])
    write(BACKEND, "toy_backend.py")


def test_it_runs_on_a_backend_and_on_a_kernel(harness):
    pytest.importorskip("torch")
    done = harness("run", *OPTIONS, "--provider", "torch-flex", "--provider", "ort-cpu", "-m", "toy")
    verdicts = {result["provider"]: result["verdict"] for result in done.run["results"]}
    assert verdicts == {"backend:toy_backend": "pass", "torch-flex": "pass", "ort-cpu": "unsupported"}


def test_its_failure_is_diagnosed_and_reported(harness, tmp_path):
    done = harness("run", *OPTIONS, FORGET_THE_CAP="1")
    assert done.status == 1
    assert done.results["toy"]["diagnosis"] == "matches the reference with softcap ignored"
    assert "--operator toy" in done.results["toy"]["command"]
    assert harness("report", "reports/latest", "-o", "again").status == 0  # which needs no operator
    assert "toy" in (tmp_path / "again/summary.md").read_text("utf-8")


def test_it_is_exported(harness, tmp_path, environment):
    assert harness("export", *OPTIONS, "-o", "out").status == 0
    (tmp_path / "toy.py").unlink()
    for variables, status in ({}, 0), ({"FORGET_THE_CAP": "1"}, 1):
        script = [sys.executable, "out/reproduce.py"]
        assert subprocess.run(script, cwd=tmp_path, env=environment | variables).returncode == status


def test_without_the_option_it_is_unknown(harness):
    assert "'Toy' is unknown" in harness("run", "toy.yaml").text
