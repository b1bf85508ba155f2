"""A small ONNX graph, built node by node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from gqa_references.problem import Array

# Old enough for ONNX Runtime 1.17, and new enough for float8.
OPSET = 19

ATTENTION_NODE = "attention"  # the name of the node under test

Dimension = int | str


class GraphBuilder:
    def __init__(self) -> None:
        self.opsets = {"": OPSET}
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.initializers: list[TensorProto] = []
        self.feeds: dict[str, Array] = {}
        self.tested: list[str] = []  # the nodes that are under test beside the attention node

    def feed(self, name: str, tensor: Array, dims: Sequence[Dimension]) -> str:
        if name not in self.feeds:
            self.feeds[name] = np.asarray(tensor)
            self.inputs.append(_declared(name, tensor.dtype, dims))
        return name

    def constant(self, name: str, tensor: Array) -> str:
        self.initializers.append(numpy_helper.from_array(tensor, name))
        return name

    def node(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        """A standard node, named after its output."""
        self.nodes.append(helper.make_node(op, inputs, [output], name=f"make_{output}", **attributes))
        return output

    def tested_node(self, op: str, inputs: Sequence[str], output: str, name: str, **attributes: Any) -> str:
        """A node that must run on the provider itself, as the attention node must."""
        self.nodes.append(helper.make_node(op, inputs, [output], name=name, **attributes))
        self.tested.append(name)
        return output

    def output(self, name: str, dtype: np.dtype[Any], dims: Sequence[Dimension]) -> None:
        self.outputs.append(_declared(name, dtype, dims))

    def serialise(self) -> bytes:
        graph = helper.make_graph(self.nodes, "case", self.inputs, self.outputs, self.initializers)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=ir_version, producer_name="gqa-harness"
        )
        data: bytes = model.SerializeToString()
        return data


def positional(order: Sequence[str], wires: Mapping[str, str]) -> list[str]:
    """A node's inputs or outputs in position, with the empty name for one that is left out."""
    names = [wires.get(name, "") for name in order]
    while names and not names[-1]:
        names.pop()
    return names


def _declared(name: str, dtype: np.dtype[Any], dims: Sequence[Dimension]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)
