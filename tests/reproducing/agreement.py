"""Exports a sample of the catalogue, runs each script, and compares its verdict with the harness's.

The tests use it on a few cases. For more: python tests/reproducing/agreement.py PROVIDER... --cases 300
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from gqa_harness import providers
from gqa_harness.case_files import catalogue
from gqa_harness.exporting.export import SCRIPT, Export, folder_name
from gqa_harness.trials import known
from gqa_harness.trials.results import FAILING

# The script must do without these, and None in sys.modules makes an import fail.
ABSENT = ["gqa_harness", "gqa_references", "onnx", "ml_dtypes", "yaml", "pydantic", "google.protobuf"]
LAUNCH = (
    "import runpy, sys; sys.modules.update(dict.fromkeys({})); runpy.run_path(sys.argv[1], None, '__main__')"
)


def run_script(folder, absent=ABSENT):
    command = [sys.executable, "-c", LAUNCH.format(absent), str(folder / SCRIPT)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    )


def outcome(verdict):
    return "fails" if verdict in FAILING else verdict


def both_outcomes(provider, entry, folder):
    """What the harness says, what the script says, and the script's output."""
    result = Export(entry, reference="numpy", diagnose=False).write(provider, folder, run=True)
    done = run_script(folder, ABSENT[:2] if provider.family == "backend" else ABSENT)
    said = {0: "pass", 125: "unsupported"}.get(done.returncode, "fails")
    if "Traceback" in done.stderr:
        said = "breaks"
    return outcome(result.verdict), said, f"{result.message}\n{done.stdout}{done.stderr}"


def sample(entries, provider, count, seed):
    """One case for each known failure, then one for each feature, then any."""
    rng = random.Random(seed)
    entries = [entry for entry in entries if "long" not in entry.case.tags and entry.work < 3e7]
    entries = [entry for entry in entries if len(entry.plan.steps) <= 40]
    if provider.family == "ort-cuda":  # it has no float32 kernel, and GPU time is dear
        entries = [entry for entry in entries if entry.case.dtype != "float32"]
    rng.shuffle(entries)
    listed = [each.failure for each in known.shipped(provider.family) if not each.failure.intermittent]
    listed = [failure for failure in listed if "<" not in failure.releases and "==" not in failure.releases]
    wishes = [failure.covers for failure in rng.sample(listed, min(len(listed), count // 3))]
    features = sorted({name for entry in entries for name in entry.features})
    rng.shuffle(features)
    wishes += [lambda entry, name=name: name in entry.features for name in ["graph_capture", *features]]
    wishes += [lambda entry: True] * count
    chosen = []
    for wish in wishes:
        entry = next(filter(wish, entries), None)
        if entry and len(chosen) < count:
            entries.remove(entry)
            chosen.append(entry)
    return chosen


def check(name, entries):
    counts = Counter()
    with contextlib.closing(providers.create(name, providers.Settings())) as provider:
        provider.start()
        for entry in entries:
            with tempfile.TemporaryDirectory() as root:
                due, said, text = both_outcomes(provider, entry, Path(root) / folder_name(entry.case.id))
            counts[due if due == said else "DISAGREE"] += 1
            if due != said:
                print(f"{name} {entry.case.id}: the case {due}, the script {said}\n{text[-900:]}", flush=True)
    print(name, dict(counts), flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("providers", nargs="+")
    parser.add_argument("--cases", type=int, default=100, help="for each provider")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    entries, shares = catalogue.load_all(), max(1, args.jobs // len(args.providers))
    tasks = []
    for index, name in enumerate(args.providers):
        chosen = sample(entries, providers.create(name, providers.Settings()), args.cases, args.seed + index)
        tasks += [(name, chosen[share::shares]) for share in range(shares)]
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        counts = sum(pool.map(check, *zip(*tasks, strict=True)), Counter())
    print("in all", dict(counts))
    return int("DISAGREE" in counts)


if __name__ == "__main__":
    sys.exit(main())
