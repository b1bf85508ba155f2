"""Every engine, through the public functions, against answers worked out on paper."""

import math

import ml_dtypes
import numpy as np
import pytest

from gqa_references import group_query_attention, paged_attention

pytestmark = pytest.mark.filterwarnings("error")


def rows(*first_channel, size=8, dtype=np.float64):
    """Tokens of one head whose other channels are 0."""
    x = np.zeros((len(first_channel), size), dtype)
    x[:, 0] = first_channel
    return x


def prompt(engine, query, key, value, inputs=None, **attributes):
    total = len(query)
    tensors = {"query": query[None], "key": key[None], "value": value[None]}
    lengths = {"seqlens_k": np.int32([total - 1]), "total_sequence_length": np.int32(total)}
    defaults = {"num_heads": 1, "kv_num_heads": 1, "scale": 1.0}
    return group_query_attention(tensors | lengths | (inputs or {}), defaults | attributes, engine=engine)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


# The exponentials of the logits are 1, 2 and 5, and the values 8, 2 and 4.
THREE = rows(1, 1, 1), rows(0, math.log(2), math.log(5)), rows(8, 2, 4)


@pytest.mark.parametrize(
    ("inputs", "attributes", "expected"),
    [
        ({}, {}, [8, 12 / 3, 32 / 8]),
        ({}, {"causal": 0}, [4, 4, 4]),
        ({}, {"local_window_size": 2}, [8, 12 / 3, 24 / 7]),
        ({}, {"scale": 2.0}, [8, 16 / 5, 116 / 30]),
        ({}, {"smooth_softmax": 1}, [8 / 2, 12 / 4, 32 / 9]),
        ({"head_sink": np.log([2.0])}, {}, [8 / 3, 12 / 5, 32 / 10]),
        ({"attention_bias": np.tile([math.log(3), -np.inf, 0], (1, 1, 3, 1))}, {}, [8, 8, 44 / 8]),
    ],
)
def test_weighted_means(engine, inputs, attributes, expected):
    assert_close(prompt(engine, *THREE, inputs, **attributes).output.due[0], rows(*expected))


def test_scores(engine):
    logits, weights = (prompt(engine, *THREE, qk_output=mode).scores.due[0, 0] for mode in (1, 2))
    assert_close(logits, np.tril(np.log([[1, 2, 5]] * 3)))
    assert_close(weights, [[1, 0, 0], [1 / 3, 2 / 3, 0], [1 / 8, 2 / 8, 5 / 8]])


def test_the_cap_comes_before_the_bias(engine):
    bias = {"attention_bias": np.tile([0.0, -2], (1, 1, 2, 1))}  # cancels a logit that is capped to 2
    result = prompt(engine, rows(1, 1), rows(0, 1000), rows(0, 6), bias, softcap=2.0)
    assert_close(result.output.due[0], rows(0, 3))


def test_neighbouring_query_heads_share_a_kv_head(engine):
    value = np.repeat([[1.0, 2.0]], 8, axis=1)
    result = prompt(engine, np.ones((1, 32)), np.ones((1, 16)), value, num_heads=4, kv_num_heads=2)
    assert_close(result.output.due[0, 0], np.repeat([1, 1, 2, 2], 8))


@pytest.mark.parametrize(("interleaved", "partner"), [(0, 8), (1, 1)])
def test_a_quarter_turn_moves_a_channel_to_its_partner(engine, interleaved, partner):
    tables = {"cos_cache": np.repeat([[1.0], [0]], 8, 1), "sin_cache": np.repeat([[0.0], [1]], 8, 1)}
    key = rows(3, 3, size=16)
    result = prompt(
        engine, key, key, rows(1, 0, size=16), tables, do_rotary=1, rotary_interleaved=interleaved
    )
    assert_close(result.key_cache.stored[0, 0], 3 * np.eye(16)[[0, partner]])
    assert_close(result.output.due[0, 1, 0], 1 / (1 + math.exp(9)))


def test_norm(engine):
    weights = {"q_norm_weight": np.ones(8), "k_norm_weight": np.full(8, 6.0)}
    result = prompt(engine, rows(1), rows(8), rows(1), weights, qk_norm_epsilon=1.0)
    assert_close(result.key_cache.stored[0, 0], rows(6 * 8 / 3))  # the mean square is 8


@pytest.mark.parametrize(
    ("dtype", "cells", "output"),
    [
        (np.int8, [0, 2, 2, -2, 19, 127, -128, 0], [0, 1, 1, -1, 9.5, 63.5, -64, 0]),
        (np.uint8, [0xA8, 0x6A, 0xFF, 0x80], [0, 1, 1, -1, 3.5, 3.5, -4, 0]),
        (
            ml_dtypes.float8_e4m3fn,
            [0.5, 1.5, 2.5, -2.5, 20, 448, -448, 0],
            [0.25, 0.75, 1.25, -1.25, 10, 224, -224, 0],
        ),
    ],
)
def test_codes_round_to_even_and_saturate(engine, dtype, cells, output):
    value = np.float16([[0.25, 0.75, 1.25, -1.25, 9.5, 1000, -1000, 0]])
    past, scale = np.zeros((1, 1, 1, len(cells)), dtype), np.float32([0.5])
    inputs = {"past_key": past, "past_value": past, "k_scale": scale, "v_scale": scale}
    modes = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": len(cells)}
    result = prompt(engine, value, value, value, inputs, **modes)
    assert_close(result.value_cache.stored.ravel().astype(float), cells)
    assert_close(result.output.due.ravel(), output)


def test_an_unmapped_block_is_left_out(engine):
    cache = np.zeros((3, 16, 1, 8))
    values = cache + np.array([10.0, np.nan, 1])[:, None, None, None]
    inputs = {
        "query": rows(0),
        "key": rows(0),
        "value": np.full((1, 8), 18.0),
        "key_cache": cache,
        "value_cache": values,
        "cumulative_sequence_length": np.int32([0, 1]),
        "past_seqlens": np.int32([32]),
        "block_table": np.int32([[-1, 2, 0]]),
    }
    result = paged_attention(inputs, {"num_heads": 1, "kv_num_heads": 1}, engine=engine)
    assert_close(result.output.due, np.full((1, 8), (16 + 18) / 17))
    assert result.value_cache.stored[0, :2, 0, 0].tolist() == [18, 10]
    assert values[0, 0, 0, 0] == 10, "the inputs are left as they are"
