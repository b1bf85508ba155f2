"""Runs a few real cases on a provider that may not be installed."""

import json
import os
import subprocess
import sys

import pytest

HEAD = """
op: GroupQueryAttention
dtype: float32
heads: {query: 2, kv: 1, size: 16}
past: [5]
steps: [{new: [1]}]
cases:
"""


def attempt(folder, provider, cases, options=()):
    (folder / "slice.yaml").write_text(HEAD + cases)
    command = [sys.executable, "-m", "gqa_harness", "run", str(folder / "slice.yaml"), "--provider", provider]
    command += ["--no-known-failures", "--report-dir", str(folder)]
    command += [f"--provider-option={option}" for option in options]
    return subprocess.run(command, capture_output=True, text=True)


def run(folder, provider, cases, options=()):
    """The provider's entry in the report, and each case's result."""
    done = attempt(folder, provider, cases, options)
    if "cannot start" in done.stderr and not os.environ.get("CI"):
        pytest.skip(done.stderr.strip())
    assert done.returncode in (0, 1, 5), done.stdout + done.stderr
    report = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    return report["providers"][0], {result["case"]: result for result in report["results"]}


def verdicts(results):
    return {case: result["verdict"] for case, result in results.items()}
