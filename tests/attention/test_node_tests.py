"""Our references against onnx's node tests of the three operators, from the installed package."""

import importlib

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as node_cases

from gqa_harness.judge.compare import compare
from gqa_harness.operators import OPERATORS
from gqa_harness.operators.attention.names import NODE_INPUTS, NODE_OUTPUTS, UPDATED
from gqa_harness.operators.base import Call
from gqa_harness.operators.node_reader import attributes_of

ATTENTION = OPERATORS["Attention"]


def node_tests(module, op):
    # Importing a module generates its tests. The public loader would generate those of every operator.
    importlib.import_module(f"{node_cases.__name__}.{module}")
    return [
        pytest.param(case, id=case.name)
        for case in node_cases._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [op]
    ]


ATTENTION_TESTS = node_tests("attention", "Attention")
ROTARY_TESTS = node_tests("rotaryembedding", "RotaryEmbedding")
SCATTER_TESTS = node_tests("tensorscatter", "TensorScatter")


def read(case, input_names, output_names):
    """The node's attributes, and its tensors under the names of their positions."""
    (node,), ((inputs, outputs),) = case.model.graph.node, case.data_sets

    def named(names, wires, tensors):
        used = [name for name, wire in zip(names, wires, strict=False) if wire]
        arrays = [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in tensors]
        return dict(zip(used, arrays, strict=True))

    return (
        attributes_of(node),
        named(input_names, node.input, inputs),
        named(output_names, node.output, outputs),
    )


def assert_agree(call, theirs, engine="numpy"):
    ours = call.expected(engine)
    comparison = compare({name: ours[name] for name in theirs}, theirs)
    assert comparison.ratio <= 1, comparison.malformed or [rows.name for rows in comparison.wrong]


def test_all_of_them_are_loaded():
    assert len(ATTENTION_TESTS) >= 93
    assert len(ROTARY_TESTS) >= 8
    assert len(SCATTER_TESTS) >= 3


@pytest.mark.parametrize("engine", ["numpy", "torch"])
@pytest.mark.parametrize("case", ATTENTION_TESTS)
def test_attention(case, engine):
    if engine == "torch":
        pytest.importorskip("torch")
    attributes, inputs, outputs = read(case, NODE_INPUTS, NODE_OUTPUTS)
    opset = min(case.model.opset_import[0].version, 25)
    assert_agree(
        Call(ATTENTION, inputs, attributes, opset=opset, outputs=frozenset(outputs)), outputs, engine
    )


@pytest.mark.parametrize("case", ROTARY_TESTS)
def test_rotary_embedding(case):
    """X goes in as K, and comes out rotated as the present."""
    attributes, inputs, outputs = read(case, ("K", "cos_cache", "sin_cache", "position_ids"), ["present_key"])
    x = inputs["K"]
    if heads := attributes.get("num_heads"):
        attributes |= {"q_num_heads": heads, "kv_num_heads": heads}
        outputs["present_key"] = outputs["present_key"].reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
    declared = frozenset({"Y", "present_key", "present_value"})
    assert_agree(Call(ATTENTION, {"Q": x, "V": x} | inputs, attributes, opset=23, outputs=declared), outputs)


@pytest.mark.parametrize("case", SCATTER_TESTS)
def test_tensor_scatter(case):
    attributes, inputs, outputs = read(case, ("key_cache", "K", "write_indices"), UPDATED)
    update = inputs["K"]
    inputs = {"Q": update, "V": update, "value_cache": inputs["key_cache"]} | inputs
    if update.ndim == 3:
        attributes |= {"q_num_heads": 1, "kv_num_heads": 1}
    call = Call(ATTENTION, inputs, attributes, opset=24, outputs=frozenset({"Y", *UPDATED}))
    assert_agree(call, outputs)
    np.testing.assert_array_equal(call.expected()[UPDATED[0]].stored, outputs[UPDATED[0]])
