"""What a runtime module implements. Its `start(config)` returns a `Runtime`, or raises."""

import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..judge.outcome import Executed
from .wire import Tensor, Tensors


@dataclass(frozen=True, kw_only=True)
class Request:
    """One step, as it reaches the worker. `jobs.job.Job` says what the fields mean."""

    first: bool  # a new case begins, so models of the last one can go
    feeds: Tensors
    outputs: dict[str, tuple[str, list[int] | None]]  # the type and shape that are expected
    attributes: dict[str, Any]
    timed: bool = False  # the reply is to have `seconds`, if the runtime can tell
    # The rest is for an ONNX model.
    model: bytes = b""
    op: str = ""
    domain: str = ""
    dtype: str = ""  # of the activations
    inputs: dict[str, str] = field(default_factory=dict)  # the type of each input of the attention node
    shared: dict[str, str] = field(default_factory=dict)
    in_place: Sequence[str] = ()
    host: Sequence[str] = ()
    placed: Sequence[str] = ()
    capture: bool = False
    optimise: bool = True
    # For a user's whole model, of whose outputs only the names are known
    folder: str = ""  # where its external weights lie
    scratch: str = ""  # for the runtime's own files

    @property
    def whole(self) -> bool:
        return bool(self.folder)

    @property
    def has_body(self) -> bool:
        """Whether the operator is a standard one, which ONNX defines by a function of simpler operators."""
        return not self.domain

    def header(self) -> dict[str, Any]:
        """All but the model and the feeds, as JSON."""
        return {name: value for name, value in vars(self).items() if name not in ("model", "feeds")}

    def packed(self) -> tuple[dict[str, Any], Tensors]:
        """For the pipe. The model travels as a tensor with no name."""
        return self.header(), {"": Tensor.of(np.frombuffer(self.model, np.uint8)), **self.feeds}


@dataclass(frozen=True)
class Reply:
    outputs: Tensors
    damaged: tuple[str, ...] = ()
    backend: str | None = None  # KERNEL or FUNCTION_BODY, if the runtime may run either
    executed: tuple[Executed, ...] = ()
    seconds: float = 0  # of one run, with the model loaded and its tensors in place


class Stop(Exception):
    """Gives a step its verdict. Any other exception from `run` is a crash."""

    def __init__(self, verdict: str, message: str, backend: str | None = None) -> None:
        super().__init__(message)
        self.verdict, self.backend = verdict, backend


class Runtime(Protocol):
    def describe(self) -> dict[str, Any]:
        """The fields of the provider's identity: versions, device and details."""

    def run(self, request: Request) -> Reply: ...


def cpu_name() -> str:
    return f"CPU ({platform.machine()})"


def failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, Stop):
        return {"verdict": error.verdict, "message": str(error)[:100_000], "backend": error.backend}
    return {"verdict": "crash", "message": f"{type(error).__name__}: {error}"[:100_000]}


def serve(
    runtime: Runtime,
    header: dict[str, Any],
    tensors: Tensors,
    failed: Callable[[Exception], dict[str, Any]] = failure,
) -> tuple[dict[str, Any], Tensors]:
    model = tensors.pop("").data.tobytes()
    try:
        request = Request(model=model, feeds=tensors, **header)
        if request.whole:  # runtimes look there for the weights of a model that comes as bytes
            os.chdir(request.folder)
        reply = runtime.run(request)
    except Exception as error:
        return failed(error), {}
    return {name: value for name, value in vars(reply).items() if name != "outputs"}, reply.outputs
