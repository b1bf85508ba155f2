"""Messages between the harness and a worker: a line of JSON, then the raw bytes of each tensor."""

import json
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..judge.numbers import dtype_named, name_of

LONGEST_HEADER = 2**24
CHUNK = 2**26  # one read or write of several gigabytes fails on some systems
OPENING = b'{"header":'


class NonsenseError(Exception):
    pass


@dataclass(frozen=True)
class Tensor:
    """Raw bytes, so that a worker needs no ml_dtypes to pass bfloat16 or float8 on."""

    dtype: str
    shape: tuple[int, ...]
    data: NDArray[np.uint8]

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Tensor":
        return cls(name_of(array.dtype), array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8))

    def array(self) -> NDArray[Any]:
        return self.data.view(dtype_named(self.dtype)).reshape(self.shape)


Tensors = dict[str, Tensor]


def send(pipe: IO[bytes], header: dict[str, Any], tensors: Tensors) -> None:
    listed = [(name, tensor.dtype, tensor.shape, tensor.data.size) for name, tensor in tensors.items()]
    line = json.dumps({"header": header, "tensors": listed}, default=lambda scalar: scalar.item())
    pipe.write(f"{line}\n".encode())
    for tensor in tensors.values():
        for start in range(0, tensor.data.size, CHUNK):
            pipe.write(tensor.data[start : start + CHUNK].data)
    pipe.flush()


def receive(pipe: Any) -> tuple[dict[str, Any], Tensors]:
    opening = pipe.read(len(OPENING))
    if not opening:
        raise EOFError
    if opening != OPENING:
        raise NonsenseError
    try:
        message = json.loads(opening + pipe.readline(LONGEST_HEADER))
        header = dict(message["header"])
        tensors = {
            name: Tensor(dtype, tuple(shape), np.empty(size, np.uint8))
            for name, dtype, shape, size in message["tensors"]
        }
    except (ValueError, TypeError, KeyError, MemoryError):
        raise NonsenseError from None
    for tensor in tensors.values():
        for start in range(0, tensor.data.size, CHUNK):
            part = tensor.data[start : start + CHUNK]
            if pipe.readinto(part.data) != part.size:
                raise EOFError
    return header, tensors
