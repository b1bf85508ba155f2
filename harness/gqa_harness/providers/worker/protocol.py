"""What a runtime module implements. Its `start(config)` returns a `Runtime`, or raises."""

import platform
from dataclasses import dataclass
from typing import Any, Protocol

from .wire import Tensors


@dataclass(frozen=True)
class Request:
    """A job, as it reaches the worker."""

    first: bool  # a new case begins, so models of the last one can go
    op: str
    attributes: dict[str, Any]
    inputs: dict[str, str]  # the type of each input of the attention node
    model: bytes
    feeds: Tensors
    outputs: dict[str, tuple[str, list[int] | None]]  # the type and shape that are due
    shared: dict[str, str]
    host: list[str]
    placed: list[str]
    capture: bool


@dataclass(frozen=True)
class Reply:
    outputs: Tensors
    damaged: tuple[str, ...] = ()
    kernel: str | None = None


class Stop(Exception):
    """Gives a step its verdict. Any other exception from `run` is a crash."""

    def __init__(self, verdict: str, message: str) -> None:
        super().__init__(message)
        self.verdict = verdict


class Runtime(Protocol):
    def describe(self) -> dict[str, Any]:
        """The fields of the provider's identity: versions, device and details."""

    def run(self, request: Request) -> Reply: ...


def cpu_name() -> str:
    return f"CPU ({platform.machine()})"


def failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, Stop):
        return {"verdict": error.verdict, "message": str(error)[:100_000]}
    return {"verdict": "crash", "message": f"{type(error).__name__}: {error}"[:100_000]}


def serve(runtime: Runtime, header: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    del header["marker"]
    model = tensors.pop("").data.tobytes()
    try:
        reply = runtime.run(Request(model=model, feeds=tensors, **header))
    except Exception as error:
        return failure(error), {}
    return {"damaged": reply.damaged, "kernel": reply.kernel}, reply.outputs
