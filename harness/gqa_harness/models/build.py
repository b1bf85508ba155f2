"""The model, feeds and outputs of one step."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from gqa_references.step import Array

from ..cases.operators import GQA, HOST_INPUTS, OPERATORS
from ..cases.schema import Case
from .graph import Dimension, GraphBuilder
from .job import ATTENTION_NODE, Job, Output

# The axes that can change from step to step, for GroupQueryAttention and for PagedAttention.
_DENSE_AXES = {
    "query": {1: "sequence"},
    "key": {1: "kv_sequence"},
    "value": {1: "kv_sequence"},
    "position_ids": {1: "positions"},
    "attention_bias": {2: "bias_rows", 3: "total"},
    "attention_mask": {1: "total"},
}
_PAGED_AXES = {name: {0: "tokens"} for name in ("query", "key", "value", "slot_mapping")}


def build(case: Case, inputs: dict[str, Array], shapes: dict[str, tuple[int, ...]] | None) -> Job:
    """`shapes` are those due for the outputs, or None if the inputs break the contract."""
    operator, attributes, graph = OPERATORS[case.op], case.node_attributes(), GraphBuilder()
    wired = {name: _supply(graph, case, name, inputs) for name in inputs}
    outputs = _outputs(case, inputs, shapes)
    declared = [name for name in outputs if name not in case.graph.omit]
    inner = [name for name in declared if name in operator.caches] if case.graph.producers else []
    inner += ["output"] if case.graph.consumer else []
    node = helper.make_node(
        case.op,
        _positional(operator.inputs, wired),
        _positional(
            operator.outputs, {name: f"{name}_inner" if name in inner else name for name in declared}
        ),
        name=ATTENTION_NODE,
        domain="com.microsoft",
        **attributes,
    )
    graph.nodes.append(node)
    for name in declared:
        output = outputs[name]
        if name == "output" and name in inner:
            width = output.shape[-1] if output.shape else case.heads.query * case.heads.size
            graph.node(
                "MatMul",
                ["output_inner", graph.constant("identity", np.eye(width, dtype=output.dtype))],
                name,
            )
        elif name in inner:
            _there_and_back(graph, f"{name}_inner", name)
        rank = 4 if name != "output" else 3 if case.op == GQA else 2
        literal = output.shape if case.graph.dims == "literal" else None
        graph.output(name, output.dtype, literal or [f"{name}_{axis}" for axis in range(rank)])

    in_place = case.op != GQA or case.cache.shared
    shared = {name: past for name, past in operator.caches.items() if in_place and past in graph.feeds}
    if case.op == GQA:
        shared = {name: past for name, past in shared.items() if name in declared}
    computed = [
        name for name in HOST_INPUTS if (given := case.inputs.get(name)) and given.source == "computed"
    ]
    return Job(
        op=case.op,
        attributes=attributes,
        inputs=inputs,
        model=graph.serialise(),
        feeds=graph.feeds,
        outputs={name: outputs[name] for name in declared},
        shared=shared,
        host=HOST_INPUTS.intersection(graph.feeds),
        placed=(ATTENTION_NODE, *(f"make_{name}" for name in computed)),
        capture=case.graph.capture,
    )


def _positional(order: Sequence[str], wired: dict[str, str]) -> list[str]:
    names = [wired.get(name, "") for name in order]
    while names and not names[-1]:
        names.pop()
    return names


def _outputs(
    case: Case, inputs: dict[str, Array], shapes: dict[str, tuple[int, ...]] | None
) -> dict[str, Output]:
    activation = next(iter(inputs.values())).dtype
    dtypes = {"output": activation}
    for name, past in OPERATORS[case.op].caches.items():
        if case.op == GQA or past in inputs:
            dtypes[name] = inputs[past].dtype if past in inputs else activation
    if case.attributes.get("qk_output"):
        dtypes["output_qk"] = activation
    return {name: Output(dtype, shapes.get(name) if shapes else None) for name, dtype in dtypes.items()}


def _dims(case: Case, name: str, tensor: Array) -> list[Dimension]:
    axes = (_DENSE_AXES if case.op == GQA else _PAGED_AXES).get(name, {})
    if name in ("past_key", "past_value") and case.cache.mode == "growing":
        axes = {2: "past"}
    if case.graph.dims == "symbolic":
        axes = {axis: f"{name}_{axis}" for axis in range(tensor.ndim)} | axes
    elif case.graph.dims == "literal" or case.graph.capture:
        axes = {}
    return [axes.get(axis, size) for axis, size in enumerate(tensor.shape)]


def _supply(graph: GraphBuilder, case: Case, name: str, inputs: dict[str, Array]) -> str:
    """Make the tensor available to the attention node, by the way that the case asks for."""
    given, tensor = case.inputs.get(name), inputs[name]
    source, dims = given.source if given else "feed", _dims(case, name, tensor)
    if source == "initializer":
        return graph.constant(name, tensor)
    if source.startswith("mask"):
        return _from_mask(graph, case, source, name, inputs)
    if source == "computed" and tensor.dtype.kind in "iu":
        # Float arithmetic stays on the device, where a chain of shape operators would move to the CPU.
        fed = graph.feed(f"{name}_less_one", tensor.astype(np.float32) - 1, dims)
        total = graph.node(
            "Add", [fed, graph.constant(f"{name}_one", np.ones((), np.float32))], f"{name}_float"
        )
        return graph.node("Cast", [total], name, to=helper.np_dtype_to_tensor_dtype(tensor.dtype))
    if source == "computed":
        return graph.node("Neg", [graph.feed(f"{name}_negated", -tensor, dims)], name)
    if case.graph.producers and name in ("past_key", "past_value"):
        return _there_and_back(graph, graph.feed(f"{name}_outer", tensor, dims), name)
    return graph.feed(name, tensor, dims)


def _there_and_back(graph: GraphBuilder, source: str, target: str) -> str:
    """An exact copy that leaves a freed temporary of the same shape, for the memory planner to reuse."""
    return graph.node("Neg", [graph.node("Neg", [source], f"{target}_negated")], target)


def _from_mask(graph: GraphBuilder, case: Case, source: str, name: str, inputs: dict[str, Array]) -> str:
    """The subgraphs with which exported models get their lengths from an attention mask."""
    lengths = inputs["seqlens_k"].reshape(-1, 1) + 1
    ones = (np.arange(inputs["total_sequence_length"].max()) < lengths).astype(np.int64)
    mask = graph.feed("attention_mask", ones, _dims(case, "attention_mask", ones))
    if source == "mask_shape":
        shape = graph.node("Shape", [mask], "mask_shape")
        width = graph.node("Gather", [shape, graph.constant("second", np.array(1, np.int64))], "mask_width")
        return graph.node("Cast", [width], name, to=TensorProto.INT32)
    narrow = graph.node("Cast", [mask], f"{name}_mask", to=TensorProto.INT32)
    axis = graph.constant(f"{name}_axis", np.array([1], np.int64))
    sums = graph.node("ReduceSum", [narrow, axis], f"{name}_sums", keepdims=int(inputs[name].ndim == 2))
    if source == "mask_max":
        return graph.node("ReduceMax", [sums], name, keepdims=0)
    return graph.node("Sub", [sums, graph.constant(f"{name}_one", np.ones((), np.int32))], name)
