"""Settings of the processes of a parallel run, which keep them out of each other's way."""

import contextlib
import os
import sys

import pytest

from .context import runs_cases

WORKER_ENVIRONMENT = {
    # Each xdist worker has a core to itself, and more threads would only fight over it.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # glibc would give each large array back to the system, and fault its pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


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
