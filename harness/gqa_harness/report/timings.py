"""The times from `bench`: as text, and beside those of a baseline."""

import statistics

from ..trials.results import Timing
from .table import Table

HEAD = ["Case", "Provider", "Backend", "Time", "Spread", "GFLOP/s", "GB/s"]
LEAST_SLOWDOWN = 1.25  # runs differ by more than the rounds within one of them show


def duration(timing: Timing) -> str:
    seconds = statistics.median(timing.seconds)
    return f"{1e3 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def is_slower(before: Timing, after: Timing) -> bool:
    """The best round now is well behind the worst one then, by more than the machine itself has slowed."""
    machine = max(after.yardstick) / min(before.yardstick) if before.yardstick and after.yardstick else 1
    return min(after.seconds) > LEAST_SLOWDOWN * max(machine, 1) * max(before.seconds)


def rows_of(table: Table) -> list[list[str]]:
    """Under HEAD."""
    rows = []
    for row, column in ((row, column) for row in table.rows for column in table.columns):
        if (result := column.results.get(row)) and (timing := result.timing):
            seconds = statistics.median(timing.seconds)
            spread = f"{(max(timing.seconds) - min(timing.seconds)) / seconds:.0%}"
            rates = (f"{amount / seconds / 1e9:,.1f}" for amount in (timing.flops, timing.bytes))
            rows.append([row, column.name, result.kernel or "", duration(timing), spread, *rates])
    return rows
