"""How far from the true values a right kernel may land. docs/numerics.md derives each term."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from .problem import Array, Bounded, Pool, Problem
from .tile import Tile, Weighed, matmul

# Per visible key, as a share of the output: the drift of a float32 sum, or of weights that are all
# rounded the same way in float16's subnormal range.
DRIFT = 2.0**-25
# A few roundings in float32, in which every kernel holds its quantisation scales, ALiBi and log-sum-exp.
FLOAT32_ROUNDING = 2.0**-22
# A key that may hold another code moves its logit by more than a first-order sum of squares: this factor
# makes the estimate a true limit for two such codes in one key.
FLIPS = 1.5


@dataclass(frozen=True)
class Precision:
    rounding: float  # r: the allowance for one rounding, as a share of the number
    tiny: float  # t: half of the smallest step that the type can take
    qk_rounding: float  # g r: the allowance for all roundings of Q and K on their way to a logit

    @classmethod
    def of(cls, problem: Problem) -> "Precision":
        own = problem.activation_type
        info = ml_dtypes.finfo(problem.query.dtype if own is None else own)
        unit = float(info.eps) / 2
        # 16-bit kernels sum in float32, which costs nothing. Wider ones sum in their own type.
        rounding = unit * (1.25 if info.bits == 16 else 16)
        # bfloat16 and float32 kernels may flush subnormals to zero.
        tiny = float(info.smallest_subnormal) / 2 if info.nexp < 8 else 2.0**-120
        stages = 1 + (problem.rotary is not None) + (problem.query_norm is not None)
        return cls(rounding, tiny, rounding * math.sqrt(stages))


# New keys and values. What is only copied must be exact.


def after_norm(precision: Precision, normalised: Array) -> Array:
    return np.asarray(2 * precision.rounding * np.abs(normalised) + 2 * precision.tiny)


def after_rotary(precision: Precision, own: Bounded, partner: Bounded, cos: Array, sin: Array) -> Array:
    """Of `own * cos ± partner * sin`. The sum may cancel, so the error follows the two products."""
    own_error = own.bound + 2 * precision.rounding * np.abs(own.expected)
    partner_error = partner.bound + 2 * precision.rounding * np.abs(partner.expected)
    return np.asarray(own_error * np.abs(cos) + partner_error * np.abs(sin) + 3 * precision.tiny)


def before_quantising(new: Bounded, scale: Array) -> Array:
    """x * (1 / scale) and x / scale can differ in float32, unless the scale is a power of two."""
    inexact = np.frexp(np.abs(scale))[0] != 0.5
    return np.asarray(new.bound + FLOAT32_ROUNDING * np.abs(new.expected) * inexact)


class Uncertainty:
    """d and dv: how far the rows that a right kernel has just stored, and then reads, may be from ours."""

    def __init__(self, problem: Problem, new_key: Bounded | None, new_value: Bounded | None) -> None:
        # Both have a row for each new token, and a last row of zeros for the slots that were not written.
        count = 0 if new_key is None else len(new_key.bound)
        self.of_key, self.of_value = np.zeros((2, count + 1, problem.kv_heads))
        self.token_in_slot = np.full(len(problem.key_pool.cells) * problem.block_size + 1, -1)
        if new_key is None:
            return
        self.token_in_slot[problem.slots] = np.arange(count)
        key_steps = _in_numbers(new_key.bound, problem.key_pool)
        if problem.key_pool.scale is not None:  # the roundings of a plain key are in `qk_rounding`
            self.of_key[:-1] = FLIPS * norm4(key_steps)
        if new_value and problem.value_pool:
            self.of_value[:-1] = _in_numbers(new_value.bound, problem.value_pool).max(axis=-1)
        else:
            self.of_value[:-1] = key_steps[..., : problem.value_size].max(axis=-1)


def _in_numbers(bound: Array, pool: Pool) -> Array:
    return bound if pool.scale is None else bound * np.abs(pool.scale)


# Attention


class HeadBound:
    """The bounds of all queries that read one KV head of one sequence."""

    def __init__(
        self, problem: Problem, keys: Array, values: Array, slots: Array, head: int, uncertainty: Uncertainty
    ) -> None:
        self.problem, self.precision = problem, Precision.of(problem)
        new_tokens = uncertainty.token_in_slot[slots]
        key_uncertainty = uncertainty.of_key[new_tokens, head]
        self.value_uncertainty = uncertainty.of_value[new_tokens, head]
        self.key_error = abs(problem.scale) * (self.precision.qk_rounding * norm4(keys) + key_uncertainty)
        self.magnitudes = np.abs(values)
        # Subnormals: the output may be rounded twice, and the weights are each rounded at random.
        self.underflow = self.precision.tiny * (2.5 + 3 * np.sqrt(np.einsum("jc,jc->c", values, values)))

    def logit_error(self, tile: Tile, weighed: Weighed) -> Array:
        """e, for each query and key."""
        error = self._logit_rounding(weighed)
        error += norm4(tile.query)[..., None] * self.key_error[tile.columns]
        if (slopes := self.problem.alibi) is not None:
            # The softmax is the same if distances count from key 0, and kernels do count so.
            length = self.problem.key_lengths[tile.sequence]
            error += FLOAT32_ROUNDING * np.abs(slopes[tile.heads, None]) * length
        return error

    def output(self, tile: Tile, weighed: Weighed, logit_error: Array) -> Array:
        rounding, size = self.precision.rounding, np.abs(weighed.output)
        weight_error = rounding + logit_error
        weight_error *= weighed.weights
        bound = matmul(weight_error, self.magnitudes[tile.columns])
        denominator = rounding + _mean(weighed, logit_error)
        bound += size * (denominator + DRIFT * tile.visible.sum(axis=-1, keepdims=True))
        bound += self.underflow
        if self.value_uncertainty.any():
            bound += matmul(weighed.weights, self.value_uncertainty[tile.columns, None])
        return bound

    def lse(self, tile: Tile, weighed: Weighed, logit_error: Array, lse: Array) -> Array:
        """The denominator's relative error is the absolute error of its logarithm."""
        denominator = self.precision.rounding + _mean(weighed, logit_error)[..., 0]
        drift = DRIFT * tile.visible.sum(axis=-1)
        sees_a_key = (tile.visible & (weighed.logits != -np.inf)).any(axis=-1)
        return np.where(sees_a_key, denominator + drift + FLOAT32_ROUNDING * np.abs(lse), np.inf)

    def scores(self, weighed: Weighed, logit_error: Array) -> Array:
        rounding, tiny = self.precision.rounding, self.precision.tiny
        if self.problem.scores == "logits":
            # e is a few standard deviations. Weights and outputs count it twice, so logits do too.
            return np.asarray(2 * (logit_error + self._logit_rounding(weighed) + 2 * tiny))
        relative = logit_error + _mean(weighed, logit_error) + 2 * rounding
        return np.asarray(weighed.weights * relative + 2 * tiny)

    def _logit_rounding(self, weighed: Weighed) -> Array:
        size = np.abs(weighed.product)
        if weighed.logits is not weighed.product:
            size = np.where(weighed.logits > -np.inf, np.maximum(size, np.abs(weighed.logits)), 0)
        size *= self.precision.rounding
        return np.asarray(size)


def _mean(weighed: Weighed, logit_error: Array) -> Array:
    """Σ p e"""
    return np.asarray(np.vecdot(weighed.weights, logit_error)[..., None])


def norm4(x: Array) -> Array:
    """The 4-norm of each row. That of q times that of k is at least the 2-norm of the terms of q . k."""
    squares = x * x
    norms: Array = np.vecdot(squares, squares) ** 0.25
    return norms
