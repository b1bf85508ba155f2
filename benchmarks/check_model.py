"""The time and memory of `check` on a genai export, beside a plain run of the same steps. It needs Linux.

python benchmarks/check_model.py FOLDER [TOKENS ...]
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
PLAIN = """
import json, sys
import numpy as np, onnxruntime
folder, length = sys.argv[1], int(sys.argv[2])
decoder = json.load(open(f"{folder}/genai_config.json"))["model"]["decoder"]
session = onnxruntime.InferenceSession(f"{folder}/{decoder['filename']}")
empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
pasts = {each.name: empty for each in session.get_inputs() if each.name.startswith("past")}
presents = [name.replace("past_key_values", "present") for name in pasts]
tokens = np.random.default_rng(0).integers(0, 500, (1, length))
for total in range(length, length + 4):
    feeds = {"input_ids": tokens, "attention_mask": np.ones((1, total), np.int64), **pasts}
    logits, *caches = session.run(["logits", *presents], feeds)
    tokens, pasts = logits[:, -1:].argmax(axis=-1), dict(zip(pasts, caches))
"""


def resident(pid: int) -> int:
    """The bytes of a process and all below it."""
    with contextlib.suppress(OSError):  # it has just ended
        folder = Path(f"/proc/{pid}")
        children = " ".join(file.read_text() for file in folder.glob("task/*/children")).split()
        return 4096 * int((folder / "statm").read_text().split()[1]) + sum(resident(int(n)) for n in children)
    return 0


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak in MiB."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"status {process.returncode} from: {' '.join(command)}")
    return time.perf_counter() - start, peak / 2**20


def main(folder: str, *lengths: str) -> None:
    for length in lengths or ("37", "512"):
        with tempfile.TemporaryDirectory() as report:
            check = "-m", "gqa_harness", "check", folder, "--length", length, "--report-dir", report
            rounds = [(*measure("-c", PLAIN, folder, length), *measure(*check)) for _ in range(ROUNDS)]
        plain, plain_peak, ours, peak = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{length} tokens and 3 decodes: {ours:.2f} s against {plain:.2f} s ({ours / plain:.1f}x), "
            f"{peak:.0f} MiB against {plain_peak:.0f} MiB ({peak / plain_peak:.2f}x)"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
