"""Loading a model without its weights, whether they lie beside the file or inside it."""

import mmap
from pathlib import Path

import onnx
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from onnx import inliner, shape_inference

from ..errors import UserError

SMALL = 1024  # bytes; a tensor up to this size may be a shape or an axis, which shape inference reads
FIXED_SIZES = {1: 8, 5: 4}  # by protobuf's wire type


def load(path: Path) -> onnx.ModelProto:
    """With its functions inlined and its shapes inferred."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model = onnx.load_model_from_string(_stripped(data, 0, len(data), onnx.ModelProto.DESCRIPTOR))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except (DecodeError, ValueError, IndexError, KeyError, RecursionError):
        raise UserError(f"{path} is no ONNX model, or it is cut off") from None
    try:
        return shape_inference.infer_shapes(
            inliner.inline_local_functions(model) if model.functions else model
        )
    except (shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
        raise UserError(f"{path} is no valid ONNX model: {error}") from None


def _stripped(data: mmap.mmap, at: int, end: int, message: Descriptor) -> bytes:
    """A message without the data of large tensors, which is skipped and so never read from the disk."""
    parts = []
    while at < end:
        start = at
        key, at = _read_varint(data, at)
        tag = data[start:at]
        if key & 7 == 0:
            size, at = 0, _read_varint(data, at)[1]
        else:
            size, at = _read_varint(data, at) if key & 7 == 2 else (FIXED_SIZES[key & 7], at)
        if at + size > end:
            raise ValueError
        field = message.fields_by_number.get(key >> 3)
        if size > SMALL and field and field.message_type:
            inner = _stripped(data, at, at + size, field.message_type)
            parts += [tag, _varint(len(inner)), inner]
        elif size <= SMALL or not (field and field.name.endswith("_data")):
            parts.append(data[start : at + size])
        at += size
    return b"".join(parts)


def _read_varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 127) << 7 * index
        if data[at + index] < 128:
            return value, at + index + 1
    raise ValueError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
