"""The compiled pack on one GPU, and how a problem's work is divided for it."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..problem import Array, Problem
from . import build
from .structs import BackwardArguments, DescribeArguments, PackArguments, PackLimits

# The keys are split until each multiprocessor has as many warps as its registers hold, by the rows of a tile.
WARPS_PER_PROCESSOR = {8: 12, 16: 8}
SHORTEST_SPLIT = 128
RESERVED = 1024  # bytes of shared memory that each further block on a multiprocessor costs


class Pack:
    """The compiled kernels, and the limits of the current device."""

    def __init__(self, shared_memory: int | None = None, flags: Sequence[str] = ()) -> None:
        self.device = torch.device("cuda", torch.cuda.current_device())
        properties: Any = torch.cuda.get_device_properties(self.device)
        self.processors: int = properties.multi_processor_count
        self.shared_memory: int = shared_memory or properties.shared_memory_per_block_optin
        target = f"{properties.major}{properties.minor}"
        flags = flags or [f"-gencode=arch=compute_{target},code=sm_{target}"]
        self.library = ctypes.CDLL(str(build.library(flags)))
        self.limits = limits = PackLimits()
        self.library.describe(ctypes.byref(limits))
        sizes = [ctypes.sizeof(x) for x in (PackArguments, BackwardArguments, DescribeArguments)]
        theirs = [limits.argument_bytes, limits.backward_bytes, limits.describe_bytes]
        assert sizes == theirs, "structs.py is out of date"

    def enqueue(self, name: str, args: ctypes.Structure, *more: int) -> None:
        """Call one of the `launch` functions of pack.cu, on the current stream."""
        function, stream = getattr(self.library, name), torch.cuda.current_stream(self.device).cuda_stream
        function.restype = ctypes.c_char_p
        if error := function(ctypes.byref(args), self.device.index, ctypes.c_void_p(stream), *more):
            raise RuntimeError(f"the cuda reference could not launch: {error.decode()}")

    def holds(self, problem: Problem) -> bool:
        """Whether the kernels have room for heads of this size."""
        widest = max(problem.query.shape[2], problem.value_size)
        return bool(widest <= self.limits.max_size) and self.warp_bytes(problem, 8) <= self.shared_memory

    def warp_bytes(self, problem: Problem, tile_rows: int) -> int:
        """A warp's shared memory: a fixed part, and its queries, whose place its output takes at the end."""
        channels = max(problem.query.shape[2], min(problem.value_size, self.limits.chunk))
        return int(self.limits.shared_bytes[tile_rows // 16] + tile_rows * math.ceil(channels / 64) * 64 * 8)


@dataclass(frozen=True)
class WorkDivision:
    """How the attention kernel's work is divided. work.cuh explains the terms."""

    tile_rows: int
    tile_starts: Array
    splits: int
    warps: int  # in a block
    warp_bytes: int  # of shared memory

    @classmethod
    def of(cls, problem: Problem, pack: Pack) -> "WorkDivision":
        assert pack.holds(problem)
        limits = pack.limits
        rows = problem.query_lengths * (problem.query.shape[1] // problem.kv_heads)
        many_rows = bool(rows.max(initial=0) > 8)
        tile_rows = limits.max_rows if many_rows and pack.warp_bytes(problem, 16) <= pack.shared_memory else 8
        tile_starts = np.concatenate([[0], np.cumsum(-(-rows // tile_rows))])

        items = int(tile_starts[-1]) * problem.kv_heads * math.ceil(problem.value_size / limits.chunk)
        keys = min(int(problem.key_lengths.max(initial=0)), sum(problem.reach) + 1)
        room = WARPS_PER_PROCESSOR[tile_rows] * pack.processors
        splits = max(1, min(room // max(items, 1), keys // SHORTEST_SPLIT))

        warp_bytes = pack.warp_bytes(problem, tile_rows)
        fitting = min(limits.max_warps, pack.shared_memory // warp_bytes)
        # Single warps pack best when shared memory, and not registers, limits how many run at once.
        warps = fitting if 2 * fitting * warp_bytes + RESERVED <= pack.shared_memory else 1
        return cls(tile_rows, tile_starts, splits, warps, warp_bytes)
