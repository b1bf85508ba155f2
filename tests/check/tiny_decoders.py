"""Decoders of three layers, with the inputs and outputs that exporters give them."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from gqa_harness.models.graph import GraphBuilder

LAYERS, HEADS, KV_HEADS, SIZE, VOCABULARY = 3, 4, 2, 16, 50
WIDTH = HEADS * SIZE
OPS = ("GroupQueryAttention", "PagedAttention", "Attention")


def decoder(op="GroupQueryAttention", dtype="float32", attributes=None, gains=None, packed=False, **form):
    """`attributes` and `gains`, a factor on the weights of Q, are by layer.

    `form` may ask for `embeddings` in place of tokens, the `state` of a convolution, rotary tables of some
    `theta`, or an int8 cache with a `step` between its codes.
    """
    graph, rng, dtype = GraphBuilder(), np.random.default_rng(0), np.dtype(dtype)
    graph.opsets = {"": 23} if op == "Attention" else {"": 19, "com.microsoft": 1}
    tokens = ["tokens"] if op == "PagedAttention" else ["batch", "sequence"]

    def weight(name, rows, columns, gain=1):
        return graph.constant(name, (gain * rng.normal(size=(rows, columns)) / rows**0.5).astype(dtype))

    if form.get("embeddings"):
        x = graph.feed("inputs_embeds", np.zeros(0, dtype), [*tokens, WIDTH])
    else:
        ids = graph.feed("input_ids", np.zeros(0, np.int64), tokens)
        x = graph.node("Gather", [weight("embedding", VOCABULARY, WIDTH, VOCABULARY**0.5), ids], "embedded")
    if form.get("state"):
        state = graph.feed("past.9.conv", np.zeros(0, dtype), ["batch", 1, WIDTH])
        x = graph.node("Add", [x, state], "convolved")
        graph.output(
            graph.node("ReduceMean", [x, graph.constant("axis", np.ones(1, np.int64))], "present.9.conv"),
            dtype,
            ["batch", 1, WIDTH],
        )
    lengths = _lengths(graph, op)
    angles = rng.uniform(0, 6, (128, SIZE // 2))
    if theta := form.get("theta"):
        angles = np.outer(np.arange(2048), theta ** -(np.arange(0, SIZE, 2) / SIZE))
    cells = np.dtype(np.int8) if form.get("step") else dtype
    tables = [graph.constant(f.__name__, f(angles).astype(dtype)) for f in (np.cos, np.sin)]
    for layer in range(LAYERS):
        parts = ("q", HEADS, (gains or {}).get(layer, 1)), ("k", KV_HEADS, 1), ("v", KV_HEADS, 1)
        qkv = [
            graph.node("MatMul", [x, weight(f"w{name}{layer}", WIDTH, n * SIZE, gain)], f"{name}{layer}")
            for name, n, gain in parts
        ]
        if packed:
            qkv = [graph.node("Concat", qkv, f"qkv{layer}", axis=-1), "", ""]
        dims = {
            "GroupQueryAttention": ["batch", KV_HEADS, "past", "head_size"],  # as the genai builder has it
            "PagedAttention": ["blocks", 16, KV_HEADS, SIZE],
            "Attention": ["batch", KV_HEADS, "past", SIZE],
        }[op]
        pasts = [
            graph.feed(f"past_key_values.{layer}.{s}", np.zeros(0, cells), dims) for s in ("key", "value")
        ]
        presents = [f"present.{layer}.{side}" for side in ("key", "value")]
        own = {"kv_num_heads": KV_HEADS} | (attributes or {}).get(layer, {})
        if op == "Attention":
            inputs, own = [*qkv, "", *pasts], own | {"q_num_heads": HEADS, "is_causal": 1}
        else:
            inputs = [*qkv, *pasts, *lengths, *tables]
            own |= {"num_heads": HEADS, "do_rotary": 1, "domain": "com.microsoft"}
        if form.get("step"):
            inputs += ["", "", "", *[graph.constant(f"step{layer}", np.float32([form["step"]]))] * 2]
            own |= {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
        graph.nodes.append(
            helper.make_node(op, inputs, [f"y{layer}", *presents], f"/layers.{layer}/attn", **own)
        )
        x = graph.node("Add", [x, f"y{layer}"], f"x{layer}")
        for name in presents:
            graph.output(name, cells, [size if size != "past" else "total" for size in dims])
    graph.output(
        graph.node("MatMul", [x, weight("head", WIDTH, VOCABULARY)], "logits"), dtype, [*tokens, VOCABULARY]
    )
    return onnx.load_model_from_string(graph.serialise())


def _lengths(graph, op):
    if op == "Attention":
        return []
    if op == "PagedAttention":
        shapes = {"cumulative_sequence_lengths": ["edges"], "past_sequence_lengths": ["batch"]}
        shapes["block_table"] = ["batch", "columns"]
        return [graph.feed(name, np.zeros(0, np.int32), dims) for name, dims in shapes.items()]
    mask = graph.feed("attention_mask", np.zeros(0, np.int64), ["batch", "total"])
    one = graph.constant("one", np.ones(1, np.int64))
    last = graph.node("Sub", [graph.node("ReduceSum", [mask, one], "lengths", keepdims=0), one], "last")
    total = graph.node("Gather", [graph.node("Shape", [mask], "mask_shape"), one], "width")
    return [graph.node("Cast", [name], f"{name}_32", to=TensorProto.INT32) for name in (last, total)]
