"""The PyTorch engine: float64, on the GPU if there is one.

It follows attention.py and bound.py, which explain the arithmetic. The noise and the gradients are the
NumPy engine's own code.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import arithmetic, bound, noise, transfer
from ..arithmetic import Precision
from ..gradients import Gradients, SequenceGradients
from ..problem import Array, Norm, Problem, Rotary, Solution
from ..tile import Tile, Weighed
from .backward import Differentiating
from .cache import Caching
from .torch_cache import BoundedTensor, TorchPool, prepare

# About how many logits a tile holds, so that memory grows with the length alone.
TILE_LOGITS = {"cpu": 1 << 19, "cuda": 1 << 24}


class TorchEngine:
    def __init__(self, device: str | torch.device | None = None) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def run(self, problem: Problem, keep: bool = False) -> Solution:
        return _TorchSolver(problem, self.device).solve(keep)


class _TorchDifferentiating(Differentiating):
    xp: Any = torch


@dataclass(frozen=True)
class _TorchTile:
    """Some query tokens of one sequence, in the heads that share a KV head, and the keys near them."""

    sequence: int
    tokens: slice
    heads: slice
    query_positions: Tensor  # (tokens,)
    key_positions: Tensor  # (keys,)
    keys: Tensor  # (keys, H)
    values: Tensor  # (keys, Hv)
    key_error: Tensor  # (keys,) a key's part of the logit error, for a query whose 4-norm is 1
    balance: Tensor
    value_uncertainty: Tensor  # (keys,)
    near: slice  # which of the survey's keys these are
    survey: noise.Survey
    summing: SequenceGradients | None


@dataclass(frozen=True)
class _Table:
    """A bias or a mask."""

    cells: Tensor
    rows: Tensor | None

    def of(self, tile: _TorchTile) -> Tensor:
        cells = self.cells if self.cells.shape[1] == 1 else self.cells[:, tile.heads]
        return cells[tile.tokens if self.rows is None else self.rows[tile.tokens]][..., tile.key_positions]


class _TorchSolver:
    """One problem and its solution, on the device."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem, self.device, self.precision = problem, device, Precision.of(problem)
        self.keys = TorchPool(problem.key_pool, device)
        self.values = TorchPool(problem.value_pool, device) if problem.value_pool else self.keys
        self.query = self._prepare(problem.query, problem.query_norm, problem.rotary).expected
        tokens, heads, _ = problem.query.shape
        self.bias, self.mask = (
            None
            if table is None
            else _Table(self._upload(table), None if rows is None else self._upload(rows))
            for table, rows in ((problem.bias, problem.bias_rows), (problem.mask, problem.mask_rows))
        )
        self.alibi = None if problem.alibi is None else self._upload(problem.alibi)
        self.sink = self._upload(np.full(heads, -np.inf) if problem.sink is None else problem.sink)

        longest = int(problem.key_lengths.max(initial=0))
        self.output = BoundedTensor.zeros(tokens, heads, problem.value_size, device=device)
        self.lse = BoundedTensor.zeros(tokens, heads, device=device) if problem.lse else None
        self.scores = BoundedTensor.zeros(tokens, heads, longest, device=device) if problem.scores else None
        self.sums = self.query.new_zeros(len(noise.RowSums._fields), tokens, heads)
        self.gradients = None
        if problem.dout is not None:
            self.gradients = Gradients(torch, problem, self.query, self._upload(problem.dout))

    def solve(self, keep: bool) -> Solution:
        new_key, new_value = self._append()
        self._note_uncertainty(new_key, new_value)
        for sequence in np.flatnonzero(self.problem.query_lengths).tolist():
            self._solve_sequence(sequence)
        sums, precision = noise.RowSums(*self.sums), self.precision
        sums.repeats[...] = noise.repeats(torch, self.query.flatten(0, 1)).view(self.query.shape[:2])
        output, lse, gradients = self.output, self.lse, self.gradients.arrays() if self.gradients else ()
        return Solution(
            output=output.download(keep, noise.of_output(torch, precision, sums, self.problem.value_size)),
            lse=lse.download(keep, noise.of_lse(torch, precision, sums, lse.expected)) if lse else None,
            scores=self.scores.download(keep) if self.scores else None,
            new_key=new_key.download(keep) if new_key else None,
            new_value=new_value.download(keep) if new_value else None,
            gradients={name: transfer.bounded(*x, keep) for name, x in gradients},
        )

    def _upload(self, x: Array) -> Tensor:
        return transfer.upload(x, self.device)

    def _prepare(self, new: Array, norm: Norm | None = None, rotary: Rotary | None = None) -> BoundedTensor:
        return prepare(new, norm, rotary, self.precision, self.device)

    def _append(self) -> tuple[BoundedTensor | None, BoundedTensor | None]:
        problem = self.problem
        if problem.new_key is None or problem.slots is None:
            return None, None
        key = self.keys.store(self._prepare(problem.new_key, problem.key_norm, problem.rotary), problem.slots)
        if problem.new_value is None:
            return key, None
        return key, self.values.store(self._prepare(problem.new_value), problem.slots)

    def _note_uncertainty(self, new_key: BoundedTensor | None, new_value: BoundedTensor | None) -> None:
        """A row for each new token, and a last row of zeros for the slots that were not written."""
        problem, count = self.problem, len(new_key.bound) if new_key else 0
        self.key_uncertainty = self.query.new_zeros(count + 1, problem.kv_heads)
        self.value_uncertainty = torch.zeros_like(self.key_uncertainty)
        self.token_in_slot = np.full(len(problem.key_pool.cells) * problem.block_size + 1, -1)
        if new_key is None:
            return
        self.token_in_slot[problem.slots] = np.arange(count)
        if self.keys.scale is not None:
            steps = self.keys.in_numbers(new_key.bound)
            self.key_uncertainty[:-1] = bound.FLIPS * bound.norm4(steps, steps.new_ones(steps.shape[-1]))
        value_steps = self.values.in_numbers((new_value or new_key).bound)
        self.value_uncertainty[:-1] = value_steps[..., : problem.value_size].amax(dim=-1)

    def _solve_sequence(self, sequence: int) -> None:
        problem, precision = self.problem, self.precision
        group = problem.query.shape[1] // problem.kv_heads
        start, end = problem.query_starts[sequence : sequence + 2].tolist()
        shift = int(problem.first_positions[sequence]) - start  # from a token's index to its position
        positions, host_slots = Caching().locate(problem, sequence)
        key_positions, slots = self._upload(positions), self._upload(host_slots)
        new_tokens = self._upload(self.token_in_slot[host_slots])
        height = max(1, TILE_LOGITS[self.device.type] // max(1, group * len(positions)))
        for head in range(problem.kv_heads):
            keys = self.keys.read(slots, head)
            values = self.values.read(slots, head)[:, : problem.value_size]
            key_uncertainty = self.key_uncertainty[new_tokens, head]
            balance, norms = bound.balanced(problem, keys)
            key_error = abs(problem.scale) * (precision.qk_rounding * norms + key_uncertainty)
            value_uncertainty = self.value_uncertainty[new_tokens, head]
            survey = noise.Survey(torch, keys, values, precision)
            summing = (
                self.gradients.of_sequence(sequence, head, key_positions, keys, values)
                if self.gradients
                else None
            )
            for first in range(start, end, height):
                stop = min(first + height, end)
                near = slice(
                    *positions.searchsorted(
                        [problem.limits(first + shift)[0], problem.limits(stop + shift - 1)[1]]
                    )
                )
                tile = _TorchTile(
                    sequence=sequence,
                    tokens=slice(first, stop),
                    heads=slice(head * group, (head + 1) * group),
                    query_positions=torch.arange(first + shift, stop + shift, device=self.device),
                    key_positions=key_positions[near],
                    keys=keys[near],
                    values=values[near],
                    key_error=key_error[near],
                    balance=balance,
                    value_uncertainty=value_uncertainty[near],
                    near=near,
                    survey=survey,
                    summing=summing,
                )
                self._solve_tile(tile)
            if summing:
                summing.finish()

    def _solve_tile(self, tile: _TorchTile) -> None:
        problem, precision = self.problem, self.precision
        rounding, tiny = precision.rounding, precision.tiny
        rows = tile.tokens, tile.heads
        query = self.query[rows].contiguous()
        behind = tile.query_positions[:, None, None] - tile.key_positions
        visible = self._visible(tile)

        # Attention
        product = (problem.scale * query) @ tile.keys.T  # (tokens, heads, keys)
        capped = problem.softcap * torch.tanh(product / problem.softcap) if problem.softcap else product
        logits = self._biased(tile, capped, behind)
        # The sink is one more column, which has no value.
        with_sink = torch.nn.functional.pad(logits.masked_fill(~visible, -torch.inf), (0, 1))
        with_sink[..., -1] = self.sink[tile.heads]
        empty = with_sink.amax(dim=-1, keepdim=True) == -torch.inf
        weights = with_sink.softmax(dim=-1)[..., :-1].masked_fill(empty, 0)
        output = weights @ tile.values

        # The terms that the bounds share
        size = product.abs().clamp_(max=bound.FLATTENED * (problem.softcap or torch.inf))
        if logits is not capped:
            size = torch.maximum(size, logits.abs()).masked_fill_(logits == -torch.inf, 0)
        if self.alibi is not None:
            farthest = self.alibi[tile.heads, None].abs() * int(problem.key_lengths[tile.sequence])
            size += precision.wide_rounding / precision.logit_rounding * farthest
        of_qk = bound.norm4(query, tile.balance)[..., None] * tile.key_error
        logit_error = torch.maximum(precision.beside_qk * size + of_qk, precision.logit_rounding * size)
        mean_error = (weights * logit_error).sum(dim=-1, keepdim=True)
        count = visible.sum(dim=-1, keepdim=True, dtype=torch.float64)
        summing = rounding + precision.drift * count  # the denominator's error, beside that of the logits

        if self.lse:
            lse = with_sink.logsumexp(dim=-1)
            lse_bound = (summing + mean_error)[..., 0] + precision.wide_rounding * lse.abs()
            sees_a_key = (with_sink[..., :-1] != -torch.inf).any(dim=-1)
            self.lse.expected[rows] = lse
            self.lse.bound[rows] = lse_bound.where(sees_a_key, torch.inf)
        if self.scores:
            if problem.scores == "logits":
                own = rounding * logits.abs().masked_fill_(logits == -torch.inf, 0)
                scores, scores_bound = logits, 2 * (logit_error + own + 2 * tiny)
            else:
                scores, scores_bound = weights, weights * (logit_error + mean_error + 2 * rounding) + 2 * tiny
            cells = *rows, tile.key_positions
            self.scores.expected[cells] = scores.where(visible, 0)
            self.scores.bound[cells] = scores_bound.where(visible, 0)

        settled = None
        if (mean_error > noise.LOST).any():
            settled = noise.settled(
                torch, with_sink[..., :-1], logit_error, self.sink[tile.heads], mean_error
            )
            logit_error, mean_error = logit_error.masked_fill(settled, 0), mean_error.masked_fill(settled, 0)
        uncertainty, reach = weights @ tile.value_uncertainty[:, None], tile.survey.squares.sqrt()
        weight_error = weights * (precision.weight_rounding + logit_error)
        first_order = weight_error @ tile.values.abs() + output.abs() * (
            summing + mean_error + precision.merge_rounding
        )
        self.output.expected[rows] = output
        self.output.bound[rows] = (
            first_order * mean_error.clamp(max=noise.LOST).exp()
            + tiny * (2.5 + torch.maximum(3 * reach, tile.survey.total.abs()))
            + uncertainty
            + 2 * reach * (mean_error > noise.LOST)
        )
        stages = weights, logit_error, tile.values, output
        if more := arithmetic.allowance(torch, problem, *stages):
            for part, added in (self.output, more.output), (self.lse, more.lse):
                if part:
                    part.bound[rows] += added
        if len(tile.keys):
            known = mean_error, uncertainty, count
            self.sums[:, *rows] = tile.survey.sums(tile.near, *stages, known, more, settled)
            if tile.summing:
                stages_: Any = product, logits, weights, output
                whole = self._as_tile(tile, query, visible), Weighed(*stages_)
                tile.summing.add(_TorchDifferentiating(), *whole, logit_error, more)

    def _as_tile(self, tile: _TorchTile, query: Tensor, visible: Tensor) -> Tile:
        tokens, heads = (torch.arange(x.start, x.stop, device=self.device) for x in (tile.tokens, tile.heads))
        tensors: Any = tile.query_positions, tile.key_positions, query, tile.keys, tile.values, visible
        rows: Any = tokens, heads
        return Tile(tile.sequence, *rows, tile.near, *tensors)  # type: ignore[call-arg]

    def _visible(self, tile: _TorchTile) -> Tensor:
        first, end = self.problem.limits(tile.query_positions[:, None, None])
        in_reach: Tensor = (tile.key_positions >= first) & (tile.key_positions < end)
        if self.mask is None:
            return in_reach
        return in_reach & self.mask.of(tile)

    def _biased(self, tile: _TorchTile, capped: Tensor, behind: Tensor) -> Tensor:
        bias = None
        if self.bias is not None:
            bias = self.bias.of(tile).double()
        if self.alibi is not None:
            penalty = self.alibi[tile.heads, None] * behind.abs()
            bias = -penalty if bias is None else bias - penalty
        return capped if bias is None else capped + bias
