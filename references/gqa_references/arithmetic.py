"""Declared arithmetic: what each kind adds to the bound. docs/numerics.md derives the terms.

The NumPy and the PyTorch engine share this code, so it uses only what both libraries spell alike.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import codes
from .bound import Precision
from .problem import Problem

KINDS = {
    "narrow_softmax": "the row's maximum is subtracted in the activation type",
    "float16_output_sum": "with float16 activations, the weighted values are summed in float16",
    "float16_sums": "with float16 activations, so are the weights and the products of Q and K",
    "float8_weights": "on a float8 cache, the weights are rounded to float8",
}
FLOAT16_UNIT, FLOAT16_TINY = 2.0**-11, 2.0**-25
FLOAT8_UNIT, FLOAT8_TINY = 2.0**-4, 2.0**-10


def named(kinds: str | Iterable[str]) -> frozenset[str]:
    chosen = frozenset([kinds] if isinstance(kinds, str) else kinds)
    if unknown := sorted(chosen - KINDS.keys()):
        raise ValueError(f"no arithmetic is called {unknown[0]!r}; choose from {', '.join(KINDS)}")
    return chosen


def in_effect(problem: Problem) -> frozenset[str]:
    """The declared kinds that bear on a problem of these types."""
    if not problem.arithmetic:
        return frozenset()
    float16 = (problem.activation_type or problem.query.dtype) == np.float16
    bears = {
        "narrow_softmax": True,
        "float16_output_sum": float16,
        "float16_sums": float16,
        "float8_weights": (problem.value_pool or problem.key_pool).cells.dtype == codes.FLOAT8,
    }
    return frozenset(kind for kind in problem.arithmetic if bears[kind])


def allowance(xp: Any, problem: Problem, weights: Any, logit_error: Any, values: Any, output: Any) -> Any:
    """What is added to the bounds of a tile's output and of its log-sum-exp. `xp` is numpy or torch."""
    kinds, magnitudes = in_effect(problem), abs(values)
    if not weights.shape[-1]:
        return 0, 0
    sink = (1 - weights.sum(-1)[..., None]).clip(min=0)  # its weight
    largest = xp.maximum(xp.amax(weights, -1)[..., None], sink)
    counted = xp.sign(weights)  # 1 for each key that has a weight
    keys = counted.sum(-1)[..., None]

    # The error of each weight, the relative error of the denominator beside those, and that of the output
    weight_error, denominator, summing = 0 * weights, 0 * sink, 0
    if "narrow_softmax" in kinds:
        rounding = Precision.of(problem).rounding
        weight_error = weight_error + rounding * _times_depth(xp, weights, largest)
        denominator = denominator + rounding * _times_depth(xp, sink, largest)
    if "float8_weights" in kinds:
        rounded = xp.maximum(FLOAT8_UNIT * weights, FLOAT8_TINY * largest)
        weight_error = weight_error + xp.minimum(weights, rounded)
    if kinds & {"float16_output_sum", "float16_sums"}:
        rescalings = xp.log2(2 * keys.clip(min=1))
        roundings = counted @ xp.sign(magnitudes) + rescalings
        summing = roundings * (FLOAT16_UNIT * (weights @ magnitudes) + FLOAT16_TINY)
        if "float16_sums" in kinds:
            denominator = denominator + FLOAT16_UNIT * (keys + rescalings)
            weight_error = weight_error + weights * logit_error * math.sqrt(problem.query.shape[2])
    denominator = denominator + weight_error.sum(-1)[..., None]
    return weight_error @ magnitudes + abs(output) * denominator + summing, denominator[..., 0]


def _times_depth(xp: Any, weights: Any, largest: Any) -> Any:
    """p (m - x), where m is the highest logit."""
    return weights * xp.log(largest.clip(min=1e-300) / weights.clip(min=1e-300))
