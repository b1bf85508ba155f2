"""Holding a model's layers to the configuration of its source, and to genai's."""

import contextlib
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydantic
from onnx import NodeProto

from gqa_references import Problem

from ..errors import UserError
from ..models.folder import GENAI, read_json
from ..operators.base import Hints
from ..operators.contrib import Contrib
from ..operators.mha.lowering import HIDING
from ..operators.node_reader import attributes_of
from .caches import layer_of
from .feeding import Progress
from .model import TappedModel
from .source import DECODERS, Settings, Source
from .taps import Tap

NAMES = ("window", "heads", "KV heads", "head size", "scale", "cap", "sinks", "rotary", "rotary frequencies")
# Nodes that may lie between a projection and attention, and do not rotate
UNROTATING = ("Reshape", "Transpose", "Split", "Cast", "SimplifiedLayerNormalization", "LayerNormalization")


@dataclass
class Due:
    """What one file settles of one layer."""

    file: str
    settings: Settings
    context: int | None = None  # a window of so many keys is none
    causal: bool = False  # the window can then be read off a mask
    compared: set[str] = field(default_factory=set)

    def differences(self, seen: Settings) -> dict[str, str]:
        """A sentence for each setting that differs."""
        found = {}
        for name in (name for name in self.settings if name in seen):
            what, own, due = name, seen[name], self.settings[name]
            if name == "rotary frequencies":
                if seen["rotated channels"] != self.settings["rotated channels"]:
                    continue
                what, own, due = due.difference(*own) or (name, 0, 0)
            self.compared.add(name)
            if name == "window" and min(own or math.inf, due or math.inf) >= (self.context or math.inf):
                continue
            # A float16 model holds its scale in float16.
            rounded = (
                name in ("scale", "cap") and own and due and math.isclose(own, due, rel_tol=seen["rounding"])
            )
            if own != due and not rounded:
                found[name] = f"{what}: {_spelled(own)} in the model, {_spelled(due)} in {self.file}"
        return found


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else f"{value:.7g}"


