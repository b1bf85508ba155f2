"""What a graph says about each of its tensors: type, shape and origin."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx import GraphProto, ModelProto, NodeProto

Dimension = int | str | None


@dataclass(frozen=True)
class Known:
    type: int = 0  # ONNX's number; 0 if it is unknown
    shape: tuple[Dimension, ...] | None = None

    def dimension(self, axis: int) -> Dimension:
        return self.shape[axis] if self.shape and -len(self.shape) <= axis < len(self.shape) else None

    def size(self, axis: int) -> int | None:
        """The dimension, if it is a number."""
        return size if isinstance(size := self.dimension(axis), int) and size >= 0 else None


@dataclass
class Scope:
    opset: int = 0  # of the standard domain
    tensors: dict[str, Known] = field(default_factory=dict)
    producers: dict[str, NodeProto] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)

    def within(self, graph: GraphProto) -> "Scope":
        inner = Scope(self.opset, dict(self.tensors), dict(self.producers), set(self.constants))
        for value in (*graph.value_info, *graph.output, *graph.input):
            tensor = value.type.tensor_type
            dims = tuple(
                dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
                for dim in tensor.shape.dim
            )
            inner.tensors[value.name] = Known(tensor.elem_type, dims if tensor.HasField("shape") else None)
        for constant in graph.initializer:
            inner.tensors[constant.name] = Known(constant.data_type, tuple(constant.dims))
            inner.constants.add(constant.name)
        for node in graph.node:
            if node.op_type == "Constant":
                inner.constants.update(node.output)
            else:
                inner.producers |= dict.fromkeys(filter(None, node.output), node)
        return inner

    def known(self, name: str) -> Known:
        return self.tensors.get(name, Known())

    def upstream(self, name: str) -> dict[str, NodeProto]:
        """The nodes that a tensor's values come from, by operator. A Shape ends the walk."""
        found: dict[str, NodeProto] = {}
        pending, seen = [name], {name}
        while pending:
            if node := self.producers.get(pending.pop()):
                found.setdefault(node.op_type, node)
                new = set() if node.op_type == "Shape" else set(node.input) - seen
                pending += sorted(new)
                seen |= new
        return found


def nodes(model: ModelProto) -> Iterator[tuple[NodeProto, Scope]]:
    """Every node, those in the branches of an If and the body of a Loop included."""
    opset = max((each.version for each in model.opset_import if not domain_of(each.domain)), default=0)
    return _nodes(model.graph, Scope(opset))


def domain_of(spelling: str) -> str:
    """The standard domain has two names."""
    return "" if spelling == "ai.onnx" else spelling


def _nodes(graph: GraphProto, outer: Scope) -> Iterator[tuple[NodeProto, Scope]]:
    scope = outer.within(graph)
    for node in graph.node:
        yield node, scope
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g, scope)
