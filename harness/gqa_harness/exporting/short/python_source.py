"""Tensors and a model as Python source. Every text goes through `repr`, so none becomes code."""

import base64
import keyword
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gqa_references.problem import Array

SPELLED_OUT = 32  # the most numbers that a tensor is written with
WIDTH = 120
CURRENT_FOLDER = "sys.path.insert(0, os.getcwd())  # the module is there, or on PYTHONPATH"


@dataclass(frozen=True)
class Drawn:
    """Random numbers that one expression repeats. NumPy promises never to change those of RandomState."""

    tensor: Array
    source: str


def stand_ins(tensor: Array, seed: int) -> Iterator[Drawn]:
    """For a tensor that is too large to spell out. Indices, lengths and masks have none."""
    if tensor.size <= SPELLED_OUT or _is_constant(tensor):
        return
    draws: list[tuple[str, tuple[float, ...]]] = []
    if tensor.dtype.name in ("int8", "uint8"):
        draws = [("randint", (int(tensor.min()), int(tensor.max()) + 1))]
    elif "float" in tensor.dtype.name and np.isfinite(numbers := tensor.astype(np.float64)).all():
        low, high = (float(f"{each:.3g}") for each in (numbers.min(), numbers.max()))
        draws = [("normal", (0, 1))] * (low < 0) + [("uniform", (low, high))]
    for name, arguments in draws:
        drawn = getattr(np.random.RandomState(seed), name)(*arguments, tensor.shape).astype(tensor.dtype)
        call = f"{name}{(*arguments, tensor.shape)}"
        yield Drawn(drawn, f"np.random.RandomState({seed}).{call}.astype({tensor.dtype.name!r})")


def _is_constant(tensor: Array) -> bool:
    return tensor.tobytes() == tensor.ravel()[:1].tobytes() * tensor.size


def number(value: Any) -> str:
    """With as few digits as give the same number in its own type."""
    return str(value).replace("inf", "np.inf").replace("nan", "np.nan")


def spell(tensor: Array, drawn: Sequence[Drawn] = ()) -> str:
    shape, dtype = tensor.shape, repr(tensor.dtype.name)
    for each in drawn:
        same_kind = (each.tensor.shape, each.tensor.dtype) == (shape, tensor.dtype)
        if same_kind and each.tensor.tobytes() == tensor.tobytes():
            return each.source
    if _is_constant(tensor):
        return f"np.full({shape}, {number(tensor.ravel()[0]) if tensor.size else 0}, {dtype})"
    if tensor.size <= SPELLED_OUT:
        flat = f"np.array([{', '.join(map(number, tensor.ravel()))}], {dtype})"
    else:
        packed = base64.b64encode(zlib.compress(tensor.tobytes(), 9)).decode()
        flat = f"np.frombuffer(bytearray(zlib.decompress(base64.b64decode({packed!r}))), {dtype})"
    return flat if tensor.ndim == 1 else f"{flat}.reshape{shape}"


def listed(opening: str, items: Sequence[str], closing: str, width: int) -> list[str]:
    """As many items on a line as fit."""
    lines = [opening]
    for item in items:
        if lines[-1] != opening and len(lines[-1]) + len(item) > width:
            lines[-1] = lines[-1].rstrip()
            lines.append("    ")
        lines[-1] += f"{item}, "
    lines[-1] = lines[-1].removesuffix(", ") + closing
    return lines


def _attribute(attribute: onnx.AttributeProto) -> str:
    value, name = helper.get_attribute_value(attribute), attribute.name
    if isinstance(value, onnx.TensorProto):
        text = f"numpy_helper.from_array({spell(numpy_helper.to_array(value))})"
    elif isinstance(value, float):
        text = number(np.float32(value))
    else:
        text = repr(value.decode() if isinstance(value, bytes) else value)
    return (
        f"{name}={text}" if name.isidentifier() and not keyword.iskeyword(name) else f"**{{{name!r}: {text}}}"
    )


def _node(node: onnx.NodeProto, width: int) -> str:
    arguments = [repr(node.op_type), repr(list(node.input)), repr(list(node.output))]
    arguments += [repr(node.name)] if node.name else []
    arguments += [f"domain={node.domain!r}"] if node.domain else []
    arguments += map(_attribute, node.attribute)
    return "\n    ".join(listed("helper.make_node(", arguments, ")", width))


def _declared(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    dims = [getattr(dim, dim.WhichOneof("value") or "", None) for dim in tensor.shape.dim]
    kind = onnx.TensorProto.DataType.Name(tensor.elem_type)
    return f"info({value.name!r}, TensorProto.{kind}, {dims if tensor.HasField('shape') else None})"


def model_and_feeds(model: bytes, feeds: dict[str, Array], drawn: Sequence[Drawn], width: int) -> list[str]:
    """Lines that define `model` and `feeds`."""
    proto = onnx.load_model_from_string(model)
    graph = proto.graph
    constants = [
        f"numpy_helper.from_array({spell(numpy_helper.to_array(each), drawn)}, {each.name!r})"
        for each in graph.initializer
    ]
    opsets = ", ".join(f"helper.make_opsetid({each.domain!r}, {each.version})" for each in proto.opset_import)
    return [
        "info = helper.make_tensor_value_info",
        *listed("nodes = [", [_node(node, width) for node in graph.node], "]", width),
        *listed("inputs = [", list(map(_declared, graph.input)), "]", width),
        *listed("outputs = [", list(map(_declared, graph.output)), "]", width),
        *(listed("constants = [", constants, "]", width) if constants else []),
        f"graph = helper.make_graph(nodes, 'bug', inputs, outputs{', constants' if constants else ''})",
        f"model = helper.make_model(graph, ir_version={proto.ir_version}, opset_imports=[{opsets}])",
        *listed("feeds = {", [f"{name!r}: {spell(feed, drawn)}" for name, feed in feeds.items()], "}", width),
    ]
