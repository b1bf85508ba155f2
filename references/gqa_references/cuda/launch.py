"""Puts a step on the GPU, divides its work, and runs the pack on it."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import precision, transfer
from ..step import Array, Bounded, Norm, Outcome, Pool, Step
from . import build, structs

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
        self.library.launch.restype = ctypes.c_char_p
        self.library.launch.argtypes = (ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
        self.layout = structs.Layout()
        self.library.describe(ctypes.byref(self.layout))
        assert self.layout.step_bytes == ctypes.sizeof(structs.Step), "structs.py and step.cuh differ"


@dataclass(frozen=True)
class Plan:
    """How the attention kernel's work is divided. work.cuh explains the terms."""

    tile_rows: int
    tile_starts: Array
    splits: int
    warps: int  # in a block
    warp_bytes: int  # of shared memory
    surveyed: bool  # survey.cuh says why; tiles of 16 rows count on it

    @classmethod
    def of(cls, step: Step, pack: Pack) -> "Plan":
        _, heads, size = step.query.shape
        kv_heads, layout = step.key_pool.cells.shape[2], pack.layout
        rows = np.diff(step.starts) * (heads // kv_heads)
        needs = {
            count: fixed + count * math.ceil(size / 64) * 64 * 8
            for count, fixed in zip((8, 16), layout.shared_bytes, strict=True)
        }
        if size % 8 or size > layout.max_size or needs[8] > pack.shared_memory:
            raise ValueError(f"the cuda reference cannot take heads of size {size}; use the torch reference")
        many_rows = bool(rows.max(initial=0) > 8)
        tile_rows = layout.max_rows if many_rows and needs[16] <= pack.shared_memory else 8
        tile_starts = np.concatenate([[0], np.cumsum(-(-rows // tile_rows))])
        items = int(tile_starts[-1]) * kv_heads * math.ceil(step.value_size / layout.chunk)
        keys = min(int(step.lengths.max(initial=0)), step.window or 2**31)
        room = WARPS_PER_PROCESSOR[tile_rows] * pack.processors
        splits = max(1, min(room // max(items, 1), keys // SHORTEST_SPLIT))
        fitting = min(layout.max_warps, pack.shared_memory // needs[tile_rows])
        # Single warps pack best when shared memory, and not registers, limits how many run at once.
        warps = fitting if 2 * fitting * needs[tile_rows] + RESERVED <= pack.shared_memory else 1
        return cls(tile_rows, tile_starts, splits, warps, needs[tile_rows], surveyed=many_rows)


class Launch:
    """A step whose inputs, outputs and scratch are on the GPU."""

    def __init__(self, pack: Pack, step: Step, bounded: bool = True) -> None:
        """With `bounded` off, which is for benchmarks, the output's bound and the scores are not valid."""
        self.pack, self.step, self.plan = pack, step, Plan.of(step, pack)
        self.scratch_bytes = 0
        self._memory: dict[int, torch.Tensor] = {}  # all that `args` points to, by address
        self._zeroed: list[torch.Tensor] = []
        self.args = structs.Step(bounded=bounded)
        self._set_numbers()
        self._upload_inputs()
        self._allocate()

    def run(self) -> None:
        """Enqueue the kernels on the current stream."""
        for tensor in self._zeroed:
            tensor.zero_()
        device = self.pack.device
        stream = torch.cuda.current_stream(device).cuda_stream
        if error := self.pack.library.launch(ctypes.byref(self.args), device.index, stream):
            raise RuntimeError(f"the cuda reference could not launch: {error.decode()}")

    def collect(self) -> Outcome:
        """Fetch the results, and of the pools only the new rows."""
        step, args = self.step, self.args
        for pool, there in (step.key_pool, args.key_pool), (step.value_pool, args.value_pool):
            if pool and len(step.slots) and pool.cells.size:
                transfer.fetch_rows(self._memory[there.cells.data], pool.cells, step.slots)
        return Outcome(
            self._fetch(args.output, self._output_shape),
            self._fetch(args.new_key, step.key.shape),
            None if step.value is None else self._fetch(args.new_value, step.key.shape),
            self._fetch(args.score, self._score_shape) if step.scores else None,
        )

    def _set_numbers(self) -> None:
        step, args, plan = self.step, self.args, self.plan
        args.tokens, args.heads, args.size = step.query.shape
        args.new_keys, args.value_size = len(step.key), step.value_size
        args.block_rows, args.kv_heads = step.key_pool.cells.shape[1:3]
        args.block_rows_inverse = -(-(2**63) // max(args.block_rows, 1))
        args.sequences, args.columns = step.block_table.shape
        args.longest = step.lengths.max(initial=0)
        args.causal, args.window, args.scores = step.causal, min(step.window, 2**31 - 1), step.scores
        args.scale, args.softcap = step.scale, step.softcap
        allowed = precision.Precision.of(step)
        args.relative, args.tiny, args.spread = allowed.relative, allowed.tiny, allowed.spread
        args.drift, args.reciprocal, args.flips = precision.DRIFT, precision.RECIPROCAL, precision.FLIPS
        args.tiles, args.tile_rows, args.splits = plan.tile_starts[-1], plan.tile_rows, plan.splits
        args.warps, args.warp_bytes = plan.warps, plan.warp_bytes
        self._output_shape = (args.tokens, args.heads, args.value_size)
        self._score_shape = (args.tokens, args.heads, args.longest)

    def _upload_inputs(self) -> None:
        step, args = self.step, self.args
        args.query, args.key, args.value, args.bias = map(
            self._tensor, (step.query, step.key, step.value, step.bias)
        )
        args.key_pool = self._pool(step.key_pool)
        args.value_pool = self._pool(step.value_pool) if step.value_pool else args.key_pool
        args.query_norm, args.key_norm = self._norm(step.query_norm), self._norm(step.key_norm)
        args.sink = self._vector(step.sink, np.float64)
        args.starts, args.lengths, args.block_table, args.slots, args.tile_starts = (
            self._vector(x, np.int64)
            for x in (step.starts, step.lengths, step.block_table, step.slots, self.plan.tile_starts)
        )
        if rotary := step.rotary:
            args.cos, args.sin = (self._tensor(x[rotary.positions]) for x in (rotary.cos, rotary.sin))
            args.rotary_pairs, args.rotary_offset = rotary.cos.shape[1], rotary.offset
            args.interleaved = rotary.interleaved

    def _allocate(self) -> None:
        step, args = self.step, self.args
        args.output, args.new_key = self._bounded(self._output_shape), self._bounded(step.key.shape)
        if step.value is not None:
            args.new_value = self._bounded(step.key.shape)
        if step.scores:
            args.score = self._bounded(self._score_shape)
            self._zeroed += [self._memory[args.score.due], self._memory[args.score.bound]]

        rows = args.splits * args.tokens * args.heads
        args.partial = args.output
        if args.splits > 1:
            args.partial = structs.Bounded(*(self._scratch(rows * args.value_size * 8) for _ in range(2)))
        if args.splits > 1 or step.scores or not self.plan.surveyed:
            args.summaries = self._scratch(rows * self.pack.layout.summary_bytes)
        if self.plan.surveyed:
            keys = step.lengths * (np.diff(step.starts) > 0)
            args.key_starts = self._vector(np.cumsum(keys) - keys, np.int64)
            args.key_norms = self._scratch(int(keys.sum()) * args.kv_heads * 4)
        args.squares = self._scratch(args.sequences * args.kv_heads * args.value_size * 8, zeroed=True)
        # Values that are only copied into the cache leave no doubt about what it holds.
        if args.new_keys and (args.key_pool.scale or args.value_pool.scale or step.value is None):
            args.writers = self._scratch(len(step.key_pool.cells) * args.block_rows * 4, zeroed=True)
            args.doubts = self._scratch(args.new_keys * args.kv_heads * 8)

    def _keep(self, tensor: torch.Tensor) -> int:
        self._memory[tensor.data_ptr()] = tensor
        return tensor.data_ptr()

    def _vector(self, x: Array | None, dtype: type) -> int | None:
        if x is None:
            return None
        return self._keep(transfer.upload(np.ascontiguousarray(x, dtype), self.pack.device))

    def _tensor(self, x: Array | None) -> structs.Tensor:
        if x is None:
            return structs.Tensor()
        tensor = transfer.upload(x, self.pack.device)
        if tensor.stride(-1) != 1:
            tensor = tensor.contiguous()
        # A stride of 0 broadcasts a dimension of one.
        strides = [tensor.stride(i) * x.itemsize * (x.shape[i] > 1) for i in range(x.ndim - 1)]
        return structs.Tensor(self._keep(tensor), structs.TYPES.index(x.dtype.name), tuple(strides))

    def _pool(self, pool: Pool) -> structs.Pool:
        return structs.Pool(self._tensor(pool.cells), self._vector(pool.scale, np.float32))

    def _norm(self, norm: Norm | None) -> structs.Norm:
        return structs.Norm(self._vector(norm.weight, np.float64), norm.epsilon) if norm else structs.Norm()

    def _doubles(self, count: int) -> torch.Tensor:
        # Never empty, so that each has an address of its own.
        return torch.empty(max(count, 1), dtype=torch.float64, device=self.pack.device)

    def _bounded(self, shape: tuple[int, ...]) -> structs.Bounded:
        return structs.Bounded(*(self._keep(self._doubles(math.prod(shape))) for _ in range(2)))

    def _scratch(self, size: int, zeroed: bool = False) -> int:
        tensor = self._doubles(math.ceil(size / 8))
        self.scratch_bytes += tensor.nbytes
        if zeroed:
            self._zeroed.append(tensor)
        return self._keep(tensor)

    def _fetch(self, there: structs.Bounded, shape: tuple[int, ...]) -> Bounded:
        tensors = (self._memory[address][: math.prod(shape)] for address in (there.due, there.bound))
        return Bounded(*(transfer.download(tensor.view(shape)) for tensor in tensors))
