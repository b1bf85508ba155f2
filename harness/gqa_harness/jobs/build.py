"""The model, feeds and outputs of one step."""

import numpy as np
from onnx import helper

from gqa_references.problem import Array

from ..cases.schema import Case
from ..models.graph import ATTENTION_NODE, Dimension, GraphBuilder
from ..models.projections import project
from ..operators.base import Call, Operator, Output
from .job import Job, OutputType


def build(case: Case, call: Call, shapes: dict[str, tuple[int, ...]] | None) -> Job:
    """`shapes` are those expected of the outputs, or None if the inputs break the contract."""
    operator, graph = call.operator, GraphBuilder()
    wires = _projected(graph, case, call) if case.graph.projections else {}
    wires |= {name: _supply(graph, case, call, name) for name in call.inputs if name not in wires}
    outputs = operator.outputs_of(call)
    declared = {name: output for name, output in outputs.items() if name not in case.graph.omit}
    inner = {name: f"{name}_inner" for name, output in declared.items() if _is_inner(case, output)}
    operator.add_node(graph, case, call, wires, {name: inner.get(name, name) for name in declared})

    types = {}
    for name, output in declared.items():
        like = output.continues if output.continues in call.inputs else output.typed_like
        dtype = call.inputs[like].dtype if like in call.inputs else call.dtype
        shape = shapes.get(name) if shapes else None
        types[name] = OutputType(dtype, shape)
        if name in inner and output.role == "cache":
            _there_and_back(graph, inner[name], name)
        elif name in inner:
            identity = np.eye(shape[-1] if shape else case.heads.query * case.heads.size, dtype=dtype)
            graph.node("MatMul", [inner[name], graph.constant("identity", identity)], name)
        symbolic = [f"{name}_{axis}" for axis in range(len(output.axes))]
        graph.output(name, dtype, shape if shape and case.graph.dims == "literal" else symbolic)

    shared = shared_outputs(case, call)
    computed = [name for name in operator.host_inputs if case.source_of(name) == "computed"]
    return Job(
        call=call,
        model=graph.serialise(),
        feeds=graph.feeds,
        outputs=types,
        shared=shared,
        in_place=tuple(feed for name, feed in shared.items() if outputs[name].in_place),
        host=operator.host_inputs.intersection(graph.feeds),
        placed=(ATTENTION_NODE, *graph.tested, *(f"make_{name}" for name in computed)),
        capture=case.graph.capture,
        optimise=case.graph.optimise,
    )


def shared_outputs(case: Case, call: Call) -> dict[str, str]:
    """Those that lie in the buffer of an input, by that input's name."""
    return {
        name: output.continues
        for name, output in call.operator.outputs_of(call).items()
        if output.continues in call.inputs and case.source_of(output.continues) == "feed"
        if not case.graph.producers
        and (output.in_place or (case.cache.shared and name not in case.graph.omit))
    }


def _is_inner(case: Case, output: Output) -> bool:
    """Whether other nodes stand between the attention node and the graph's output."""
    return {"cache": case.graph.producers, "output": case.graph.consumer}.get(output.role, False)


def _dims(case: Case, operator: Operator, name: str, tensor: Array) -> list[Dimension]:
    axes = operator.changing_axes(case, name)
    if case.graph.dims == "symbolic":
        axes = {axis: f"{name}_{axis}" for axis in range(tensor.ndim)} | axes
    elif case.graph.dims == "literal" or case.graph.capture:
        axes = {}
    return [axes.get(axis, size) for axis, size in enumerate(tensor.shape)]


def _projected(graph: GraphBuilder, case: Case, call: Call) -> dict[str, str]:
    def feed(hidden: Array) -> str:
        fixed = case.graph.dims == "literal" or case.graph.capture
        return graph.feed(
            "hidden", hidden, hidden.shape if fixed else (len(hidden), "sequence", hidden.shape[2])
        )

    return project(graph, {name: call.inputs[name] for name in call.operator.step_inputs.qkv}, feed)


def _supply(graph: GraphBuilder, case: Case, call: Call, name: str) -> str:
    """Make an input available to the attention node, by the way that the case asks for."""

    def feed(feed_name: str, tensor: Array, like: str = name) -> str:
        return graph.feed(feed_name, tensor, _dims(case, call.operator, like, tensor))

    source, tensor = case.source_of(name), call.inputs[name]
    if source == "initializer":
        return graph.constant(name, tensor)
    if source in call.operator.own_sources:
        return call.operator.supply(graph, call, name, source, lambda own, x: feed(own, x, like=own))
    if source == "computed" and tensor.dtype.kind in "iu":
        # Float arithmetic stays on the device, where a chain of shape operators would move to the CPU.
        less_one = feed(f"{name}_less_one", tensor.astype(np.float32) - 1)
        one = graph.constant(f"{name}_one", np.ones((), np.float32))
        total = graph.node("Add", [less_one, one], f"{name}_float")
        return graph.node("Cast", [total], name, to=helper.np_dtype_to_tensor_dtype(tensor.dtype))
    if source == "computed" and tensor.dtype == bool:
        return graph.node("Not", [feed(f"{name}_negated", ~tensor)], name)
    if source == "computed":
        return graph.node("Neg", [feed(f"{name}_negated", -tensor)], name)
    if case.graph.producers and name in call.operator.caches.values():
        return _there_and_back(graph, feed(f"{name}_outer", tensor), name)
    return feed(name, tensor)


def _there_and_back(graph: GraphBuilder, source: str, target: str) -> str:
    """An exact copy that leaves a freed temporary of the same shape, for the memory planner to reuse."""
    return graph.node("Neg", [graph.node("Neg", [source], f"{target}_negated")], target)
