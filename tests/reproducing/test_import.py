import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from gqa_harness.case_files import catalogue
from gqa_harness.models import skeleton
from gqa_harness.trials.runner import Trial

node = helper.make_node


def value(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def decoder(layers=({}, {}), keepdims=0, hidden=96):
    """Like a builder's export: lengths from a mask, packed projections, no head size on the cache."""
    inputs = [value("x0", ["B", "S", hidden]), value("mask", ["B", "T"], TensorProto.INT64)]
    weights = {"axis": np.array([1]), "one": np.array(1), "cos": np.ones((64, 8), "f4")}
    weights |= {"qkv": np.ones((hidden, 5 * 32), "f4"), "o": np.ones((96, hidden), "f4")}
    nodes = [
        node("ReduceSum", ["mask", "axis"], ["sum"], keepdims=keepdims),
        node("Sub", ["sum", "one"], ["last"]),
        node("Cast", ["last"], ["seqlens"], to=TensorProto.INT32),
        node("Shape", ["mask"], ["shape"]),
        node("Gather", ["shape", "one"], ["width"]),
        node("Cast", ["width"], ["total"], to=TensorProto.INT32),
    ]
    outputs = []
    for i, attributes in enumerate(layers):
        inputs += [value(f"{side}{i}", ["B", 1, "P", "H"]) for side in "kv"]
        outputs += [value(f"{side}{i}_out", ["B", 1, "T", "H"]) for side in "kv"]
        wires = [f"qkv{i}", "", "", f"k{i}", f"v{i}", "seqlens", "total", "cos", "cos", ""]
        attributes = {"num_heads": 3, "kv_num_heads": 1, "do_rotary": 1, "scale": 0.1} | attributes
        results = [f"y{i}", f"k{i}_out", f"v{i}_out"]
        nodes += [
            node("MatMul", [f"x{i}", "qkv"], [f"qkv{i}"]),
            node("GroupQueryAttention", wires, results, f"attn{i}", domain="com.microsoft", **attributes),
            node("MatMul", [f"y{i}", "o"], [f"x{i + 1}"]),
        ]
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return helper.make_graph(nodes, "decoder", inputs, outputs, constants)


def save(graph, **options):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "tiny.onnx", **options)


@pytest.fixture
def imported(cli):
    def run(*options):
        status, _, said = cli("import", "tiny.onnx", "-o", "out.yaml", *options)
        assert status == 0, said
        return catalogue.load(Path("out.yaml"))

    return run


def test_identical_layers_give_one_case_that_runs(imported, cpu):
    save(decoder())
    (entry,) = imported()
    case = entry.case
    assert (case.id, case.dtype, case.graph.packed_qkv) == ("tiny", "float32", True)
    assert case.heads.model_dump(exclude_none=True) == {"query": 3, "kv": 1, "size": 32, "rotary": 16}
    assert case.attributes == {"do_rotary": 1, "scale": 0.1}
    assert {name: (given.source, given.shape) for name, given in case.inputs.items()} == {
        "seqlens_k": ("mask_sum", None),
        "total_sequence_length": ("mask_shape", ()),
        "cos_cache": ("initializer", None),
        "sin_cache": ("initializer", None),
    }
    assert {"prompt", "chunk", "decode", "growing_cache"} <= entry.features
    assert Trial(entry).run(cpu).verdict == "pass"


def test_each_kind_of_layer_gets_a_case_that_passes_its_window(imported, cpu):
    save(decoder([{}, {"local_window_size": 512}] * 2, keepdims=1))
    entries = imported("--shared")
    assert [(entry.case.id, entry.plan.window) for entry in entries] == [
        ("tiny-layer-0", 0),
        ("tiny-layer-1", 512),
    ]
    assert entries[1].plan.longest > 512
    for entry in entries:
        assert (entry.case.inputs["seqlens_k"].shape, entry.case.cache.shared) == ((1, 1), True)
        assert Trial(entry).run(cpu).verdict == "pass"


