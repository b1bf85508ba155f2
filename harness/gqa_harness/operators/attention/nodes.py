"""The Attention node, with the RotaryEmbedding and TensorScatter nodes that a decoder block has before it."""

from collections.abc import Iterable
from typing import Any

from onnx import helper

from ...models.graph import ATTENTION_NODE, GraphBuilder, positional
from ..base import Call
from . import names, reading

SWAP_HEADS_AND_ROWS = (0, 2, 1, 3)


def add_block(graph: GraphBuilder, call: Call, inputs: dict[str, str], outputs: dict[str, str]) -> None:
    graph.opsets[""] = reading.version_of(call)
    wires = dict(inputs)
    if "cos_cache" in wires:
        for name in "QK" if reading.rotates_key(call) else "Q":
            wires[name] = _rotate(graph, call, name, wires)
    for name, cache, updated in zip("KV", ("key_cache", "value_cache"), names.UPDATED, strict=True):
        if cache in wires:
            wires[name] = _scatter(graph, call, name, cache, wires, outputs[updated])
    ends = positional(names.NODE_INPUTS, wires), positional(names.NODE_OUTPUTS, outputs)
    graph.nodes.append(
        helper.make_node("Attention", *ends, ATTENTION_NODE, **_of(call, names.NODE_ATTRIBUTES))
    )


def _of(call: Call, attributes: Iterable[str]) -> dict[str, Any]:
    return {name: call.attributes[name] for name in attributes if name in call.attributes}


def _rotate(graph: GraphBuilder, call: Call, name: str, wires: dict[str, str]) -> str:
    attributes = _of(call, names.ROTARY_ATTRIBUTES)
    if name == "K" and "num_heads" in attributes:
        attributes["num_heads"] = call.attributes.get("kv_num_heads") or call.inputs["K"].shape[1]
    inputs = positional((name, *names.ROTARY_INPUTS), wires)
    return graph.tested_node("RotaryEmbedding", inputs, f"{name}_rotated", f"rotate_{name}", **attributes)


def _scatter(
    graph: GraphBuilder, call: Call, name: str, cache: str, wires: dict[str, str], output: str
) -> str:
    swapped = names.rows_first(call.inputs["Q"].ndim, call.attributes.get("axis"))
    if swapped:
        wires = wires | {
            name: graph.node("Transpose", [wires[name]], f"{name}_rows", perm=SWAP_HEADS_AND_ROWS)
        }
    inputs = positional((cache, name, "write_indices"), wires)
    graph.tested_node(
        "TensorScatter", inputs, output, f"scatter_{name}", **_of(call, names.SCATTER_ATTRIBUTES)
    )
    return graph.node("Transpose", [output], f"{name}_heads", perm=SWAP_HEADS_AND_ROWS) if swapped else output
