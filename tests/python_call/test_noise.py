"""Rows, heads and tensors are held to their rounding noise: honest code passes, and small faults do not."""

import functools
import itertools
import math

import numpy as np
import pytest

from gqa_harness.judge import noise
from gqa_harness.testing import assert_attention_close, make_inputs

torch = pytest.importorskip("torch")
from benchmarks import specimens  # noqa: E402
from honest import eager  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")
STRICT = {"arithmetic": "float32_logits"}


@functools.cache
def inputs(size, keys=200):
    torch.manual_seed(size)
    return dict(specimens.inputs(keys, size))


def tensors(name="normal", dtype=torch.bfloat16, rows=8, size=128, keys=1024):
    q, k, v = inputs(size, keys)[name]
    return [x.to(dtype) for x in (q[:, :, -rows:], k, v)]


def failure(*tensors, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_attention_close(*tensors, **keywords)
    return str(caught.value)


def tf32(x):
    return (x.contiguous().view(torch.int32) & -(2**13)).view(torch.float32)


# At a head size of 96, the root of the scale rounds badly in both types.
@pytest.mark.parametrize(("dtype", "size"), [(torch.bfloat16, 96), (torch.float16, 64)])
@pytest.mark.parametrize("name", inputs(64))
def test_honest_code_passes_although_its_roundings_are_not_independent(name, dtype, size):
    qkv = tensors(name, dtype, 48, size, 200)
    if name == "uniform":  # or the mean of V would pass in bfloat16
        qkv[0] = qkv[0] * 4
    for attention in specimens.ROUNDING_LOGITS.values():
        assert assert_attention_close(attention(*qkv), *qkv).ratio < 0.9
    for attention in specimens.FLOAT32_LOGITS.values():
        assert assert_attention_close(attention(*qkv), *qkv, **STRICT).ratio < 0.9


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("logits", ["even", "peaked", "high", "low", "rising", "falling"])
def test_honest_code_passes_on_each_shape_of_logits(logits, dtype):
    qkv = make_inputs(heads=4, kv_heads=1, queries=100, keys=400, dtype=dtype, logits=logits)
    assert assert_attention_close(specimens.eager(*qkv), *qkv).ratio < 0.9
    assert assert_attention_close(specimens.split(*qkv), *qkv, **STRICT).ratio < 0.9


def test_the_shapes_of_logits_are_as_named():
    def logits(shape):
        q, k, _ = make_inputs(heads=1, kv_heads=1, keys=512, dtype="float32", logits=shape)
        return q[0, 0] @ k[0, 0].T / 8

    assert logits("even").std() == pytest.approx(1, rel=0.1)
    assert logits("peaked").std() == pytest.approx(4, rel=0.1)
    assert logits("high").mean() > 89  # where exp overflows in float32
    assert logits("low").mean() < -88
    assert logits("deep").max() < -1e5
    for shape, sign in ("rising", 1), ("falling", -1):
        tiles = logits(shape).reshape(128, 8, 64).max(axis=2)
        assert (sign * np.diff(tiles) > 10).all()


@pytest.mark.parametrize("mistake", specimens.MISTAKES)
@pytest.mark.parametrize("reference", ["numpy", "torch"])
def test_common_mistakes_fail_on_ordinary_tensors_in_bfloat16(mistake, reference):
    qkv = tensors()
    assert "attention is wrong" in failure(specimens.mistaken(mistake, *qkv), *qkv, reference=reference)


def test_the_message_names_the_test_the_place_and_the_cause():
    qkv = tensors()
    text = failure(specimens.faulty("scale", 2, *qkv), *qkv)
    assert "each value is within its bound, but the error of the whole is" in text
    assert "worst at batch 0, token" in text
    out = specimens.fused(*qkv)
    out[:, 3] *= 1.03
    assert "1 of 8 heads (head 3 most)" in failure(out, *qkv, **STRICT)
    out = specimens.fused(*qkv)
    out[0, 5, 2] = out[0, 5, 2] * 0.95
    text = failure(out, *qkv, **STRICT)
    assert "the error of 1 of 64 rows" in text
    assert "worst at batch 0, token 2, head 5" in text


def test_a_bias_shows_long_before_any_row_does():
    qkv = tensors("peaked", rows=256)
    text = failure(specimens.faulty("output", 2, *qkv), *qkv)
    assert "are 2% too large, where rounding allows a bias of" in text


def test_float32_logits_sees_a_fault_a_third_the_size():
    qkv = tensors("peaked")
    assert_attention_close(specimens.faulty("scale", 1.5, *qkv), *qkv)
    failure(specimens.faulty("scale", 0.5, *qkv), *qkv, **STRICT)


def test_the_result_holds_the_ratio_of_each_test():
    qkv = tensors()
    result = assert_attention_close(specimens.eager(*qkv), *qkv)
    assert set(result.ratios) == {"element", "row", "head", "tensor", "bias"}
    assert 0.3 < result.ratio == max(result.ratios.values()) < 1


def test_the_log_sum_exp_has_its_noise_too():
    qkv = tensors(rows=128)
    out, lse = eager(*qkv)
    assert_attention_close(out, *qkv, lse=lse, **STRICT)
    text = failure(out, *qkv, lse=lse + 0.004 * (-1) ** torch.arange(128), **STRICT)
    assert "lse: each value is within its bound, but" in text


@pytest.mark.parametrize(("dtype", "share"), [(torch.float32, 5e-5), (torch.float64, 3e-12)])
def test_the_wide_types_have_their_noise_too(dtype, share):
    qkv = tensors(dtype=dtype)
    out = specimens.eager(*qkv)
    assert_attention_close(out, *qkv)
    assert "each value is within its bound, but" in failure(out * (1 + share), *qkv)


@pytest.mark.parametrize(
    "features",
    [
        {"softcap": 2.0},
        {"sink": torch.linspace(5, 9, 8)},
        {"alibi": 2.0 ** -torch.arange(3, 11)},
        {"bias": torch.randn(1, 8, 1, 1024, generator=torch.Generator().manual_seed(0))},
    ],
    ids=lambda features: next(iter(features)),
)
def test_with_each_feature_an_output_2_percent_too_large_fails(features):
    qkv = tensors(rows=64)
    out, _ = eager(*qkv, **features)
    assert_attention_close(out, *qkv, **features)
    failure((out.float() * 1.02).bfloat16(), *qkv, **features)


@pytest.mark.parametrize("name", ["normal", "peaked", "V = K", "offset in V", "three keys"])
def test_tf32_passes_only_if_it_is_declared(name):
    q, k, v = qkv = tensors(name, torch.float32, 48, 64, 200)
    logits = specimens.wide_logits(tf32(q), tf32(k))
    weights = (logits - logits.amax(-1, keepdim=True)).exp()
    out = tf32(weights) @ tf32(v).repeat_interleave(4, 1) / weights.sum(-1, keepdim=True)
    assert "it would pass with the arithmetic 'tf32'" in failure(out, *qkv)
    assert_attention_close(out, *qkv, arithmetic="tf32")
    failure(out * 1.01, *qkv, arithmetic="tf32")


def test_a_failure_says_what_would_make_it_pass():
    qkv = tensors("peaked")
    assert "would pass without the arithmetic 'float32_logits'" in failure(
        specimens.eager(*qkv), *qkv, **STRICT
    )
    qkv = tensors(dtype=torch.float16)
    assert "would pass in bfloat16" in failure(specimens.fused(*qkv).bfloat16().half(), *qkv)


@pytest.mark.parametrize(("factor", "words"), [(1 / math.log(2), "left in"), (math.log(2), "left out")])
def test_a_stray_log2_of_e_is_named(factor, words):
    qkv = tensors()
    text = failure(eager(*qkv, scale=factor * 128**-0.5)[0], *qkv)
    assert "log2(e)" in text
    assert words in text


def test_one_dull_head_is_enough_to_prove_nothing():
    q, k, v = make_inputs(queries=64, dtype=torch.bfloat16)
    q[:, 5] *= 1e-3
    with pytest.raises(
        ValueError, match=r"the mean of the visible values in head 5 would pass too.*Use logits"
    ):
        assert_attention_close(specimens.fused(q, k, v), q, k, v)


def test_large_logits_in_bfloat16_can_be_judged_only_as_float32_logits():
    q, k, v = make_inputs(queries=64, dtype=torch.bfloat16, logits="deep")
    out = specimens.fused(q, k, v)
    with pytest.raises(ValueError, match=r"proves nothing.*give arithmetic='float32_logits'"):
        assert_attention_close(out, q, k, v)
    assert_attention_close(out, q, k, v, **STRICT)
    failure(0 * out, q, k, v, **STRICT)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_manuals_recipe_shows_a_softcap_that_is_ignored(dtype):
    qkv = make_inputs(dtype=dtype, logits="peaked")
    assert_attention_close(specimens.eager(*qkv, 30.0), *qkv, softcap=30)
    assert "softcap ignored" in failure(specimens.eager(*qkv), *qkv, softcap=30)


def test_the_limits_keep_to_their_chance():
    """For normal errors of the typical variance, whose sum of squares follows chi squared."""
    for groups, freedom in itertools.product((1, 100, 10**6), (1, 2, 3, 8, 64, 1000)):
        rarity = noise._rarity(groups)
        limit = noise._limit(rarity, 1 / freedom, 1 / freedom) / noise.TYPICAL
        half = torch.tensor(freedom / 2, dtype=torch.float64)
        assert torch.special.gammaincc(half, half * limit) * groups * noise.TESTS <= noise.CHANCE
    mantissas = 2 ** np.random.default_rng(0).uniform(0, 1, 100_000)
    assert (mantissas**-2).mean() == pytest.approx(noise.TYPICAL, abs=0.005)