@pytest.mark.parametrize(
    "case",
    [
        "cache: {mode: none}, attributes: {causal: 0}",
        "graph: {dims: literal}, past: [4]",
        "cache: {mode: static, capacity: 9}, inputs: {attention_bias: {shape: [1, 1, null, null]}}",
        "cache: {mode: windowed, capacity: 8, dtype: int4}, attributes: {local_window_size: 8}",
        "cache: {mode: static, dtype: int8, scales: [per_channel, per_tensor]}, inputs: {query_seqlens: {}}",
        "inputs: {total_sequence_length: {source: computed}, seqlens_k: {shape: [1, 1, 1]}}",
        "inputs: {total_sequence_length: {source: mask_max, shape: []}, seqlens_k: {source: mask_sum}}",
        "attributes: {do_rotary: 1, qk_output: 2}, inputs: {position_ids: {}}",
        "inputs: {q_norm_weight: {}, k_norm_weight: {}, head_sink: {source: initializer}}",
        "past: [3], graph: {omit: [present_key, present_value]}",
        "op: PagedAttention, dtype: bfloat16, cache: {dtype: int4}, inputs: {slot_mapping: {}}",
        "op: PagedAttention, graph: {packed_qkv: true}, inputs: {attention_metadata: {shape: [3]}}",
        "op: PagedAttention, heads: {kv: 1}, "
        "attributes: {kv_cache_layout: LATENT, v_head_size: 32, scale: 0.5}",
    ],
)
def test_the_model_of_a_case_imports_as_that_case(imported, case_file, case):
    def node_of(entry):
        job = Trial(entry).step(0, None, frozenset()).job
        inputs = {name: (tensor.dtype, tensor.ndim) for name, tensor in job.call.inputs.items()}
        sources = {name: given.source for name, given in entry.case.inputs.items() if given.source != "feed"}
        return job.model, (
            job.call.attributes,
            inputs,
            list(job.outputs),
            sources,
            entry.case.heads,
            entry.case.cache.mode,
        )

    model, due = node_of(*catalogue.load(case_file(f"id: a, steps: [{{new: [2]}}], {case}")))
    Path("tiny.onnx").write_bytes(model)
    assert node_of(*imported())[1] == due


def test_nodes_inside_a_branch_are_found(imported):
    graph = decoder()
    branch = helper.make_graph(graph.node, "branch", [], graph.output)
    choice = node("If", ["flag"], list("abcd"), then_branch=branch, else_branch=branch)
    inputs = [*graph.input, value("flag", [], TensorProto.BOOL)]
    save(helper.make_graph([choice], "outer", inputs, [value("a", None)], graph.initializer))
    (entry,) = imported()
    assert (entry.case.why[:10], entry.case.heads.size) == ("4 of the 4", 32)


def test_weights_beside_the_model_are_not_needed(imported):
    save(decoder(), save_as_external_data=True, location="weights")
    Path("weights").unlink()
    assert imported()[0].case.heads.size == 32


def test_weights_inside_the_model_are_not_read():
    save(decoder(hidden=20_000))
    tracemalloc.start()
    model = skeleton.load(Path("tiny.onnx"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, model.ByteSize()) < Path("tiny.onnx").stat().st_size / 20


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "no ONNX model"),
        (lambda path: path.write_text("version https://git-lfs"), "no ONNX model"),
        (lambda path: (save(decoder()), path.write_bytes(path.read_bytes()[:5000])), "cut off"),
        (
            lambda path: save(decoder([])),
            "has no GroupQueryAttention, PagedAttention, Attention or MultiHeadAttention",
        ),
        (lambda path: save(decoder([{"novel": 1}])), "'attn0': attributes.novel"),
        (lambda path: save(decoder([{"causal": 2}])), "causal must be 0 or 1"),
    ],
)
def test_a_bad_model_is_a_clear_error(cli, make, words):
    make(Path("tiny.onnx"))
    status, _, said = cli("import", "tiny.onnx")
    assert status == 4
    assert words in said
