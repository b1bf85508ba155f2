"""The bounds of log-sum-exp and ALiBi hold an emulated 16-bit kernel, and not a faulty one."""

import numpy as np
import pytest
from reference_problems import dense_problem, dtype_named

from gqa_references import solve

HEADS, QUERIES, SIZE = 8, 12, 64
SLOPES = 2.0 ** -np.linspace(0.4, 8, HEADS)
LOG2_E = np.float32(np.log2(np.e))
TYPES = pytest.mark.parametrize("dtype", [dtype_named("float16"), dtype_named("bfloat16")], ids=str)


def kernel(query, key, value, slopes, *, from_key_0=False, distance_shift=0, base_2=False):
    """Causal, with float32 sums and exp2. It rounds the scaled query, the weights and the output."""

    def rounded(x):
        return x.astype(query.dtype).astype(np.float32)

    keys = np.arange(key.shape[1], dtype=np.float32)
    positions = keys[-QUERIES:, None]
    slopes = slopes.astype(np.float32)[:, None, None] * LOG2_E
    logits = rounded(rounded(query) * np.float32(SIZE**-0.5) * LOG2_E) @ rounded(key).mT
    logits += slopes * (keys if from_key_0 else keys - positions - distance_shift)
    logits[:, keys > positions] = -np.inf
    highest = logits.max(axis=-1, keepdims=True)
    weights = rounded(np.exp2(logits - highest))
    total = weights.sum(axis=-1, keepdims=True)
    lse = highest + np.log2(total) - (slopes * positions if from_key_0 else 0)
    assert lse.dtype == np.float32
    return rounded(weights @ rounded(value) / total), lse[..., 0] / (1 if base_2 else LOG2_E)


def error_ratios(dtype, keys, slopes=None, gain=1, kernel_slopes=None, **options):
    """The worst error over its bound, in the output and in the log-sum-exp."""
    rng = np.random.default_rng(keys)
    query = (gain * rng.standard_normal((HEADS, QUERIES, SIZE))).astype(dtype)
    key, value = rng.standard_normal((2, 1, keys, SIZE)).astype(dtype)
    solution = solve(dense_problem(query[None], key[None], value[None], alibi=slopes, lse=True))
    if kernel_slopes is None:
        kernel_slopes = np.zeros(HEADS) if slopes is None else slopes
    results = kernel(query, key, value, kernel_slopes, **options)
    return [
        np.max(abs(actual.swapaxes(0, 1) - true.expected) / true.bound)
        for actual, true in zip(results, (solution.output, solution.lse), strict=True)
    ]


@TYPES
@pytest.mark.parametrize("keys", [12, 300, 5000])
@pytest.mark.parametrize("gain", [0.01, 1, 20])
@pytest.mark.parametrize("slopes", [None, SLOPES], ids=["plain", "alibi"])
def test_an_honest_kernel_is_inside(dtype, keys, gain, slopes):
    assert max(error_ratios(dtype, keys, slopes, gain)) < 1


@TYPES
@pytest.mark.parametrize("keys", [300, 70000])
def test_alibi_may_count_from_key_0(dtype, keys):
    assert max(error_ratios(dtype, keys, SLOPES, gain=0.1, from_key_0=True)) < 1


@TYPES
@pytest.mark.parametrize("keys", [12, 5000])
def test_a_base_2_lse_is_outside(dtype, keys):
    output, lse = error_ratios(dtype, keys, base_2=True)
    assert output < 1
    assert lse > 10


@TYPES
def test_the_slopes_of_other_heads_are_outside(dtype):
    assert min(error_ratios(dtype, 300, SLOPES, kernel_slopes=np.roll(SLOPES, 1))) > 10


@TYPES
def test_distances_that_are_off_by_one_show_in_the_lse_alone(dtype):
    output, lse = error_ratios(dtype, 300, SLOPES, distance_shift=1)
    assert output < 1
    assert lse > 10
