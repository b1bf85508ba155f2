"""Times the default tier on ONNX Runtime beside a bare loop that only loads and runs the same models."""

import argparse
import functools
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import OrtValue

from gqa_harness.jobs.job import Job
from gqa_harness.loading import catalogue
from gqa_harness.loading.entry import Entry
from gqa_harness.report import files
from gqa_harness.running.runner import Trial

PROVIDERS = {"ort-cpu": "CPUExecutionProvider", "ort-cuda": "CUDAExecutionProvider"}


def jobs_of(entry: Entry) -> list[Job]:
    """No reference runs, so the steps after the first get caches of zeros."""
    trial, caches, jobs = Trial(entry), None, []
    for index in range(len(entry.plan.steps)):
        stage = trial.stage(index, caches, frozenset())
        jobs.append(stage.job)
        caches = {
            past: np.zeros(stage.shapes.get(name, given.shape), given.dtype)
            for name, past in entry.operator.caches.items()
            if (given := stage.call.inputs.get(past)) is not None
        }
    return jobs


def run_bare(jobs: list[Job], provider: str) -> None:
    options, sessions = onnxruntime.SessionOptions(), {}
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for job in jobs:
        if job.model not in sessions:
            sessions[job.model] = onnxruntime.InferenceSession(job.model, options, [PROVIDERS[provider]])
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


def bare_seconds(provider: str, ids: set[str]) -> float:
    """Making the tensors and the models is not timed."""
    if provider == "ort-cuda":
        onnxruntime.preload_dlls()
    taken = 0.0
    for entry in (entry for entry in catalogue.load_all() if entry.case.id in ids and not entry.case.expect):
        jobs = jobs_of(entry)
        start = time.perf_counter()
        run_bare(jobs, provider)
        taken += time.perf_counter() - start
    return taken


def timed(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=False)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", choices=PROVIDERS, default="ort-cpu")
    parser.add_argument("--report-dir", type=Path, default=Path("reports/latest/overhead"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-n", dest="workers", type=int, default=2)
    parser.add_argument("-m", dest="marks", default="not long")
    args = parser.parse_args()
    words = [f"--provider={args.provider}", f"--report-dir={args.report_dir}", f"--seed={args.seed}"]
    suite = timed("-m", "pytest", "-qq", f"-n{args.workers}", "-m", args.marks, *words)
    passed = [result.case for result in files.read(args.report_dir).results if result.verdict == "pass"]
    with ProcessPoolExecutor(args.workers) as pool:
        shares = [set(passed[worker :: args.workers]) for worker in range(args.workers)]
        bare = max(pool.map(functools.partial(bare_seconds, args.provider), shares))
    bare += timed("-c", "import numpy, onnxruntime")
    print(f"suite {suite:.0f} s; bare loop over {len(passed):,} cases {bare:.0f} s; {suite / bare:.1f} times")


if __name__ == "__main__":
    main()
