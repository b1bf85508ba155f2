"""Times the suite on ONNX Runtime: one case beside a bare import, and the default tier beside a bare loop."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import OrtValue

from gqa_harness.case_files import catalogue
from gqa_harness.case_files.entry import Entry
from gqa_harness.jobs.job import Job
from gqa_harness.report import files
from gqa_harness.trials.runner import Trial
from gqa_harness.worker.messages import is_device_fault

PROVIDERS = {"ort-cpu": "CPUExecutionProvider", "ort-cuda": "CUDAExecutionProvider"}
FORKING = multiprocessing.get_context("fork")

Share = list[tuple[Entry, int | None]]  # cases, each with its number of steps if not all


def jobs_of(entry: Entry, steps: int | None) -> list[Job]:
    """No reference runs, so the steps after the first get caches of zeros."""
    trial, caches, jobs = Trial(entry), None, []
    for index in range(steps or len(entry.plan.steps)):
        step = trial.step(index, caches, frozenset())
        jobs.append(step.job)
        if step.invalid:
            break
        caches = {
            past: np.zeros(step.shapes.get(name, given.shape), given.dtype)
            for name, past in entry.operator.caches.items()
            if (given := step.call.inputs.get(past)) is not None
        }
    return jobs


def run_bare(jobs: list[Job], provider: str) -> None:
    options, sessions = onnxruntime.SessionOptions(), {}
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not jobs[0].optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for job in jobs:
        if job.model not in sessions:
            sessions[job.model] = onnxruntime.InferenceSession(
                job.model, options, [PROVIDERS[provider]], enable_fallback=0
            )
        binding, arrays = sessions[job.model].io_binding(), {}
        for name, feed in job.feeds.items():
            element_type = onnx.helper.np_dtype_to_tensor_dtype(feed.dtype)
            array = np.array(feed, order="C")
            if provider == "ort-cuda" and name in job.shared.values():  # in place, it must lie on the device
                bits = OrtValue.ortvalue_from_numpy(array.view(f"i{array.itemsize}"), "cuda")
                arrays[name] = bits, ("cuda", 0, element_type, array.shape, bits.data_ptr())
            else:
                arrays[name] = array, ("cpu", 0, element_type, array.shape, array.ctypes.data)
            binding.bind_input(name, *arrays[name][1])
        for name in job.outputs:
            binding.bind_output(name, *(arrays[job.shared[name]][1] if name in job.shared else ()))
        sessions[job.model].run_with_iobinding(binding)


@dataclass
class Tally:
    """What one worker has done, in memory that outlives a crash."""

    begun: Any = field(default_factory=lambda: FORKING.RawValue("i"))
    errors: Any = field(default_factory=lambda: FORKING.RawValue("i"))
    untimed: Any = field(default_factory=lambda: FORKING.RawValue("d"))  # seconds, on tensors and models


def work(share: Share, provider: str, tally: Tally) -> None:
    for entry, steps in share[tally.begun.value :]:
        tally.begun.value += 1
        start = time.perf_counter()
        jobs = jobs_of(entry, steps)
        tally.untimed.value += time.perf_counter() - start
        try:
            run_bare(jobs, provider)
        except Exception as error:
            if is_device_fault(str(error)):
                os._exit(1)
            tally.errors.value += 1


def bare_loop(provider: str, share: Share) -> tuple[float, int, int]:
    """Its seconds, errors and crashes. After a crash, a fork of this process goes on with the next case."""
    tally, crashes, start = Tally(), 0, time.perf_counter()
    while tally.begun.value < len(share):
        (process := FORKING.Process(target=work, args=(share, provider, tally))).start()
        process.join()
        crashes += process.exitcode != 0
    return time.perf_counter() - start - tally.untimed.value, tally.errors.value, crashes


def timed(*command: str, quiet: bool = False) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=False, capture_output=quiet)
    return time.perf_counter() - start


def start_up(words: list[str]) -> None:
    """Medians of five runs, taken in turn. The first round fills the index, and does not count."""
    suite = "-m", "gqa_harness", "run", "-qq", *words
    commands = [
        ("-c", "import pytest, numpy, onnxruntime"),
        (*suite, "--case=plain[float16]"),
        (*suite, "-m", "paged"),
    ]
    rounds = [[timed(*command, quiet=True) for command in commands] for _ in range(6)][1:]
    bare, named, declined = map(statistics.median, zip(*rounds, strict=True))
    print(f"one named case {named:.2f} s: {named / bare:.1f} times the bare import")
    print(f"-m paged {declined:.2f} s: {declined / named:.1f} times one named case", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", choices=PROVIDERS, default="ort-cpu")
    parser.add_argument("--report-dir", type=Path, default=Path("reports/latest/overhead"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-n", dest="workers", type=int, default=2)
    parser.add_argument("-m", dest="marks", default="not long")
    parser.add_argument("--start-up", action="store_true", help="time only that")
    args = parser.parse_args()
    words = [f"--provider={args.provider}", f"--report-dir={args.report_dir}", f"--seed={args.seed}"]
    if args.provider == "ort-cpu":  # which declines all of `-m paged`
        start_up(words)
    if args.start_up:
        return
    suite = timed("-m", "pytest", "-qq", f"-n{args.workers}", "-m", args.marks, *words)
    print(f"suite {suite:.0f} s", flush=True)

    # Each case that was judged, up to the step at which it failed
    steps = {r.case: r.step for r in files.read(args.report_dir).results if r.verdict != "unsupported"}
    cases = [(entry, steps[entry.case.id]) for entry in catalogue.load_all(patterns=list(steps))]
    loading = "onnxruntime.preload_dlls()" if args.provider == "ort-cuda" else ""
    if loading:
        onnxruntime.preload_dlls()
    shares = [cases[worker :: args.workers] for worker in range(args.workers)]
    with ProcessPoolExecutor(args.workers, FORKING) as pool:
        seconds, errors, crashes = zip(*pool.map(partial(bare_loop, args.provider), shares), strict=True)
    bare = max(seconds) + timed("-c", f"import numpy, onnxruntime; {loading}")
    print(f"bare loop {bare:.0f} s: {len(cases):,} cases, {sum(errors)} errors, {sum(crashes)} crashes")
    print(f"{suite / bare:.1f} times")


if __name__ == "__main__":
    main()
