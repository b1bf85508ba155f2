"""Every engine against attention that others wrote."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from reference_problems import dense_problem

from gqa_references import group_query_attention, solve

BATCH, HEADS, KV_HEADS, SIZE = 2, 6, 2, 16
LENGTHS = pytest.mark.parametrize(("past", "new"), [(0, 19), (40, 1), (21, 5)])


def tensors(past, new):
    """Q, and all the keys and values, as (batch, head, token, channel), and a bias."""
    rng = np.random.default_rng(past)
    key, value = rng.standard_normal((2, BATCH, KV_HEADS, past + new, SIZE))
    bias = rng.standard_normal((BATCH, HEADS, new, past + new))
    return rng.standard_normal((BATCH, HEADS, new, SIZE)), key, value, bias


def ours(engine, query, key, value, inputs, **attributes):
    new, total = query.shape[2], key.shape[2]
    fresh = {"query": query, "key": key[:, :, -new:], "value": value[:, :, -new:]}
    inputs = inputs | {name: x.swapaxes(1, 2).reshape(BATCH, new, -1) for name, x in fresh.items()}
    inputs |= {"past_key": key[:, :, :-new], "past_value": value[:, :, :-new]}
    inputs |= {"seqlens_k": np.full(BATCH, total - 1), "total_sequence_length": np.int32(total)}
    if 1 < new < total:
        inputs["query_seqlens"] = np.full(BATCH, new)
    attributes |= {"num_heads": HEADS, "kv_num_heads": KV_HEADS}
    output = group_query_attention(inputs, attributes, engine=engine).output.due
    return output.reshape(BATCH, new, HEADS, SIZE).swapaxes(1, 2)


def onnx_node(op, inputs, outputs=1, **attributes):
    names = [name if x is not None else "" for name, x in inputs.items()]
    feeds = {name: x for name, x in inputs.items() if x is not None}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [helper.make_tensor_value_info(name, TensorProto.UNDEFINED, None) for name in feeds],
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in results],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])
    return ReferenceEvaluator(model).run(None, feeds)[0]


@LENGTHS
@pytest.mark.parametrize("window", [-1, 7])
def test_pytorch_sdpa(engine, past, new, window):
    torch = pytest.importorskip("torch")
    query, key, value, bias = tensors(past, new)
    allowed = torch.ones(new, past + new, dtype=torch.bool).tril(past)
    if window > 0:
        allowed = allowed.triu(past - window + 1)
    mask = torch.from_numpy(bias).masked_fill(~allowed, -torch.inf)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *map(torch.from_numpy, (query, key, value)), mask, enable_gqa=True
    )
    actual = ours(engine, query, key, value, {"attention_bias": bias}, local_window_size=window)
    np.testing.assert_allclose(actual, expected.numpy(), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("past", "new", "causal", "softcap"),
    [(0, 19, 1, 0.0), (21, 5, 1, 0.0), (40, 1, 1, 0.0), (0, 19, 0, 0.0), (0, 19, 0, 1.5), (40, 1, 0, 1.5)],
)
def test_onnx_attention(engine, past, new, causal, softcap):
    query, key, value, _ = tensors(past, new)
    inputs = {"q": query, "k": key[:, :, past:], "v": value[:, :, past:], "mask": None}
    inputs |= {"past_key": key[:, :, :past], "past_value": value[:, :, :past]}
    expected = onnx_node("Attention", inputs, 3, is_causal=causal, softcap=softcap, scale=0.25)
    actual = ours(engine, query, key, value, {}, causal=causal, softcap=softcap, scale=0.25)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_onnx_rotary_embedding(engine, interleaved):
    query, key, value, _ = tensors(0, 9)
    rng = np.random.default_rng(0)
    angles, positions = rng.uniform(0, 7, (30, SIZE // 2)), rng.integers(0, 30, (BATCH, 9))
    tables = {"cos_cache": np.cos(angles), "sin_cache": np.sin(angles), "position_ids": positions}
    every_id = {"query_seqlens": np.full(BATCH, 9)}  # without it, a first prompt reads only the first id
    turned = [onnx_node("RotaryEmbedding", {"x": x} | tables, interleaved=interleaved) for x in (query, key)]
    actual = ours(engine, query, key, value, tables | every_id, do_rotary=1, rotary_interleaved=interleaved)
    np.testing.assert_allclose(actual, ours("numpy", *turned, value, {}), rtol=0, atol=1e-10)


def uneven_tensors(queries, keys):
    """Heads of an odd size, and values of another."""
    rng = np.random.default_rng(keys)
    shapes = (HEADS, queries, 7), (KV_HEADS, keys, 7), (KV_HEADS, keys, 20)
    return [rng.standard_normal((BATCH, *shape)) for shape in shapes]


def by_head(rows):
    """From a solution's (token, head, ...) to (batch, head, token, ...)."""
    return rows.reshape(BATCH, -1, *rows.shape[1:]).swapaxes(1, 2)


