"""What a kernel is told beyond the mathematics."""

from dataclasses import dataclass

from gqa_references import Pool, Problem
from gqa_references.problem import Array

# How tensors can lie in memory. providers/kernels/views.py makes the strides.
LAYOUTS = ("contiguous", "rows_first", "packed", "sliced", "spaced", "transposed", "expanded")
CHANNEL_STRIDES = ("spaced", "transposed")


@dataclass(frozen=True, kw_only=True)
class KernelProblem(Problem):
    layout: str = "contiguous"
    query_scale: Array | None = None  # (N,) float32, if the query is float8 codes times this
    mask_from: str = "mask"  # or "tree_mask" or "key_indices", if it was made of that input
    key_indices: Array | None = None  # (n, k)
    codes: dict[str, Pool] | None = None  # "k" and "v" as they are stored, if the pools are dequantised
    replanned: bool = False  # the kernel first runs the same batch on other numbers
