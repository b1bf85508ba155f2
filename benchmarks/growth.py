"""Time and peak memory of pytest's main process, at ten times the cases, the steps and the providers."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

MAIN = """
import resource, sys, pytest
status = pytest.main(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
sys.exit(status)
"""


def measure(cases: int, steps: int, providers: int, past: int) -> tuple[float, int]:
    """Seconds and MiB. Each provider is ONNX Runtime's CPU provider, as a `backend:` of its own name."""
    written = {
        "id": "grown",
        "heads": {"query": 4, "kv": 2, "size": 64 if past > 100 else 8},
        "past": [past],
        "steps": [{"new": [1], "repeat": steps}],
        "matrix": {"attributes.scale": [round(0.1 + number / 1e6, 6) for number in range(cases)]},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grown.yaml").write_text(yaml.safe_dump({"cases": [written]}), "utf-8")
        for number in range(providers):
            Path(folder, f"peer{number}.py").write_text("from spoilt import prepare", "utf-8")
        words = [f"--provider=backend:peer{number}" for number in range(providers)]
        words += [
            "-q",
            "-p",
            "gqa_harness.plugin",
            "--provider-option=fault=none",
            "--report-dir=report",
            "grown.yaml",
        ]
        path = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", MAIN, *words],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
            check=True,
        )
    return time.perf_counter() - start, int(done.stdout.split()[-1])


def main() -> None:
    print("| cases | steps | providers | past | seconds | MiB |\n|---|---|---|---|---|---|")
    for usual, *grown in (
        [(1000, 1, 1, 9), (10000, 1, 1, 9), (1000, 1, 10, 9)],
        [(1, 200, 1, 4000), (1, 2000, 1, 4000), (1, 200, 2, 4000), (1, 200, 10, 4000)],
    ):
        seconds, memory = measure(*usual)
        print("|", *(f"{size:,} |" for size in usual), f"{seconds:.1f} | {memory} |", flush=True)
        for sizes in grown:
            taken, peak = measure(*sizes)
            figures = f"{taken:.1f} ({taken / seconds:.1f}x) | {peak} ({peak / memory:.1f}x) |"
            print("|", *(f"{size:,} |" for size in sizes), figures, flush=True)


if __name__ == "__main__":
    main()
