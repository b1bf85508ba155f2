"""Rotary frequencies: those that a configuration asks for, and whether a model's tables hold them."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from pydantic import AliasChoices, BaseModel, Field, PositiveFloat

from gqa_references.problem import Array

ROWS = (0, 1, 15, 255, 2047, 16383)  # of the tables. Slow pairs show their frequency only in the late ones


@dataclass(frozen=True)
class Turning:
    base: float
    kind: str
    frequencies: Array  # radians for each position, of each pair of channels
    gain: float = 1  # on the cosines and sines

    def difference(self, cos: Array, sin: Array) -> tuple[str, float, float] | None:
        """What differs, with the tables' value and ours. They have one column for each of our pairs."""
        rows = np.array([row for row in ROWS if row < len(cos)])
        tables, angles = (
            cos[rows].astype(float) + 1j * sin[rows].astype(float),
            rows[:, None] * self.frequencies,
        )
        # Exporters work the angles out in float32.
        allowed = self.gain * (2 * float(ml_dtypes.finfo(cos.dtype).eps) + 2.0**-19 * (1 + angles))
        wrong = ~(np.abs(tables - self.gain * np.exp(1j * angles)) <= allowed)
        if wrong[0].any():
            return "rotary gain", float(np.abs(tables[0, wrong[0].argmax()])), self.gain
        if not wrong.any():
            return None
        own, middle = np.angle(tables[1]), len(self.frequencies) // 2
        base = (
            float(f"{own[middle] ** (-len(own) / middle):.3g}") if middle and own[middle] > 0 else self.base
        )
        is_plain = np.allclose(own, base ** -(np.arange(len(own)) / len(own)), rtol=0.02, atol=1e-6)
        if is_plain and not math.isclose(base, self.base, rel_tol=0.02):
            return "rope_theta", base, self.base
        pair = int(np.where(wrong.any(axis=0), np.abs(own / self.frequencies - 1), -1).argmax())
        return (
            f"frequency of rotary pair {pair} ({self.kind})",
            float(own[pair]),
            float(self.frequencies[pair]),
        )


class Rope(BaseModel):
    """The rotary settings of transformers."""

    kind: str = Field("default", validation_alias=AliasChoices("rope_type", "type"))
    rope_theta: float | None = Field(None, gt=1)
    factor: PositiveFloat | None = None
    original_max_position_embeddings: PositiveFloat | None = None
    low_freq_factor: PositiveFloat | None = None
    high_freq_factor: PositiveFloat | None = None
    beta_fast: PositiveFloat | None = None
    beta_slow: PositiveFloat | None = None
    truncate: bool = True
    attention_factor: float | None = None
    mscale: float | None = None

    def turning(self, channels: int) -> Turning | None:
        """None for a kind whose frequencies change with the length, or if a number is left to the code."""
        base, factor, trained = self.rope_theta, self.factor, self.original_max_position_embeddings
        if not base:
            return None
        pairs = np.arange(channels // 2)
        plain, gain = base ** (-2 * pairs / channels), 1.0
        if self.kind == "default":
            return Turning(base, self.kind, plain)
        # The others slow each pair down by some share of `factor`.
        if self.kind == "linear" and factor:
            slowed = np.ones(len(pairs))
        elif self.kind == "llama3" and factor and trained and self.low_freq_factor and self.high_freq_factor:
            turns = trained * plain / (2 * math.pi)
            slowed = (self.high_freq_factor - turns) / (self.high_freq_factor - self.low_freq_factor)
        elif self.kind == "yarn" and factor and trained and not self.mscale:
            first, last = (
                channels / 2 * math.log(trained / (2 * math.pi * turns), base)
                for turns in (self.beta_fast or 32, self.beta_slow or 1)
            )
            first, last = (math.floor(first), math.ceil(last)) if self.truncate else (first, last)
            first, last = max(first, 0), min(last, channels - 1)
            slowed = (pairs - first) / (last - first or 1e-3)
            gain = self.attention_factor or 1 + 0.1 * math.log(max(factor, 1))
        else:
            return None
        return Turning(base, self.kind, plain * (1 - np.clip(slowed, 0, 1) * (1 - 1 / factor)), gain)
