"""Times the default tier on ort-cpu beside a bare loop that only loads and runs the same models."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import OrtValue

from gqa_harness.jobs.job import Job
from gqa_harness.loading import catalogue
from gqa_harness.report import files
from gqa_harness.running.runner import Trial


def run_bare(jobs: list[Job]) -> None:
    options, sessions = onnxruntime.SessionOptions(), {}
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for job in jobs:
        if job.model not in sessions:
            sessions[job.model] = onnxruntime.InferenceSession(job.model, options)
        binding, arrays = sessions[job.model].io_binding(), {}
        for name, feed in job.feeds.items():
            element_type = onnx.helper.np_dtype_to_tensor_dtype(feed.dtype)
            arrays[name] = OrtValue.ortvalue_from_numpy_with_onnx_type(
                np.array(feed, order="C"), element_type
            )
            binding.bind_ortvalue_input(name, arrays[name])
        for name in job.outputs:
            if name in job.shared:
                binding.bind_ortvalue_output(name, arrays[job.shared[name]])
            else:
                binding.bind_output(name)
        sessions[job.model].run_with_iobinding(binding)


def bare_seconds(ids: set[str]) -> float:
    """Making the tensors and the models is not timed."""
    taken = 0.0
    for entry in (entry for entry in catalogue.load_all() if entry.case.id in ids and not entry.case.expect):
        jobs = [stage.job for stage in Trial(entry, 0, "numpy").true_stages()]
        start = time.perf_counter()
        run_bare(jobs)
        taken += time.perf_counter() - start
    return taken


def timed(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", dest="workers", type=int, default=2)
    parser.add_argument("-m", dest="marks", default="not long")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        suite = timed("-m", "pytest", f"-n{args.workers}", "-m", args.marks, f"--report-dir={folder}")
        passed = [result.case for result in files.read(Path(folder)).results if result.verdict == "pass"]
    with ProcessPoolExecutor(args.workers) as pool:
        shares = [set(passed[worker :: args.workers]) for worker in range(args.workers)]
        bare = max(pool.map(bare_seconds, shares)) + timed("-c", "import numpy, onnxruntime")
    print(f"suite {suite:.0f} s; bare loop over {len(passed):,} cases {bare:.0f} s; {suite / bare:.1f} times")


if __name__ == "__main__":
    main()
