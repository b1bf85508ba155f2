"""A user's model in memory, with a tap on each tensor around its attention nodes. Its files are only read."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import onnx
from onnx import GraphProto, TensorProto, external_data_helper, numpy_helper

from gqa_references.problem import Array

from ..errors import UserError
from ..models import scope, skeleton
from ..models.folder import Genai
from . import finding
from .taps import Tap

LARGEST_MESSAGE = 2**31 - 2**24  # protobuf's limit, less some room for the graph
KEPT_CONSTANTS = 8  # enough for the rotary tables that all layers share, and not for each layer's weights


class TappedModel:
    def __init__(self, path: Path, genai: Genai | None = None, prefix: str = "") -> None:
        """`prefix` goes before the name of each layer."""
        self.path, self.genai = path, genai or Genai()
        self.proto = skeleton.read(path, refer=True)
        outline = skeleton.inferred(self.proto, path)
        self.scope = next((within for _, within in scope.nodes(outline)), scope.Scope())
        graph = self.proto.graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [each.name for each in graph.input if each.name not in self.constants]
        self.outputs = [each.name for each in graph.output]
        spelled = (
            (node, each) for node in graph.node if node.op_type == "Constant" for each in node.attribute
        )
        self.constants |= {node.output[0]: each.t for node, each in spelled if each.name == "value"}
        ids = self.genai.model.decoder.inputs.get("input_ids", "input_ids")
        self.ids: str = ids if ids in self.inputs else ""  # the input that takes the tokens
        self.taps, self.strangers = finding.find(graph, self.scope, prefix)
        self.judged = [tap for tap in self.taps if not tap.obstacle]
        self.folder, self._external_bytes = self._locate_weights()
        self.constant = functools.lru_cache(KEPT_CONSTANTS)(self._constant)

    @property
    def prompt_axes(self) -> list[int | None]:
        """The batch and the tokens, where the model fixes them. With a paged cache there is no batch axis."""
        known = self.scope.known(self.ids or "inputs_embeds")
        rank = len(known.shape) - (not self.ids) if known.shape else 2
        return [known.size(axis) for axis in range(max(rank, 1))]

    @functools.cached_property
    def embedding(self) -> scope.Known:
        """The table of the tokens. One that is quantised has rows, but no width that tells anything."""
        lookups = (node for node in self.proto.graph.node if "Gather" in node.op_type and self.ids)
        for node in (node for node in lookups if self.ids in node.input[1:2]):
            table = self.scope.known(node.input[0])
            return table if node.op_type == "Gather" else scope.Known(table.type, (table.size(0), None))
        return scope.Known()

    @functools.cached_property
    def context(self) -> int | None:
        """The most tokens that the model is known to take."""
        limits = [self.genai.model.context_length, self.genai.search.max_length]
        limits += [self.scope.known(tap.inputs.get("cos_cache", "")).size(0) for tap in self.judged]
        return min(filter(None, [*limits, self.scope.known("attention_mask").size(-1)]), default=None)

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
        tensor.CopyFrom(self.constants[name])  # reading an external tensor changes it
        self._embed(tensor)
        try:
            return numpy_helper.to_array(tensor)
        except ValueError as error:
            raise UserError(f"{self.path}: cannot read the weight {name}: {error}") from None

    def _embed(self, tensor: TensorProto) -> None:
        """onnx's own reader refuses a file that has a second hard link, as a model in a package cache has."""
        if not external_data_helper.uses_external_data(tensor):
            return
        place = {entry.key: entry.value for entry in tensor.external_data}
        try:
            with (self.folder / place["location"]).open("rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = file.read(int(place.get("length", -1)))
        except (KeyError, ValueError, OSError) as error:
            raise UserError(f"{self.path}: cannot read the weight {tensor.name}: {error}") from None
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")

    def tensor(self, wire: str, step: Mapping[str, Array]) -> Array:
        """`step` holds the feeds and the outputs of one run."""
        return step[wire] if wire in step else self.constant(wire)

    def outputs_with(self, taps: Iterable[Tap]) -> list[str]:
        taps = (tap for tap in taps if not tap.obstacle)
        wires = [wire for tap in taps for wire in (*tap.inputs.values(), *tap.outputs.values())]
        given = {*self.inputs, *self.constants}
        return list(dict.fromkeys([*self.outputs, *(wire for wire in wires if wire not in given)]))

    def serialise(self, outputs: list[str], embed: bool) -> bytes:
        """With `embed`, external weights move into the model if they fit."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        for name in outputs[len(self.outputs) :]:
            proto.graph.output.add(name=name)
        if embed and self._external_bytes + proto.ByteSize() < LARGEST_MESSAGE:
            for tensor in _tensors(proto.graph):
                self._embed(tensor)
        data: bytes = proto.SerializeToString()
        return data


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *(_tensors(attribute.g) if attribute.HasField("g") else ()))