def by_token(table):
    return table.swapaxes(1, 2).reshape(-1, table.shape[1], table.shape[3])


def assert_matches_sdpa(engine, tensors, fields, **options):
    torch = pytest.importorskip("torch")
    expected = torch.nn.functional.scaled_dot_product_attention(
        *map(torch.from_numpy, tensors), enable_gqa=True, **options
    )
    actual = solve(dense_problem(*tensors, **fields), engine=engine).output.expected
    np.testing.assert_allclose(by_head(actual), expected.numpy(), rtol=0, atol=1e-10, equal_nan=False)


SHAPES = pytest.mark.parametrize(("queries", "keys"), [(1, 40), (5, 21), (21, 5)])


@SHAPES
def test_sdpa_is_causal_from_the_top_left(engine, queries, keys):
    assert_matches_sdpa(engine, uneven_tensors(queries, keys), {"query_offsets": [0, 0]}, is_causal=True)


@SHAPES
@pytest.mark.parametrize("offset", [-4, 0, 3, 38])
def test_sdpa_with_a_band(engine, queries, keys, offset):
    torch = pytest.importorskip("torch")
    band = torch.ones(queries, keys, dtype=torch.bool).triu(offset - 3).tril(offset + 2)
    fields = {"query_offsets": [offset] * BATCH, "causal": False, "window": 4, "window_right": 2}
    assert_matches_sdpa(engine, uneven_tensors(queries, keys), fields, attn_mask=band)


@SHAPES
def test_sdpa_with_alibi_as_its_paper_adds_it(engine, queries, keys):
    """There the bias grows with the key's position, which under a causal mask gives the same weights."""
    torch = pytest.importorskip("torch")
    slopes = 2.0 ** (-8 * np.arange(1, HEADS + 1) / HEADS)
    causal = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    bias = torch.from_numpy(slopes[:, None, None] * np.arange(keys)).where(causal, -torch.inf)
    assert_matches_sdpa(engine, uneven_tensors(queries, keys), {"alibi": slopes}, attn_mask=bias)


@SHAPES
def test_pytorch_logsumexp(engine, queries, keys):
    torch = pytest.importorskip("torch")
    tensors = uneven_tensors(queries, keys)
    query, key, _ = map(torch.from_numpy, tensors)
    logits = 0.5 * query @ key.repeat_interleave(HEADS // KV_HEADS, dim=1).mT
    causal = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    expected = logits.where(causal, -torch.inf).logsumexp(dim=-1)
    actual = solve(dense_problem(*tensors, scale=0.5, lse=True), engine=engine).lse.expected
    np.testing.assert_allclose(by_head(actual), expected.numpy(), rtol=0, atol=1e-10, equal_nan=False)


@SHAPES
@pytest.mark.parametrize("mask_heads", [1, HEADS])
def test_onnx_attention_with_a_boolean_mask(engine, queries, keys, mask_heads):
    query, key, value = uneven_tensors(queries, keys)
    mask = np.random.default_rng(0).random((BATCH, mask_heads, queries, keys)) < 0.6
    mask[..., 3] = True
    expected = onnx_node("Attention", {"q": query, "k": key, "v": value, "mask": mask}, scale=0.25)
    problem = dense_problem(query, key, value, causal=False, mask=by_token(mask), scale=0.25)
    actual = solve(problem, engine=engine).output.expected
    np.testing.assert_allclose(by_head(actual), expected, rtol=0, atol=1e-10, equal_nan=False)
