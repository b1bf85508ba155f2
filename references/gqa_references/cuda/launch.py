"""Puts a problem on the GPU, runs the pack on it, and fetches the solution."""

import math

import numpy as np
import torch

from .. import bound, noise, transfer
from ..arithmetic import Precision
from ..problem import UNLIMITED, Array, Bounded, Norm, Pool, Problem, Solution
from .pack import Pack, WorkDivision
from .structs import (
    PRECISION,
    SCORE_KINDS,
    TYPES,
    BoundedView,
    NormView,
    PackArguments,
    PoolView,
    TableView,
    TensorView,
)


class DeviceProblem:
    """A problem whose inputs, solution and scratch are on the GPU."""

    def __init__(self, pack: Pack, problem: Problem) -> None:
        self.pack, self.problem, self.division = pack, problem, WorkDivision.of(problem, pack)
        self.scratch_bytes = 0
        self._memory: dict[int, torch.Tensor] = {}  # all that `args` points to, by address
        self.inputs: list[torch.Tensor] = []  # the query, and the cells of the keys and of the values
        self._zeroed: list[torch.Tensor] = []  # before each run
        self._shapes = _solution_shapes(problem)
        self._surveyed = problem.key_lengths * (problem.query_lengths > 0)  # keys of each sequence
        self.args = PackArguments()
        self._set_numbers()
        self._upload_inputs()
        self._allocate_solution()
        self._allocate_scratch()

    def run(self) -> None:
        """Enqueue the kernels on the current stream."""
        torch._foreach_zero_(self._zeroed)  # in one kernel
        self.pack.enqueue("launch", self.args)

    def has_lost_rows(self) -> bool:
        """Whether some logits are too large for a bound of first order."""
        return bool(self._memory[self.args.has_lost_rows])

    def expected(self, name: str) -> torch.Tensor:
        """Of a part of the solution, on the GPU."""
        return self._array(getattr(self.args, name).expected, self._shapes[name])

    def collect(self, keep: bool = False) -> Solution:
        """Fetch the solution, and of the pools only the new rows."""
        problem, args = self.problem, self.args
        for pool, view in (problem.key_pool, args.key_pool), (problem.value_pool, args.value_pool):
            if pool and problem.slots is not None and len(problem.slots) and pool.cells.size:
                without_padding = self._memory[view.cells.data][..., : pool.cells.shape[3]]
                transfer.fetch_rows(without_padding, pool.cells, problem.slots)
        parts = {name: self._fetch(name, keep) for name in self._shapes}
        return Solution(**parts)  # type: ignore[arg-type]

    def _set_numbers(self) -> None:
        problem, args, division = self.problem, self.args, self.division
        args.tokens, args.heads, args.size = problem.query.shape
        args.new_keys = 0 if problem.new_key is None else len(problem.new_key)
        args.kv_heads, args.value_size = problem.kv_heads, problem.value_size
        args.block_size, args.block_size_inverse = (
            problem.block_size,
            -(-(2**63) // max(problem.block_size, 1)),
        )
        args.sequences, args.columns = problem.block_table.shape
        args.longest = problem.key_lengths.max(initial=0)
        args.reach_before, args.reach_after = problem.reach
        args.local_chunk = min(problem.chunk or 0, UNLIMITED)
        args.scale, args.softcap = problem.scale, problem.softcap or 0
        args.score_kind = SCORE_KINDS.index(problem.scores)

        precision = Precision.of(problem)
        for name in PRECISION:
            setattr(args, name, getattr(precision, name))
        args.float32_rounding, args.flips = bound.FLOAT32_ROUNDING, bound.FLIPS
        args.lost, args.shared = noise.LOST, noise.SHARED
        args.logit_variance, args.weight_variance = noise.LOGIT_VARIANCE, noise.weight_variance(precision)
        args.beside_factor = precision.beside_qk / precision.logit_rounding
        args.weight_factor = precision.weight_rounding / precision.logit_rounding
        args.largest_size = bound.FLATTENED * (problem.softcap or math.inf)

        args.tiles, args.tile_rows = division.tile_starts[-1], division.tile_rows
        args.splits, args.warps, args.warp_bytes = division.splits, division.warps, division.warp_bytes

    def _upload_inputs(self) -> None:
        problem, args = self.problem, self.args
        args.query = self._tensor(problem.query)
        self._note_input(args.query, args.size)
        args.key, args.value = self._tensor(problem.new_key), self._tensor(problem.new_value)
        args.bias = self._table(problem.bias, problem.bias_rows)
        args.mask = self._table(
            None if problem.mask is None else problem.mask.view(np.int8), problem.mask_rows
        )
        args.key_pool = self._pool(problem.key_pool)
        self._note_input(args.key_pool.cells, args.size)
        args.value_pool = self._pool(problem.value_pool) if problem.value_pool else args.key_pool
        self._note_input(args.value_pool.cells, args.value_size)
        args.query_norm, args.key_norm = self._norm(problem.query_norm), self._norm(problem.key_norm)
        args.sink, args.alibi = (
            self._vector(problem.sink, np.float64),
            self._vector(problem.alibi, np.float64),
        )
        names = "query_starts", "key_lengths", "first_positions", "block_table", "slots"
        self._upload_indices(
            **{name: x for name in names if (x := getattr(problem, name)) is not None},
            tile_starts=self.division.tile_starts,
            key_starts=np.cumsum(self._surveyed) - self._surveyed,
        )
        if rotary := problem.rotary:
            args.cos = self._tensor(rotary.cos[rotary.positions].astype(np.float64))
            args.sin = self._tensor(rotary.sin[rotary.positions].astype(np.float64))
            args.rotary_pairs, args.rotary_offset = rotary.cos.shape[1], rotary.offset
            args.interleaved = bool(rotary.interleaved)

    def _note_input(self, view: TensorView, channels: int) -> None:
        self.inputs.append(self._memory[view.data or 0][..., :channels])

    def _upload_indices(self, **arrays: Array) -> None:
        """In one copy, since each takes as long as a small kernel."""
        address = self._vector(np.concatenate([np.ravel(x) for x in arrays.values()]), np.int64) or 0
        for name, x in arrays.items():
            setattr(self.args, name, address)
            address += 8 * np.size(x)

    def _allocate_solution(self) -> None:
        for name, shape in self._shapes.items():
            expected, error = self._doubles(math.prod(shape)), self._doubles(math.prod(shape))
            rows = self._keep(self._doubles(4 * math.prod(shape[:2]))) if name in ("output", "lse") else None
            setattr(self.args, name, BoundedView(self._keep(expected), self._keep(error), rows))
            if name == "scores":  # the kernels write only the visible ones
                self._zeroed += [expected, error]

    def _allocate_scratch(self) -> None:
        problem, args, limits = self.problem, self.args, self.pack.limits
        rows, heads = args.tokens * args.heads, args.sequences * args.kv_heads
        args.partial = args.output
        if args.splits > 1:
            args.partial = BoundedView(
                *(self._scratch(args.splits * rows * args.value_size * 8) for _ in range(2))
            )
        args.summaries = self._scratch(args.splits * rows * limits.summary_bytes)
        args.query_tallies = self._scratch(rows * 4)
        keys = int(self._surveyed.sum()) * args.kv_heads
        args.key_terms, args.head_sums = self._scratch(keys * 16), self._scratch(heads * 40, zeroed=True)
        args.totals, args.squares = (
            self._scratch(heads * args.value_size * 8, zeroed=True) for _ in range(2)
        )
        args.key_squares = self._scratch(heads * args.size * 8, zeroed=True)
        args.has_lost_rows = self._scratch(8, zeroed=True)
        args.tally_count = (keys + rows) * 3 // 2 + 1
        args.tallies = self._scratch(args.tally_count * 16, zeroed=True)
        # Values that are only copied into the cache have no uncertainty.
        if args.new_keys and (args.key_pool.scale or args.value_pool.scale or problem.value_pool is None):
            args.token_in_slot = self._scratch(len(problem.key_pool.cells) * args.block_size * 4, zeroed=True)
            args.uncertainties = self._scratch(args.new_keys * args.kv_heads * 8)

    def _keep(self, tensor: torch.Tensor) -> int:
        self._memory[tensor.data_ptr()] = tensor
        return tensor.data_ptr()

    def _vector(self, x: Array | None, dtype: type) -> int | None:
        if x is None:
            return None
        return self._keep(transfer.upload(np.ascontiguousarray(x, dtype), self.pack.device))

    def _tensor(self, x: Array | None, padding: int = 0) -> TensorView:
        """`padding` is a number of zeros to add to each row."""
        if x is None:
            return TensorView()
        # In an upload whose last dimension is contiguous, every stride is a whole number of rows.
        tensor = transfer.upload(x, self.pack.device)
        if padding or tensor.stride(-1) != 1:
            bits = transfer.as_integers(tensor)
            padded = bits.new_zeros(*x.shape[:-1], x.shape[-1] + padding)
            padded[..., : x.shape[-1]] = bits
            tensor = padded.view(tensor.dtype)
        # A stride of 0 broadcasts a dimension of one.
        strides = [tensor.stride(i) * x.itemsize * (x.shape[i] > 1) for i in range(x.ndim - 1)]
        return TensorView(self._keep(tensor), TYPES.index(x.dtype.name), tuple(strides))

    def _table(self, x: Array | None, rows: Array | None) -> TableView:
        if x is None:
            return TableView()
        tensor = transfer.upload(x, self.pack.device)
        strides = tuple(
            stride * x.itemsize * (size > 1) for stride, size in zip(tensor.stride(), x.shape, strict=True)
        )
        return TableView(
            TensorView(self._keep(tensor), TYPES.index(x.dtype.name), strides), self._vector(rows, np.int64)
        )

    def _pool(self, pool: Pool) -> PoolView:
        """Rows are padded to a multiple of 8 channels, which aligns the kernels' loads of 8 cells."""
        padding = -pool.channels % 8
        channels_per_cell = pool.channels // pool.cells.shape[3]
        scale = None if pool.scale is None else np.pad(pool.scale, ((0, 0), (0, padding)))
        cells = self._tensor(pool.cells, padding // channels_per_cell)
        return PoolView(cells, self._vector(scale, np.float32), pool.channels + padding)

    def _norm(self, norm: Norm | None) -> NormView:
        return NormView(self._vector(norm.weight, np.float64), norm.epsilon) if norm else NormView()

    def _doubles(self, count: int) -> torch.Tensor:
        # Never empty, so that each has an address of its own.
        return torch.empty(max(count, 1), dtype=torch.float64, device=self.pack.device)

    def _scratch(self, size: int, zeroed: bool = False) -> int:
        tensor = self._doubles(math.ceil(size / 8))
        self.scratch_bytes += tensor.nbytes
        if zeroed:
            self._zeroed.append(tensor)
        return self._keep(tensor)

    def _array(self, address: int, shape: tuple[int, ...]) -> torch.Tensor:
        return self._memory[address][: math.prod(shape)].view(shape)

    def _fetch(self, name: str, keep: bool) -> Bounded:
        view, shape = getattr(self.args, name), self._shapes[name]
        rows = self._array(view.noise, (*shape[:2], 4)) if view.noise else None
        return transfer.bounded(self.expected(name), self._array(view.bound, shape), rows, keep)


def _solution_shapes(problem: Problem) -> dict[str, tuple[int, ...]]:
    """Of the parts that the problem calls for, by their names in `Solution` and in `PackArguments`."""
    rows = problem.query.shape[:2]
    shapes = {
        "output": (*rows, problem.value_size),
        "lse": rows if problem.lse else None,
        "scores": (*rows, int(problem.key_lengths.max(initial=0))) if problem.scores else None,
        "new_key": None if problem.new_key is None else problem.new_key.shape,
        "new_value": None if problem.new_value is None else problem.new_value.shape,
    }
    return {name: shape for name, shape in shapes.items() if shape}
