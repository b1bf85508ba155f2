"""What was written with the first release (commit 7cbf01e) keeps working.

first_release/ holds a user's files and programs, and what that release made of them: results.json and
references.json. Do not edit them. A later release that adds to the promise gets a folder of its own.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gqa_harness
import gqa_references
from gqa_harness.cli import main

KEPT = Path(__file__).with_name("first_release")
PROVIDERS = ["ort-cpu", "backend:my_backend", "kernel:my_kernels:everything", "kernel:my_kernels:no_softcap"]
RUN = ["cases.yaml", "--known-failures=known.yaml", *(f"--provider={name}" for name in PROVIDERS)]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(KEPT, tmp_path / "copy"))
    roots = (str(Path(package.__file__).parents[1]) for package in (gqa_harness, gqa_references))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(roots))


def python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def within(old, new):
    """Whether all that the old record holds is in the new one."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_cases_known_failures_and_providers_give_the_same_results():
    Path("conftest.py").write_text('pytest_plugins = ["gqa_harness.plugin"]')
    python("-m", "pytest", *RUN, "--report-dir=now")
    old, new = (
        {
            (each["case"], each["provider"]): (each["verdict"], each.get("known"))
            for each in read(path)["results"]
        }
        for path in ("results.json", "now/results.json")
    )
    assert new == old


def test_results_open_whole():
    assert main(["report", "results.json", "-o", "again"]) == 0
    old, new = read("results.json"), read("again/results.json")
    for run in old, new:
        run["results"].sort(key=lambda each: (each["case"], each["provider"]))
        for provider in run["providers"]:
            provider.pop("origins", None)  # a merge fills these in
            provider.pop("typed", None)
    assert within(old, new)
    assert "backend:my_backend" in Path("again/index.html").read_text("utf-8")


def test_the_references_give_the_same_numbers():
    now, then = json.loads(python("uses_references.py")), read("references.json")
    for bound in 21, 18, 1:  # of two outputs and the scores. They are estimates, which a release may correct
        assert 0 < abs(now.pop(bound)) < 0.01
        del then[bound]
    assert now == pytest.approx(then, rel=1e-9)


def test_the_commands_take_the_same_flags():
    for line in Path("commands.txt").read_text().splitlines()[1:]:
        status, *words = line.split()
        if words[0] == "run":  # pytest cannot run inside itself
            python("-m", "gqa_harness", *words)
        else:
            assert main(words) == int(status), line
    python("exported/reproduce.py")
