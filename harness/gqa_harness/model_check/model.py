"""A user's model in memory, with a tap on each tensor around its attention nodes. Its files are only read."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import GraphProto, NodeProto, TensorProto, external_data_helper, inliner, numpy_helper

from gqa_references.problem import Array

from ..errors import UserError
from ..models import scope, skeleton
from ..operators import OPERATORS, node_types
from ..operators.base import Operator
from ..operators.node_reader import attributes_of

LARGEST_MESSAGE = 2**31 - 2**24  # protobuf's limit, less some room for the graph


@dataclass(frozen=True)
class Tap:
    """One attention node. `inputs` and `outputs` give the graph's name for each of the operator's."""

    name: str  # as the model has it, and unique
    alias: str  # as the runtime sees it: a plain word, which can be found in a log
    operator: Operator
    node: NodeProto
    inputs: dict[str, str]
    outputs: dict[str, str]
    obstacle: str  # why it cannot be judged, if that is plain from the graph


class TappedModel:
    def __init__(self, path: Path) -> None:
        outline = skeleton.load(path)  # finds a bad file before its weights are read
        self.path, self.scope = path, next((within for _, within in scope.nodes(outline)), scope.Scope())
        proto = onnx.load_model_from_string(path.read_bytes())
        self.proto = inliner.inline_local_functions(proto) if proto.functions else proto
        graph = self.proto.graph
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [each.name for each in graph.input if each.name not in self.initializers]
        self.outputs = [each.name for each in graph.output]
        self.taps, self.strangers = self._find_taps()
        self.folder, self._external_bytes = self._locate_weights()
        self.constant = functools.cache(self._constant)

    def _find_taps(self) -> tuple[list[Tap], Counter[str]]:
        """Also counts the nodes that are attention by their name, and of no operator that we know."""
        taps, strangers, names = list[Tap](), Counter[str](), set[str]()
        for node, nested in _nodes(self.proto.graph):
            operator = OPERATORS.get(node.op_type)
            if not operator or scope.domain_of(node.domain) != operator.domain:
                if "Attention" in node.op_type:
                    strangers[f"{node.domain}.{node.op_type}"] += 1
                continue
            name = node.name or f"{node.op_type} {len(taps)}"
            name = f"{name} ({len(taps)})" if name in names else name
            names.add(name)
            node.name = f"gqa_harness_attention_{len(taps)}"
            inputs = {role: wire for role, wire in zip(operator.inputs, node.input, strict=False) if wire}
            outputs = {role: wire for role, wire in zip(operator.outputs, node.output, strict=False) if wire}
            obstacle = "it lies in the body of an If or a Loop" if nested else self._unknown(operator, node)
            taps.append(Tap(name, node.name, operator, node, inputs, outputs, obstacle))
        if not taps:
            raise UserError(
                f"{self.path} has no {node_types()} node"
                + (f", only {', '.join(strangers)}" if strangers else "")
                + ". torch.onnx.export writes Attention with dynamo=True and an opset_version of 23 or more"
            )
        if all(tap.obstacle for tap in taps):
            raise UserError(f"{self.path}: no node can be judged. {taps[0].name}: {taps[0].obstacle}")
        return taps, strangers

    @staticmethod
    def _unknown(operator: Operator, node: NodeProto) -> str:
        """The reference would pass over these, and then blame the provider."""
        if any(node.input[len(operator.inputs) :]) or any(node.output[len(operator.outputs) :]):
            return f"it has more inputs or outputs than this release knows of {operator.name}"
        unknown = sorted(attributes_of(node).keys() - operator.attributes.keys())
        return f"this release does not know its attribute {unknown[0]}" if unknown else ""

    def _locate_weights(self) -> tuple[Path, int]:
        """The one folder that holds all external weights, and their size.

        Hugging Face's cache links each file of a model into another folder. Runtimes follow such a link only
        for a model that they open by its path, so it is followed here, and to nowhere else.
        """
        tensors = filter(external_data_helper.uses_external_data, _tensors(self.proto.graph))
        entries = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
        files = {name: (self.path.parent / name).resolve() for name in {entry.value for entry in entries}}
        for name, file in files.items():
            if not file.is_file():
                raise UserError(f"{self.path}: its weights are missing: there is no file {name} beside it")
        for folder in self.path.parent.resolve(), self.path.resolve().parent:
            if all(file.is_relative_to(folder) for file in files.values()):
                for entry in entries:
                    entry.value = files[entry.value].relative_to(folder).as_posix()
                return folder, sum(file.stat().st_size for file in files.values())
        raise UserError(f"{self.path}: its weights lie outside its folder, where no runtime reads them")

    def _constant(self, name: str) -> Array:
        tensor = TensorProto()
        tensor.CopyFrom(self.initializers[name])  # reading an external tensor changes it
        try:
            return numpy_helper.to_array(tensor, str(self.folder))
        except (ValueError, OSError, onnx.checker.ValidationError) as error:
            raise UserError(f"{self.path}: cannot read the weight {name}: {error}") from None

    def tensor(self, wire: str, step: Mapping[str, Array]) -> Array:
        """`step` holds the feeds and the outputs of one run."""
        return step[wire] if wire in step else self.constant(wire)

    @functools.cached_property
    def tapped_outputs(self) -> list[str]:
        taps = [tap for tap in self.taps if not tap.obstacle]
        wires = [wire for tap in taps for wire in (*tap.inputs.values(), *tap.outputs.values())]
        given = {*self.inputs, *self.initializers}
        return list(dict.fromkeys([*self.outputs, *(wire for wire in wires if wire not in given)]))

    def serialise(self, outputs: list[str], embed: bool) -> bytes:
        """With `embed`, external weights move into the model if they fit."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        for name in outputs[len(self.outputs) :]:
            proto.graph.output.add(name=name)
        if embed and self._external_bytes + proto.ByteSize() < LARGEST_MESSAGE:
            try:
                external_data_helper.load_external_data_for_model(proto, str(self.folder))
            except (ValueError, OSError, onnx.checker.ValidationError) as error:
                raise UserError(f"{self.path}: cannot read its weights: {error}") from None
        data: bytes = proto.SerializeToString()
        return data


def _nodes(graph: GraphProto, nested: bool = False) -> Iterator[tuple[NodeProto, bool]]:
    for node in graph.node:
        yield node, nested
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g, True)


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node, _ in _nodes(graph):
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.g.initializer)
