"""Faults in rotary embedding and in the QK norm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gqa_references.arithmetic import Precision
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Bounded, Norm, Problem, Rotary, Solution

from .fault import Changed, Fault, without


@dataclass
class Turned(NumpyEngine):
    changes: dict[str, Callable[[Rotary, Problem], Any]]
    sides: tuple[str, ...]

    def run(self, problem: Problem) -> Solution:
        self.problem = problem
        return super().run(problem)

    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        if rotary and any(x is getattr(self.problem, side) for side in self.sides):
            rotary = replace(
                rotary, **{name: change(rotary, self.problem) for name, change in self.changes.items()}
            )
            rotary = replace(rotary, positions=rotary.positions % len(rotary.cos))
        return super().prepare(x, norm, rotary, precision)


def turned(*sides: str, **changes: Callable[[Rotary, Problem], Any]) -> Turned:
    return Turned(changes, sides or ("query", "new_key"))


def _row_in_step(_: Rotary, problem: Problem) -> Array:
    return np.asarray(
        np.arange(len(problem.query)) - np.repeat(problem.query_starts[:-1], problem.query_lengths)
    )


def _padded_first(rotary: Rotary, problem: Problem) -> Array:
    row = _row_in_step(rotary, problem)
    return np.where(row < problem.query_lengths[0], rotary.positions[:1] + row, 1)


def _still_from(table: Array, pair: int, value: int) -> Array:
    table = table.copy()
    table[:, pair:] = value
    return table


class RotaryBeforeNorm(NumpyEngine):
    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        return super().prepare(super().prepare(x, None, rotary, precision).expected, norm, None, precision)


class NormOverAllHeads(NumpyEngine):
    def normalise(self, x: Array, norm: Norm) -> Array:
        mean_square = np.mean(x * x, axis=(1, 2), keepdims=True)
        return np.asarray(x * norm.weight.astype(np.float64) / np.sqrt(mean_square + norm.epsilon))


def _norm(side: Norm | None, **changes: Any) -> Norm | None:
    return side and replace(side, **changes)


FAULTS = [
    Fault("rotary ignored", without("rotary"), ignores="rotary"),
    Fault("rotary_interleaved ignored", turned(interleaved=lambda r, p: False), ignores="interleaved_rotary"),
    Fault("rotary_offset ignored", turned(offset=lambda r, p: 0), ignores="rotary_offset"),
    Fault("rotary always interleaved", turned(interleaved=lambda r, p: True), "rotary -interleaved_rotary"),
    Fault(
        "Q rotated one position too far", turned("query", positions=lambda r, p: r.positions + 1), "rotary"
    ),
    Fault(
        "K rotated one position too far", turned("new_key", positions=lambda r, p: r.positions + 1), "rotary"
    ),
    Fault("Q and K rotated one position too far", turned(positions=lambda r, p: r.positions + 1), "rotary"),
    Fault("rotary positions that leave out the past", turned(positions=_row_in_step), "rotary chunk|decode"),
    Fault("rotary positions that wrap at 2,048", turned(positions=lambda r, p: r.positions % 2048), "rotary"),
    Fault(
        "the first sequence's rotary position for all",
        turned(positions=lambda r, p: r.positions[:1] + _row_in_step(r, p)),
        "rotary batch",
    ),
    Fault(
        "the first sequence's rotary position for all, and 1 past its end",
        turned(positions=_padded_first),
        "gqa rotary batch padding",
    ),
    Fault("rotary turning the other way", turned(sin=lambda r, p: -r.sin), "rotary"),
    Fault("cos and sin swapped", turned(cos=lambda r, p: r.sin, sin=lambda r, p: r.cos), "rotary"),
    Fault(
        "the last rotary pair left out",
        turned(cos=lambda r, p: _still_from(r.cos, -1, 1), sin=lambda r, p: _still_from(r.sin, -1, 0)),
        "rotary",
    ),
    Fault(
        "K not rotated",
        turned("new_key", cos=lambda r, p: np.ones_like(r.cos), sin=lambda r, p: np.zeros_like(r.sin)),
        "rotary",
    ),
    Fault(
        "partial rotary paired across the whole head",
        turned(
            cos=lambda r, p: np.pad(
                r.cos, ((0, 0), (0, p.query.shape[2] // 2 - r.cos.shape[1])), constant_values=1
            ),
            sin=lambda r, p: np.pad(r.sin, ((0, 0), (0, p.query.shape[2] // 2 - r.cos.shape[1]))),
        ),
        "partial_rotary -rotary_offset",
    ),
    Fault("the QK norm ignored", without("query_norm", "key_norm"), ignores="qk_norm"),
    Fault(
        "the norms of Q and K swapped",
        Changed(query_norm=lambda p: p.key_norm, key_norm=lambda p: p.query_norm),
        "qk_norm",
    ),
    Fault(
        "the norm's epsilon ignored",
        Changed(
            query_norm=lambda p: _norm(p.query_norm, epsilon=1e-6),
            key_norm=lambda p: _norm(p.key_norm, epsilon=1e-6),
        ),
        "qk_norm",
    ),
    Fault("the norm taken over all heads at once", NormOverAllHeads(), "qk_norm"),
    Fault("rotary before the norm", RotaryBeforeNorm(), "qk_norm rotary"),
]
