"""Faults in rotary embedding and in the QK norm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.precision import Precision
from gqa_references.step import Array, Bounded, Norm, Outcome, Rotary, Step

from .fault import Fault, Run, attributes, on_engine, on_step, without


@dataclass
class Turned(NumpyEngine):
    changes: dict[str, Callable[[Rotary, Step], Any]]
    sides: tuple[str, ...]

    def run(self, step: Step) -> Outcome:
        self.step = step
        return super().run(step)

    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        if rotary and any(x is getattr(self.step, side) for side in self.sides):
            rotary = replace(
                rotary, **{name: change(rotary, self.step) for name, change in self.changes.items()}
            )
            rotary = replace(rotary, positions=rotary.positions % len(rotary.cos))
        return super().prepare(x, norm, rotary, precision)


def turned(*sides: str, **changes: Callable[[Rotary, Step], Any]) -> Run:
    return on_engine(Turned(changes, sides or ("query", "key")))


def _row_in_step(_: Rotary, step: Step) -> Array:
    return np.asarray(np.arange(len(step.query)) - np.repeat(step.starts[:-1], np.diff(step.starts)))


def _still_from(table: Array, pair: int, value: int) -> Array:
    table = table.copy()
    table[:, pair:] = value
    return table


class RotaryBeforeNorm(NumpyEngine):
    def prepare(self, x: Array, norm: Norm | None, rotary: Rotary | None, precision: Precision) -> Bounded:
        return super().prepare(super().prepare(x, None, rotary, precision).due, norm, None, precision)


class NormOverAllHeads(NumpyEngine):
    def normalise(self, x: Array, norm: Norm) -> Array:
        mean_square = np.mean(x * x, axis=(1, 2), keepdims=True)
        return np.asarray(x * norm.weight.astype(np.float64) / np.sqrt(mean_square + norm.epsilon))


def _norm(side: Norm | None, **changes: Any) -> Norm | None:
    return side and replace(side, **changes)


FAULTS = [
    Fault("rotary ignored", attributes(do_rotary=0), ignores="rotary"),
    Fault("rotary_interleaved ignored", attributes(rotary_interleaved=0), ignores="interleaved_rotary"),
    Fault("rotary_offset ignored", attributes(rotary_offset=0), ignores="rotary_offset"),
    Fault("position_ids ignored", without("position_ids"), ignores="position_ids"),
    Fault("rotary always interleaved", attributes(rotary_interleaved=1), "rotary -interleaved_rotary"),
    Fault(
        "Q rotated one position too far", turned("query", positions=lambda r, s: r.positions + 1), "rotary"
    ),
    Fault("K rotated one position too far", turned("key", positions=lambda r, s: r.positions + 1), "rotary"),
    Fault("Q and K rotated one position too far", turned(positions=lambda r, s: r.positions + 1), "rotary"),
    Fault("rotary positions that leave out the past", turned(positions=_row_in_step), "rotary chunk|decode"),
    Fault("rotary positions that wrap at 2,048", turned(positions=lambda r, s: r.positions % 2048), "rotary"),
    Fault(
        "the first sequence's rotary position for all",
        turned(positions=lambda r, s: r.positions[:1] + _row_in_step(r, s)),
        "rotary batch",
    ),
    Fault("rotary turning the other way", turned(sin=lambda r, s: -r.sin), "rotary"),
    Fault("cos and sin swapped", turned(cos=lambda r, s: r.sin, sin=lambda r, s: r.cos), "rotary"),
    Fault(
        "the last rotary pair left out",
        turned(cos=lambda r, s: _still_from(r.cos, -1, 1), sin=lambda r, s: _still_from(r.sin, -1, 0)),
        "rotary",
    ),
    Fault(
        "K not rotated",
        turned("key", cos=lambda r, s: np.ones_like(r.cos), sin=lambda r, s: np.zeros_like(r.sin)),
        "rotary",
    ),
    Fault(
        "partial rotary paired across the whole head",
        turned(
            cos=lambda r, s: np.pad(
                r.cos, ((0, 0), (0, s.query.shape[2] // 2 - r.cos.shape[1])), constant_values=1
            ),
            sin=lambda r, s: np.pad(r.sin, ((0, 0), (0, s.query.shape[2] // 2 - r.cos.shape[1]))),
        ),
        "partial_rotary -rotary_offset",
    ),
    Fault("the QK norm ignored", without("q_norm_weight", "k_norm_weight"), ignores="qk_norm"),
    Fault(
        "the norms of Q and K swapped",
        on_step(query_norm=lambda s: s.key_norm, key_norm=lambda s: s.query_norm),
        "qk_norm",
    ),
    Fault(
        "the norm's epsilon ignored",
        on_step(
            query_norm=lambda s: _norm(s.query_norm, epsilon=1e-6),
            key_norm=lambda s: _norm(s.key_norm, epsilon=1e-6),
        ),
        "qk_norm",
    ),
    Fault("the norm taken over all heads at once", on_engine(NormOverAllHeads()), "qk_norm"),
    Fault("rotary before the norm", on_engine(RotaryBeforeNorm()), "qk_norm rotary"),
]
