"""What a kernel is told beyond the mathematics."""

from dataclasses import dataclass

from gqa_references import Problem
from gqa_references.problem import Array

# How tensors can lie in memory. providers/kernels/views.py makes the strides.
LAYOUTS = ("contiguous", "rows_first", "packed", "sliced", "spaced", "transposed")
CHANNEL_STRIDES = ("spaced", "transposed")


@dataclass(frozen=True, kw_only=True)
class KernelProblem(Problem):
    layout: str = "contiguous"
    query_scale: Array | None = None  # (N,) float32, if the query is float8 codes times this
    tree: bool = False  # the mask hides only new tokens, and alike in every head
