"""Faults on one code path: each is a seeded fault that acts only at some sizes, or in some rows."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem, Solution

from . import FAULTS
from .fault import Fault


@dataclass(frozen=True)
class Corner:
    says: str
    phase: str
    # The least of each
    row: int = 0  # among the new tokens of a sequence
    sequence: int = 0
    past: int = 0
    window: int = 0
    # If not 0, only these
    size: int = 0
    group: int = 0
    most_rows: int = 0

    def tokens(self, rows: Array, past: Array, size: int, group: int, window: int) -> Array:
        """Whether each query token is in the corner, given the new tokens and the past of each sequence."""
        sequence = np.repeat(np.arange(len(rows)), rows)
        row = np.arange(len(sequence)) - (np.cumsum(rows) - rows)[sequence]
        phase = np.where(past == 0, "prompt", np.where(rows == 1, "decode", "chunk"))
        sequences = (phase == self.phase) & (past >= self.past) & (rows <= (self.most_rows or rows))
        step = self.size in (0, size) and self.group in (0, group) and window >= self.window
        return np.asarray(step & sequences[sequence] & (sequence >= self.sequence) & (row >= self.row))

    @functools.cached_property
    def faults(self) -> list[Fault]:
        return [
            replace(fault, how=Confined(fault.how, self))
            for fault in FAULTS
            if isinstance(fault.how, NumpyEngine) and (fault.ignores or fault.says in ALSO_CONFINED)
            if (fault.ignores, self.phase) != ("bidirectional", "decode")  # one token has no future
        ]


CORNERS = [
    Corner("from row 128 of a prompt on", "prompt", row=128),
    Corner("from row 64 of a prompt with heads of 192", "prompt", row=64, size=192),
    Corner("from the ninth prompt of a batch on", "prompt", sequence=8),
    Corner("from row 256 of a chunk on", "chunk", row=256),
    Corner("from row 64 of a chunk on more than 8,192 keys", "chunk", row=64, past=8193),
    Corner("in chunks with a window of more than 128 keys", "chunk", window=129, past=129),
    *(Corner(f"in drafts with groups of {n}", "chunk", most_rows=16, group=n) for n in (5, 6, 12, 32)),
    Corner("from the 33rd decode of a batch on", "decode", sequence=32),
    Corner("in decodes on more than 8,192 keys", "decode", past=8193),
    *(
        Corner(f"in decodes on more than 1,024 keys with heads of {n}", "decode", past=1025, size=n)
        for n in (80, 96, 160, 512)
    ),
]
# Beside every fault that switches a feature off
ALSO_CONFINED = (
    "a window one key too wide",
    "one future key visible",
    "a scale 5% too large",
    "V read from the next head",
    "codes read without their scale",
)


@dataclass
class Confined(NumpyEngine):
    """The output is the faulty engine's in the corner, and right elsewhere. The cache is right."""

    faulty: NumpyEngine
    corner: Corner

    def run(self, problem: Problem) -> Solution:
        wrong = self.faulty.run(problem).output
        right = super().run(problem)  # second, so that its new rows stay in the pools
        _, heads, size = problem.query.shape
        past = problem.key_lengths - problem.query_lengths
        sizes = size, heads // problem.kv_heads, problem.window or 0
        inside = self.corner.tokens(problem.query_lengths, past, *sizes)
        mixed = np.where(inside[:, None, None], wrong.expected, right.output.expected)
        return replace(right, output=replace(right.output, expected=mixed))
