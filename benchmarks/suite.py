"""Times the suite: one case beside a bare import, and the catalogue's cost per case by stage."""

import argparse
import functools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from gqa_harness import providers
from gqa_harness.judge import verdict
from gqa_harness.loading import catalogue
from gqa_harness.operators.base import Call
from gqa_harness.running import known, runner, stage
from gqa_harness.tensors.base import StepInputs
from gqa_references.problem import Lowering


def seconds(*command: str) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def one_case(provider: str) -> None:
    bare = seconds("-c", "import pytest, numpy, onnx, onnxruntime")
    print(f"bare import: {bare:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for selection in (["--case=plain[float16]"], ["cases/gqa/features.yaml", "-k", "plain and [float16"]):
            taken = seconds("-m", "pytest", *selection, f"--provider={provider}", f"--report-dir={folder}")
            print(f"pytest {' '.join(selection)}: {taken:.2f} s, {taken / bare:.1f} times that")


def by_stage(name: str, rounds: int) -> None:
    spent: Counter[str] = Counter()
    inside = []

    def watch(owner: Any, method: str, stage: str) -> None:
        original: Callable[..., Any] = getattr(owner, method)

        @functools.wraps(original)
        def timed(*args: Any, **keywords: Any) -> Any:
            inside.append(stage)
            start = time.perf_counter()
            try:
                return original(*args, **keywords)
            finally:
                inside.pop()
                spent[stage] += 0 if inside else time.perf_counter() - start

        setattr(owner, method, timed)

    provider = providers.create(name, providers.Settings())
    listings = known.applying(known.shipped(provider.family), name, provider.start().versions)
    watch(catalogue, "load_all", "reading the YAML")
    watch(StepInputs, "step", "tensors")
    watch(Call, "lower", "checking the contract")
    watch(stage, "shapes_of", "checking the contract")
    watch(stage, "build", "model")
    watch(provider, "run", "provider")
    watch(Lowering, "run", "reference")
    watch(verdict, "compare", "comparison")
    watch(runner, "diagnose_call", "diagnosis")
    entries = [entry for entry in catalogue.load_all() if "long" not in entry.case.tags]
    for seed in range(rounds):
        verdicts: Counter[str] = Counter()
        worst: dict[str, float] = {}
        for entry in entries:
            trial = runner.Trial(entry, seed, spare_core=False)  # so that one stage runs at a time
            result = trial.run(provider, listings)
            verdicts[f"FAILED {result.case}" if result.fails_run else result.verdict] += 1
            if result.verdict == "pass" and result.error_ratio:
                worst[entry.case.dtype] = max(worst.get(entry.case.dtype, 0), round(result.error_ratio, 2))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"seed {seed}: {dict(verdicts)}; worst ratio {worst}; peak {peak:.0f} MiB", flush=True)
    provider.close()
    print("\n| stage | ms per case | beside the provider |\n|---|---|---|")
    for label, total in spent.most_common():
        each = total / len(entries) / (1 if label == "reading the YAML" else rounds)
        print(f"| {label} | {1000 * each:.2f} | {each * len(entries) * rounds / spent['provider']:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="ort-cpu")
    parser.add_argument(
        "--rounds", type=int, default=1, help="of the catalogue; 10 shows that memory is flat"
    )
    args = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    one_case(args.provider)
    if args.rounds:
        by_stage(args.provider, args.rounds)


if __name__ == "__main__":
    main()
