"""A step in PyTorch, in float64, on the GPU if there is one. numpy_engine.py explains the arithmetic."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import codes, precision, transfer
from ..precision import Precision
from ..step import Array, Bounded, Norm, Outcome, Pool, Step

# Query rows are taken in blocks of about this many logits, so memory grows with the length alone.
BLOCK_CELLS = {"cpu": 1 << 19, "cuda": 1 << 24}

Pair = tuple[Tensor, Tensor]  # what is due, and its bound


class TorchEngine:
    def __init__(self, device: str | None = None) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def run(self, step: Step) -> Outcome:
        return _Run(step, self.device).outcome()


class _Cache:
    """A pool on the device."""

    def __init__(self, pool: Pool, device: torch.device) -> None:
        self.pool = pool
        self.cells = transfer.upload(pool.cells, device)
        self.scale = None if pool.scale is None else transfer.upload(pool.scale, device)

    def store(self, due: Tensor, bound: Tensor, slots: Array) -> Pair:
        if self.scale is not None:
            inexact = torch.frexp(self.scale.abs())[0] != 0.5
            slack = bound + precision.RECIPROCAL * due.abs() * inexact
            low, due, high = (self._quantise(due + side * slack, self.scale) for side in (-1, 0, 1))
            bound = torch.maximum((high - due).abs(), (due - low).abs())
        kept = transfer.upload(np.flatnonzero(slots >= 0), due.device)
        places = self._places(transfer.upload(slots, due.device)[kept])
        transfer.as_integers(self.cells)[places] = transfer.as_integers(self._pack(due[kept]))
        transfer.fetch_rows(self.cells, self.pool.cells, slots)
        return due, bound

    def doubt(self, bound: Tensor) -> Tensor:
        return bound if self.scale is None else bound * self.scale.abs()

    def read(self, slots: Tensor, head: int) -> Tensor:
        cells = transfer.as_integers(self.cells)[:, :, head][self._places(slots)].view(self.cells.dtype)
        if cells.dtype == torch.uint8:
            cells = torch.stack([cells & 15, cells >> 4], dim=-1).flatten(1).double() - 8
        return cells.double() if self.scale is None else cells.double() * self.scale[head]

    def _places(self, slots: Tensor) -> Pair:
        return slots // self.cells.shape[1], slots % self.cells.shape[1]

    def _quantise(self, x: Tensor, scale: Tensor) -> Tensor:
        dtype = self.pool.cells.dtype
        scaled = (x.float() * scale.reciprocal()).clamp(*codes.CODE_RANGE[dtype])
        return (scaled.to(self.cells.dtype) if dtype == codes.FLOAT8 else scaled.round()).double()

    def _pack(self, x: Tensor) -> Tensor:
        if self.cells.dtype == torch.uint8:
            return (x[..., 0::2] + 8 + 16 * (x[..., 1::2] + 8)).to(torch.uint8)
        return x if self.cells.dtype == torch.float64 else x.float().to(self.cells.dtype)


@dataclass(frozen=True)
class _Offer:
    """What one KV head of one sequence offers to the queries. All but `underflow` have a row per key."""

    positions: Tensor
    keys: Tensor
    values: Tensor
    key_error: Tensor
    value_doubt: Tensor
    underflow: Tensor


class _Run:
    def __init__(self, step: Step, device: torch.device) -> None:
        self.step, self.device, self.precision = step, device, Precision.of(step)
        self.keys = _Cache(step.key_pool, device)
        self.values = _Cache(step.value_pool, device) if step.value_pool else self.keys
        self.bias = None if step.bias is None else self._upload(step.bias)
        self.sink = None if step.sink is None else self._upload(step.sink).double()
        self.query = self._prepare(step.query, step.query_norm)[0]
        tokens, heads, _ = step.query.shape
        self.output = self._zeros(tokens, heads, step.value_size)
        self.scores = self._zeros(tokens, heads, int(step.lengths.max()) if step.scores else 0)

    def outcome(self) -> Outcome:
        step = self.step
        key = self.keys.store(*self._prepare(step.key, step.key_norm), step.slots)
        value = None
        if step.value is not None:
            copied = self._upload(step.value).double()
            value = self.values.store(copied, torch.zeros_like(copied), step.slots)
        key_doubt = precision.FLIPS * _norm4(self.keys.doubt(key[1])) * (self.keys.scale is not None)
        value_doubt = self.values.doubt((value or key)[1])[..., : step.value_size].amax(dim=-1)
        # Old slots point at an added last row, which has no doubt.
        doubts = torch.nn.functional.pad(torch.stack([key_doubt, value_doubt]), (0, 0, 0, 1))
        blocks, rows, _, _ = step.key_pool.cells.shape
        writer = np.full(blocks * rows + 1, -1)
        writer[step.slots] = np.arange(len(step.slots))
        for sequence in np.flatnonzero(np.diff(step.starts)).tolist():
            self._attend_sequence(sequence, writer, doubts)
        return Outcome(
            _fetch(self.output),
            _fetch(key),
            _fetch(value) if value else None,
            _fetch(self.scores) if step.scores else None,
        )

    def _upload(self, x: Array) -> Tensor:
        return transfer.upload(x, self.device)

    def _zeros(self, *shape: int) -> Pair:
        due = torch.zeros(shape, dtype=torch.float64, device=self.device)
        return due, torch.zeros_like(due)

    def _prepare(self, new: Array, norm: Norm | None) -> Pair:
        relative, tiny, rotary = self.precision.relative, self.precision.tiny, self.step.rotary
        x = self._upload(new).to(torch.float64, copy=True)
        bound = torch.zeros_like(x)
        if norm:
            root = (x.square().mean(dim=-1, keepdim=True) + norm.epsilon).sqrt()
            x = x * self._upload(norm.weight).double() / root
            bound = 2 * relative * x.abs() + 2 * tiny
        if rotary and len(x):
            cos, sin = (self._upload(t[rotary.positions, None]).double() for t in (rotary.cos, rotary.sin))
            half = cos.shape[-1]

            def pairs(t: Tensor) -> tuple[Tensor, ...]:
                turned = t[..., rotary.offset : rotary.offset + 2 * half]
                return (turned[..., 0::2], turned[..., 1::2]) if rotary.interleaved else turned.chunk(2, -1)

            a, b = pairs(x)
            a_error, b_error = pairs(bound + 2 * relative * x.abs())
            a[:], b[:] = a * cos - b * sin, b * cos + a * sin
            pairs(bound)[0][:] = a_error * cos.abs() + b_error * sin.abs() + 3 * tiny
            pairs(bound)[1][:] = b_error * cos.abs() + a_error * sin.abs() + 3 * tiny
        return x, bound

    def _attend_sequence(self, sequence: int, writer: Array, doubts: Tensor) -> None:
        step, spread, tiny = self.step, self.precision.spread, self.precision.tiny
        _, rows, kv_heads, _ = step.key_pool.cells.shape
        group = step.query.shape[1] // kv_heads
        start, end = step.starts[sequence : sequence + 2].tolist()
        length = int(step.lengths[sequence])
        shift = length - end  # from a token's index to its position

        def first_seen(token: int) -> int:
            return max(0, token + shift - step.window + 1) if step.window else 0

        mapped = np.arange(first_seen(start), length)
        mapped = mapped[step.block_table[sequence, mapped // rows] >= 0]
        at = step.block_table[sequence, mapped // rows] * rows + mapped % rows
        positions, slots, writers = self._upload(mapped), self._upload(at), self._upload(writer[at])
        block = max(1, BLOCK_CELLS[self.device.type] // max(1, group * len(mapped)))
        for head in range(kv_heads):
            keys, values = self.keys.read(slots, head), self.values.read(slots, head)[:, : step.value_size]
            key_doubt, value_doubt = doubts[:, writers, head]
            key_error = abs(step.scale) * (spread * _norm4(keys) + key_doubt)
            underflow = tiny * (2.5 + 3 * values.square().sum(dim=0).sqrt())
            for first in range(start, end, block):
                last = min(first + block, end)
                near = slice(
                    *mapped.searchsorted([first_seen(first), last + shift if step.causal else length])
                )
                offer = _Offer(
                    positions[near], keys[near], values[near], key_error[near], value_doubt[near], underflow
                )
                self._attend_block(slice(first, last), slice(head * group, (head + 1) * group), shift, offer)

    def _attend_block(self, tokens: slice, heads: slice, shift: int, offer: _Offer) -> None:
        step, relative, tiny = self.step, self.precision.relative, self.precision.tiny
        query = self.query[tokens, heads].contiguous()
        behind = torch.arange(tokens.start, tokens.stop, device=self.device)[:, None, None] + shift
        behind = behind - offer.positions
        visible = (behind >= 0) | (not step.causal)
        if step.window:
            visible &= behind < step.window

        logits = product = (step.scale * query) @ offer.keys.T  # (tokens, heads, keys)
        if step.softcap:
            logits = step.softcap * torch.tanh(product / step.softcap)
        if self.bias is not None:
            bias = self.bias.expand(-1, self.query.shape[1], -1)
            logits = logits + bias[tokens, heads][..., offer.positions].double()
        # The sink is one more column. Without one, that column takes the weight of a row that sees nothing.
        masked = torch.nn.functional.pad(logits.masked_fill(~visible, -torch.inf), (0, 1), value=-torch.inf)
        if self.sink is not None:
            masked[..., -1] = self.sink[heads]
        masked[..., -1].masked_fill_(masked.amax(dim=-1) == -torch.inf, 0)
        weights = masked.softmax(dim=-1)[..., :-1].contiguous()
        due = weights @ offer.values

        size = torch.maximum(product.abs(), logits.abs()).masked_fill_(logits == -torch.inf, 0)
        logit_error = relative * size + _norm4(query)[..., None] * offer.key_error
        moved = weights * logit_error
        all_moved = moved.sum(dim=-1, keepdim=True)
        count = visible.sum(dim=-1, keepdim=True, dtype=torch.float64)
        self.output[0][tokens, heads] = due
        self.output[1][tokens, heads] = (
            (moved + relative * weights) @ offer.values.abs()
            + due.abs() * (all_moved + relative + precision.DRIFT * count)
            + weights @ offer.value_doubt[:, None]
            + offer.underflow
        )
        if step.scores:
            if step.scores == 1:
                due, bound = logits, logit_error + relative * size
            else:
                due, bound = weights, moved + weights * (all_moved + 2 * relative)
            self.scores[0][tokens, heads, offer.positions] = due.where(visible, 0)
            self.scores[1][tokens, heads, offer.positions] = (bound + 2 * tiny).where(visible, 0)


def _norm4(x: Tensor) -> Tensor:
    return x.square().square().sum(dim=-1).pow(0.25)


def _fetch(pair: Pair) -> Bounded:
    return Bounded(*map(transfer.download, pair))
