"""Timing one call inside a worker, for `bench`."""

import statistics
import time
from collections.abc import Callable

Clock = Callable[[Callable[[], object], int], float]  # the seconds of so many calls in a row
SAMPLES, SAMPLE_SECONDS, MOST_CALLS = 7, 0.005, 200


def on_host(call: Callable[[], object], count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - began


def seconds_of(call: Callable[[], object], clock: Clock = on_host) -> float:
    """Short calls are timed in batches, so that a GPU has the next one queued."""
    clock(call, 1)  # it may compile, or choose a kernel
    count = min(MOST_CALLS, 1 + int(SAMPLE_SECONDS / max(clock(call, 1), 1e-9)))
    return statistics.median(clock(call, count) / count for _ in range(SAMPLES))
