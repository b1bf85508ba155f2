import gc
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from gqa_harness.case_files import catalogue

HERE = Path(__file__).parent
ROOTS = [HERE, HERE.parents[1] / "harness", HERE.parents[1] / "references"]


@pytest.fixture(scope="session")
def bundled():
    entries = catalogue.load_all()
    gc.freeze()  # or each later collection would sweep them all again
    return entries


@pytest.fixture
def write(tmp_path):
    def write(text, name="cases.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return path

    return write


@pytest.fixture
def environment():
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, ROOTS))}


@pytest.fixture
def harness(tmp_path, environment):
    """Runs the command as a user would, in an empty folder."""

    def harness(*words, **variables):
        done = subprocess.run(
            [sys.executable, "-m", "gqa_harness", *map(str, words)],
            cwd=tmp_path,
            env=environment | variables,
            capture_output=True,
            text=True,
        )
        path = tmp_path / "reports/latest/results.json"
        run = json.loads(path.read_text("utf-8")) if path.is_file() else None
        results = {result["case"]: result for result in run["results"]} if run else {}
        return SimpleNamespace(
            status=done.returncode, text=done.stdout + done.stderr, run=run, results=results
        )

    return harness
