"""The wheel, used far from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_installed_wheel_runs_its_own_catalogue(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, ROOT], check=True)
    assert list(site.glob("gqa_references/cuda/*.cu"))
    assert "pytest11" not in next(site.glob("*.dist-info/entry_points.txt")).read_text()

    work = tmp_path / "another project"
    work.mkdir()
    (work / "conftest.py").write_text("raise SystemExit('not ours')")
    (work / "compose.yaml").write_text("services: {}")
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, site / "bin/gqa-harness", "run", "-m", "smoke", "-n", "2", "-v"]
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    run = json.loads((work / "reports/latest/results.json").read_text("utf-8"))
    assert sum(result["verdict"] == "pass" for result in run["results"]) > 25
    where = "from gqa_harness.case_files.catalogue import BUNDLED; print(BUNDLED)"
    bundled = subprocess.check_output([sys.executable, "-c", where], cwd=work, env=environment, text=True)
    assert Path(bundled.strip()) == site / "gqa_harness/catalogue"
