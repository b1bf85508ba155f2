"""From one call of a real node to a case that repeats it."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from gqa_references.problem import Array

from ..case_files.entry import Entry
from ..cases.schema import Case
from ..errors import CaseError
from ..models.graph import positional
from ..models.scope import Known, Scope
from ..operators.base import Call, Hints
from ..tensors import recorded

MAX_SPELLED = 1024  # whole numbers in an input that is written into the case file


def features_of(call: Call) -> frozenset[str]:
    try:
        return _entry(_settings(call, frozenset(), False)).features
    except ValueError:  # the verdict must not depend on what a case file can say
        return frozenset({call.operator.marker, call.dtype.name})


def record(call: Call, constants: frozenset[str], shared: bool, literal: bool, file: Path) -> Entry:
    """A case of one step that makes exactly this call, with its tensors in `file`.

    Raises ValueError if no case can. Only what the case would not make by itself is recorded, so that
    lengths stay settings, which shrinking can lower.
    """
    settings = _settings(call, constants, shared)
    settings["graph"]["dims"] = "literal" if literal else "auto"
    packed, settings["graph"]["packed_qkv"] = settings["graph"].get("packed_qkv", False), False
    entry, given, arrays = _entry(settings), settings["inputs"], {}
    made, real = _inputs(entry), _unpacked(call, entry) if packed else dict(call.inputs)
    given |= dict.fromkeys(made.keys() - real.keys())
    for name, tensor in real.items():
        own = given[name] = dict(given.get(name) or {})
        if name in made and _same(made[name], tensor):
            continue
        if name not in made or made[name].shape != tensor.shape:
            own["shape"] = tensor.shape
        if tensor.dtype.kind == "i" and tensor.itemsize >= 4 and 0 < tensor.size <= MAX_SPELLED:
            own["values"], own["shape"] = tensor.tolist(), None
        elif tensor.size:
            own["file"], arrays[name] = str(file), _by_head(name, tensor, entry)
    recorded.save(file, arrays)
    settings["graph"]["packed_qkv"] = packed
    entry = _entry(settings)
    again = _inputs(entry)
    if again.keys() != call.inputs.keys() or not all(_same(again[name], call.inputs[name]) for name in again):
        raise ValueError("the case would have other inputs than the node had")
    return entry


def _settings(call: Call, constants: frozenset[str], shared: bool) -> dict[str, Any]:
    """As `import` reads them from a node whose shapes are all known, with the lengths of this step."""
    operator = call.operator
    shapes = {name: shape for name, shape in call.shapes().items() if name in call.outputs}
    tensors = {
        name: Known(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for name, x in call.inputs.items()
    }
    tensors |= {name: Known(shape=shape) for name, shape in shapes.items()}
    wires = {name: name for name in tensors}
    ends = positional(operator.inputs, wires), positional(list(operator.outputs), wires)
    node = helper.make_node(operator.name, *ends, domain=operator.domain, **call.attributes)
    settings = operator.case_of(
        node, Scope(call.opset or 0, tensors, {}, set(constants)), Hints(shared=shared)
    )
    settings["graph"]["dims"] = "auto"
    for key, value in operator.step_of(call).items():
        settings[key] = settings[key] | value if isinstance(value, dict) else value
    return {"id": "recorded", "op": operator.name, **settings}


def _entry(settings: dict[str, Any]) -> Entry:
    return Entry.of(Case.model_validate(settings))


def _inputs(entry: Entry) -> dict[str, Array]:
    try:
        return entry.step_inputs(0).step(0, None)
    except CaseError as error:
        raise ValueError(str(error)) from None


def _unpacked(call: Call, entry: Entry) -> dict[str, Array]:
    """A case gives Q, K and V apart, and packs them itself."""
    heads, names = entry.case.heads, call.operator.step_inputs.qkv
    if (packed := call.inputs[names[0]]).ndim == 5:  # each head has its Q, K and V side by side
        apart = np.moveaxis(packed, 3, 0).reshape(3, *packed.shape[:2], -1)
        return dict(call.inputs) | dict(zip(names, apart, strict=True))
    edges = np.cumsum([heads.query, heads.kv]) * heads.size
    parts = dict(zip(names, np.split(call.inputs[names[0]], edges, axis=-1), strict=True))
    return dict(call.inputs) | {name: part for name, part in parts.items() if part.shape[-1]}


def _by_head(name: str, tensor: Array, entry: Entry) -> Array:
    """With the heads on an axis of their own, so that a smaller case can take fewer or narrower ones."""
    names, heads = entry.operator.step_inputs.qkv, entry.case.heads
    if name not in names or tensor.ndim >= 4:
        return tensor
    return tensor.reshape(*tensor.shape[:-1], heads.query if name == names[0] else heads.kv, -1)


def _same(a: Array, b: Array) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and (
        a.tobytes() == b.tobytes() or np.array_equal(a, b, equal_nan=a.dtype.kind not in "iub")
    )
