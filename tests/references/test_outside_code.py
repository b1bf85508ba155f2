"""Every engine against attention that others wrote."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from gqa_references import group_query_attention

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
    due = torch.nn.functional.scaled_dot_product_attention(
        *map(torch.from_numpy, (query, key, value)), mask, enable_gqa=True
    )
    seen = ours(engine, query, key, value, {"attention_bias": bias}, local_window_size=window)
    np.testing.assert_allclose(seen, due.numpy(), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("past", "new", "causal", "softcap"),
    [(0, 19, 1, 0.0), (21, 5, 1, 0.0), (40, 1, 1, 0.0), (0, 19, 0, 0.0), (0, 19, 0, 1.5), (40, 1, 0, 1.5)],
)
def test_onnx_attention(engine, past, new, causal, softcap):
    query, key, value, _ = tensors(past, new)
    inputs = {"q": query, "k": key[:, :, past:], "v": value[:, :, past:], "mask": None}
    inputs |= {"past_key": key[:, :, :past], "past_value": value[:, :, :past]}
    due = onnx_node("Attention", inputs, 3, is_causal=causal, softcap=softcap, scale=0.25)
    seen = ours(engine, query, key, value, {}, causal=causal, softcap=softcap, scale=0.25)
    np.testing.assert_allclose(seen, due, rtol=0, atol=1e-10)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_onnx_rotary_embedding(engine, interleaved):
    query, key, value, _ = tensors(0, 9)
    rng = np.random.default_rng(0)
    angles, positions = rng.uniform(0, 7, (30, SIZE // 2)), rng.integers(0, 30, (BATCH, 9))
    tables = {"cos_cache": np.cos(angles), "sin_cache": np.sin(angles), "position_ids": positions}
    turned = [onnx_node("RotaryEmbedding", {"x": x} | tables, interleaved=interleaved) for x in (query, key)]
    seen = ours(engine, query, key, value, tables, do_rotary=1, rotary_interleaved=interleaved)
    np.testing.assert_allclose(seen, ours("numpy", *turned, value, {}), rtol=0, atol=1e-10)
