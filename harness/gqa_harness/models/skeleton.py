"""Loading a model without its weights, whether they lie beside the file or inside it."""

import contextlib
import mmap
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from onnx import inliner, shape_inference

from ..errors import UserError

SMALL = 1024  # bytes; a tensor up to this size may be a shape or an axis, which shape inference reads
LARGE = 2**18  # bytes; a runtime may want a smaller weight at hand while it reads the graph
FIXED_SIZES = {1: 8, 5: 4}  # by protobuf's wire type


def load(path: Path) -> onnx.ModelProto:
    """With its functions inlined and its shapes inferred."""
    return inferred(read(path), path)


def read(path: Path, refer: bool = False) -> onnx.ModelProto:
    """With its functions inlined. With `refer` it can run, on external data that lies in its own file."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            stripped = _stripped(
                data,
                0,
                len(data),
                onnx.ModelProto.DESCRIPTOR,
                path.name * refer,
            )
            model = onnx.load_model_from_string(stripped)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except (DecodeError, ValueError, IndexError, KeyError, RecursionError):
        raise UserError(f"{path} is no ONNX model, or it is cut off") from None
    with _valid(path):
        return inliner.inline_local_functions(model) if model.functions else model


def inferred(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    with _valid(path):
        return shape_inference.infer_shapes(model)


@contextlib.contextmanager
def _valid(path: Path) -> Iterator[None]:
    try:
        yield
    except (shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
        raise UserError(f"{path} is no valid ONNX model: {error}") from None


def _stripped(data: mmap.mmap, at: int, end: int, message: Descriptor, file: str) -> bytes:
    """A message without the data of large tensors, which is skipped and so never read from the disk.

    With a `file`, an initializer says where in it the data lies, and tensors that cannot say so stay whole.
    """
    parts, reference = [], onnx.TensorProto()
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
        if (
            size > SMALL
            and field
            and field.message_type
            and (not file or field.name in ("graph", "initializer"))
        ):
            inner = _stripped(data, at, at + size, field.message_type, file)
            parts += [tag, _varint(len(inner)), inner]
        elif file and size > LARGE and field and field.name == "raw_data":
            place = {"location": file, "offset": at, "length": size}
            entries = [onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
            reference = onnx.TensorProto(external_data=entries, data_location=onnx.TensorProto.EXTERNAL)
        elif file or size <= SMALL or not (field and field.name.endswith("_data")):
            parts.append(data[start : at + size])
        at += size
    return b"".join(
        [*parts, reference.SerializeToString()]
    )  # last, since the last of a field's values counts


def _read_varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 127) << 7 * index
        if data[at + index] < 128:
            return value, at + index + 1
    raise ValueError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
