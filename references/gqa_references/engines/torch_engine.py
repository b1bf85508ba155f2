"""The PyTorch engine: float64, on the GPU if there is one.

It follows attention.py and bound.py, which explain the arithmetic.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import arithmetic, bound, transfer
from ..bound import Precision
from ..problem import Array, Norm, Problem, Rotary, Solution
from .cache import Caching
from .torch_cache import BoundedTensor, TorchPool, prepare

# About how many logits a tile holds, so that memory grows with the length alone.
TILE_LOGITS = {"cpu": 1 << 19, "cuda": 1 << 24}


class TorchEngine:
    def __init__(self, device: str | torch.device | None = None) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def run(self, problem: Problem, keep: bool = False) -> Solution:
        return _TorchSolver(problem, self.device).solve(keep)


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
    value_uncertainty: Tensor  # (keys,)
    underflow: Tensor  # (Hv,)


class _TorchSolver:
    """One problem and its solution, on the device."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem, self.device, self.precision = problem, device, Precision.of(problem)
        self.keys = TorchPool(problem.key_pool, device)
        self.values = TorchPool(problem.value_pool, device) if problem.value_pool else self.keys
        self.query = self._prepare(problem.query, problem.query_norm, problem.rotary).expected
        tokens, heads, _ = problem.query.shape
        self.bias, self.mask = (
            None if table is None else self._upload(table).expand(-1, heads, -1)
            for table in (problem.bias, problem.mask)
        )
        self.alibi = None if problem.alibi is None else self._upload(problem.alibi)
        self.sink = self._upload(np.full(heads, -np.inf) if problem.sink is None else problem.sink)

        longest = int(problem.key_lengths.max(initial=0))
        self.output = BoundedTensor.zeros(tokens, heads, problem.value_size, device=device)
        self.lse = BoundedTensor.zeros(tokens, heads, device=device) if problem.lse else None
        self.scores = BoundedTensor.zeros(tokens, heads, longest, device=device) if problem.scores else None

    def solve(self, keep: bool) -> Solution:
        new_key, new_value = self._append()
        self._note_uncertainty(new_key, new_value)
        for sequence in np.flatnonzero(self.problem.query_lengths).tolist():
            self._solve_sequence(sequence)
        return Solution(
            output=self.output.download(keep),
            lse=self.lse.download(keep) if self.lse else None,
            scores=self.scores.download(keep) if self.scores else None,
            new_key=new_key.download(keep) if new_key else None,
            new_value=new_value.download(keep) if new_value else None,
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
            self.key_uncertainty[:-1] = bound.FLIPS * _norm4(self.keys.in_numbers(new_key.bound))
        value_steps = self.values.in_numbers((new_value or new_key).bound)
        self.value_uncertainty[:-1] = value_steps[..., : problem.value_size].amax(dim=-1)

    def _solve_sequence(self, sequence: int) -> None:
        problem, precision = self.problem, self.precision
        group = problem.query.shape[1] // problem.kv_heads
        start, end = problem.query_starts[sequence : sequence + 2].tolist()
        shift = int(problem.first_positions[sequence]) - start  # from a token's index to its position
        before, after = problem.reach
        positions, host_slots = Caching().locate(problem, sequence)
        key_positions, slots = self._upload(positions), self._upload(host_slots)
        new_tokens = self._upload(self.token_in_slot[host_slots])
        height = max(1, TILE_LOGITS[self.device.type] // max(1, group * len(positions)))
        for head in range(problem.kv_heads):
            keys = self.keys.read(slots, head)
            values = self.values.read(slots, head)[:, : problem.value_size]
            key_uncertainty = self.key_uncertainty[new_tokens, head]
            key_error = abs(problem.scale) * (precision.qk_rounding * _norm4(keys) + key_uncertainty)
            value_uncertainty = self.value_uncertainty[new_tokens, head]
            underflow = precision.tiny * (2.5 + 3 * values.square().sum(dim=0).sqrt())
            for first in range(start, end, height):
                stop = min(first + height, end)
                near = slice(*positions.searchsorted([first + shift - before, stop + shift + after]))
                tile = _TorchTile(
                    sequence=sequence,
                    tokens=slice(first, stop),
                    heads=slice(head * group, (head + 1) * group),
                    query_positions=torch.arange(first + shift, stop + shift, device=self.device),
                    key_positions=key_positions[near],
                    keys=keys[near],
                    values=values[near],
                    key_error=key_error[near],
                    value_uncertainty=value_uncertainty[near],
                    underflow=underflow,
                )
                self._solve_tile(tile)

    def _solve_tile(self, tile: _TorchTile) -> None:
        problem, rounding, tiny = self.problem, self.precision.rounding, self.precision.tiny
        rows = tile.tokens, tile.heads
        query = self.query[rows].contiguous()
        behind = tile.query_positions[:, None, None] - tile.key_positions
        visible = self._visible(tile, behind)

        # Attention
        product = (problem.scale * query) @ tile.keys.T  # (tokens, heads, keys)
        logits = self._logits(tile, product, behind)
        # The sink is one more column, which has no value.
        with_sink = torch.nn.functional.pad(logits.masked_fill(~visible, -torch.inf), (0, 1))
        with_sink[..., -1] = self.sink[tile.heads]
        empty = with_sink.amax(dim=-1, keepdim=True) == -torch.inf
        weights = with_sink.softmax(dim=-1)[..., :-1].masked_fill(empty, 0)
        output = weights @ tile.values

        # The terms that the bounds share
        size = torch.maximum(product.abs(), logits.abs()).masked_fill_(logits == -torch.inf, 0)
        logit_error = rounding * size + _norm4(query)[..., None] * tile.key_error
        if self.alibi is not None:
            length = int(problem.key_lengths[tile.sequence])
            logit_error += bound.FLOAT32_ROUNDING * self.alibi[tile.heads, None].abs() * length
        weight_error = weights * (rounding + logit_error)
        denominator_error = rounding + (weights * logit_error).sum(dim=-1, keepdim=True)
        drift = bound.DRIFT * visible.sum(dim=-1, keepdim=True, dtype=torch.float64)

        self.output.expected[rows] = output
        self.output.bound[rows] = (
            weight_error @ tile.values.abs()
            + output.abs() * (denominator_error + drift)
            + tile.underflow
            + weights @ tile.value_uncertainty[:, None]
        )
        if self.lse:
            lse = with_sink.logsumexp(dim=-1)
            lse_bound = (denominator_error + drift)[..., 0] + bound.FLOAT32_ROUNDING * lse.abs()
            sees_a_key = (with_sink[..., :-1] != -torch.inf).any(dim=-1)
            self.lse.expected[rows] = lse
            self.lse.bound[rows] = lse_bound.where(sees_a_key, torch.inf)
        if arithmetic.in_effect(problem):
            more = arithmetic.allowance(torch, problem, weights, logit_error, tile.values, output)
            for part, added in zip((self.output, self.lse), more, strict=True):
                if part:
                    part.bound[rows] += added
        if self.scores:
            if problem.scores == "logits":
                scores, scores_bound = logits, 2 * (logit_error + rounding * size + 2 * tiny)
            else:
                scores, scores_bound = weights, weight_error + weights * denominator_error + 2 * tiny
            cells = *rows, tile.key_positions
            self.scores.expected[cells] = scores.where(visible, 0)
            self.scores.bound[cells] = scores_bound.where(visible, 0)

    def _visible(self, tile: _TorchTile, behind: Tensor) -> Tensor:
        before, after = self.problem.reach
        in_reach = (behind <= before) & (behind >= -after)
        if self.mask is None:
            return in_reach
        return in_reach & self.mask[tile.tokens, tile.heads][..., tile.key_positions]

    def _logits(self, tile: _TorchTile, product: Tensor, behind: Tensor) -> Tensor:
        """The cap comes first, and then the bias."""
        softcap, bias = self.problem.softcap, None
        capped = softcap * torch.tanh(product / softcap) if softcap else product
        if self.bias is not None:
            bias = self.bias[tile.tokens, tile.heads][..., tile.key_positions].double()
        if self.alibi is not None:
            penalty = self.alibi[tile.heads, None] * behind.abs()
            bias = -penalty if bias is None else bias - penalty
        return capped if bias is None else capped + bias


def _norm4(x: Tensor) -> Tensor:
    return x.square().square().sum(dim=-1).pow(0.25)
