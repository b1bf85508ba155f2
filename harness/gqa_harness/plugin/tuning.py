"""A parallel run: how many processes it has, and settings that keep them out of each other's way."""

import contextlib
import os
import sys

import pytest

from ..case_files import catalogue
from .collection import Collection
from .context import paths_of, runs_cases, usage_errors

CASES_PER_WORKER = 200  # fewer do not repay its start
MOST_WORKERS, MOST_ON_A_GPU = 8, 4  # each takes about 1 GiB, and as much on the GPU

WORKER_ENVIRONMENT = {
    # Each xdist worker has a core to itself, and more threads would only fight over it.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # glibc would give each large array back to the system, and fault its pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


def use_the_cores(collection: Collection) -> None:
    """For a large part of the catalogue, unless the user has said how to run it."""
    context = collection.context
    options, paths = context.options, paths_of(context.config)
    said = getattr(options, "numprocesses", 0) is not None or options.tx or options.dist != "no"
    particular = options.case or options.keyword or options.usepdb or options.capture == "no"
    if said or particular or options.in_process or not runs_cases(context.config):
        return
    if not all(catalogue.is_bundled(path) and path.is_dir() for path in paths):
        return
    on_cpus = all(started.info.device.startswith("CPU") for started in context.start_all())
    with usage_errors():
        cases = sum(len(collection.cases(file)) for path in paths for file in catalogue.files_in(path))
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if (count := min(cores, cases // CASES_PER_WORKER, MOST_WORKERS if on_cpus else MOST_ON_A_GPU)) > 1:
        options.numprocesses, options.tx, options.dist = count, ["popen"] * count, "load"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    for variable, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    # Each case sends a dozen messages. As batch jobs, the processes that these wake wait for their turn,
    # and do not push a case off its core. Workers inherit the policy, and their priority stays as it is.
    if sys.platform == "linux" and runs_cases(config) and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with contextlib.suppress(OSError):  # some sandboxes have only one policy
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            config.add_cleanup(lambda: os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0)))