def dues_of(model: TappedModel, path: Path | None, named: bool) -> tuple[list[list[Due]], str]:
    """For each layer, and why the source's are missing if they are. The user has `named` the file, or not."""
    decoder = model.genai.model.decoder
    windows = (
        decoder.window_of(layer_of(tap)) if isinstance(tap.operator, Contrib) else None for tap in model.taps
    )
    dues = [[Due(GENAI, {"window": window}, model.context)] * bool(window) for window in windows]
    if not path:
        return dues, "the layers were not held to the source model. Give its config.json with --config"
    source = read_json(path, Source)
    source = source.text_config or source
    try:
        layers = source.attention_layers()
    except pydantic.ValidationError as error:
        raise UserError(f"{path}: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    except (TypeError, ValueError) as error:
        raise UserError(f"{path}: cannot read its rotary settings: {error}") from None
    if mismatch := _mismatch(model, source, layers):
        if (named and not source.is_encoder_decoder) or (source.is_known and not model.strangers):
            raise UserError(f"{path} is not the configuration of {model.path}: {mismatch}")
        return dues, f"the layers were not held to {path.name}: {mismatch}"
    causal = source.model_type in DECODERS
    for own, settings in zip(dues, layers, strict=True):
        own.insert(0, Due(path.name, settings, source.max_position_embeddings, causal))
    return dues, ""


def _mismatch(model: TappedModel, source: Source, layers: list[Settings]) -> str:
    if not layers:
        return (
            "it describes an encoder and a decoder"
            if source.is_encoder_decoder
            else "it has no num_hidden_layers"
        )
    if len(layers) != len(model.taps):
        return f"it has {len(layers)} attention layers, and the model {len(model.taps)}"
    # genai spells the families of transformers without underscores.
    family = next((each for each in DECODERS if each.replace("_", "") == model.genai.model.type), None)
    if family and source.is_known and family != source.model_type:
        return f"it is of {source.model_type}, and {GENAI} says {model.genai.model.type}"
    width = model.genai.model.decoder.hidden_size or model.embedding.size(1)
    if source.is_known and width and source.hidden_size not in (None, width):
        return f"its hidden size is {source.hidden_size}, and the model's {width}"
    return ""


def in_graph(model: TappedModel, tap: Tap, hints: Hints) -> Settings:
    """What a layer's node states, which is known even if the model does not run."""
    if tap.obstacle or not tap.is_operator:
        return {}
    attribute, seen = attributes_of(tap.node).get, _rotary(model, tap)
    if not isinstance(tap.operator, Contrib):
        return seen
    seen |= {"heads": attribute("num_heads"), "KV heads": attribute("kv_num_heads"), "rounding": 1e-3}
    seen |= {"cap": attribute("softcap") or None, "sinks": "head_sink" in tap.inputs}
    if (
        attribute("local_window_size", -1) > 0 or "attention_bias" not in tap.inputs
    ):  # a bias may hold the window
        seen["window"] = max(attribute("local_window_size", -1), 0) or None
    with contextlib.suppress(ValueError):  # the graph leaves it open, and the first step tells
        seen["head size"] = tap.operator.case_of(tap.node, model.scope, hints)["heads"]["size"]
    if scale := attribute("scale") or seen.get("head size", math.inf) ** -0.5:
        seen["scale"] = scale
    return seen


def _rotary(model: TappedModel, tap: Tap) -> Settings:
    """Of the node itself, or of a RotaryEmbedding node that makes its queries."""
    attributes = attributes_of(tap.node)
    tables, interleaved = (
        [tap.inputs.get(f"{name}_cache") for name in ("cos", "sin")],
        attributes.get("rotary_interleaved"),
    )
    if not attributes.get("do_rotary"):
        node = _maker(model, tap.node.input[0])
        if not node or node.op_type != "RotaryEmbedding":
            return {"rotary": False} if node and node.op_type in ("MatMul", "MatMulNBits") else {}
        tables = list(node.input[2:4] if node.domain == "com.microsoft" else node.input[1:3])
        attributes = attributes_of(node)
        interleaved = attributes.get("interleaved")
    seen: Settings = {"rotary": True, "interleaved rotary": bool(interleaved)}
    if all(name in model.constants for name in tables):
        cos, sin = (model.constant(str(name)) for name in tables)
        if cos.ndim == 2 and cos.shape == sin.shape and len(cos):
            channels = attributes.get("rotary_embedding_dim") or 2 * cos.shape[1]
            seen |= {
                "rotated channels": channels,
                "rotary frequencies": (cos[:, : channels // 2], sin[:, : channels // 2]),
            }
    return seen


def _maker(model: TappedModel, wire: str) -> NodeProto | None:
    while node := model.scope.producers.get(wire):
        computed = [name for name in node.input if name not in model.constants]
        if node.op_type not in UNROTATING and (node.op_type, len(computed)) != ("Add", 1):
            break
        wire = (computed or node.input)[0]
    return node


def in_step(tap: Tap, problem: Problem, due: Due, at: Progress | None) -> Settings:
    """What a step shows. Outside a contrib node, a setting has more than one right spelling."""
    _, heads, size = problem.query.shape
    seen: Settings = {
        "heads": heads,
        "head size": size,
        "rounding": 2.0**-7 if problem.query.itemsize == 2 else 1e-3,
    }
    if isinstance(tap.operator, Contrib):
        seen["scale"] = problem.scale
    else:
        seen |= {"cap": problem.softcap, "sinks": False}
        if at is None or len(problem.key_lengths) != len(at.mask):  # entries and heads may share an axis
            del seen["heads"]
        if problem.kv_heads != heads:  # or else they may have been repeated
            seen["KV heads"] = problem.kv_heads
        # Q, or Q and K, may have been scaled further up.
        root = due.settings.get("scale", 1) ** 0.5
        if not any(math.isclose(problem.scale, part, rel_tol=seen["rounding"]) for part in (1, root)):
            seen["scale"] = problem.scale
    stated = isinstance(tap.operator, Contrib) and (problem.window or problem.bias is None)
    if due.causal and not stated and at and at.mask.all() and problem.query_lengths[-1] == at.new:
        tokens, keys = at.mask.shape[1], _keys_of_last_query(problem)
        if keys < tokens or tokens > (due.settings.get("window") or 0):
            seen["window"] = keys if keys < tokens else None
    return seen


def _keys_of_last_query(problem: Problem) -> int:
    keys = np.arange(problem.key_lengths[-1])
    first, end = problem.limits(problem.first_positions[-1] + problem.query_lengths[-1] - 1)
    visible = (keys >= first) & (keys < end)
    if problem.mask is not None:
        visible &= problem.mask[-1, 0, : len(keys)]
    if problem.bias is not None:
        visible &= problem.bias[-1, 0, : len(keys)].astype(np.float64) > HIDING / 2
    return int(visible.sum())
