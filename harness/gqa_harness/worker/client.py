"""A worker that is started when it is needed, and started again after anything that may have spoilt it."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..judge.outcome import FUNCTION_BODY, Executed, Ran, Stopped
from . import messages
from .in_process import InProcess
from .memory import OutOfMemory, is_out_of_memory
from .process import Process
from .protocol import Request

START_SECONDS = 120  # a short limit for steps must not cut off a slow import
# A runtime that has lost so many workers will lose more, and as many spares then import it ahead of time.
SPARES = 2


@dataclass
class Client:
    runtime: str  # a module of runtimes/
    config: dict[str, Any]  # for its `start`, as JSON
    environment: dict[str, str] = field(default_factory=dict)
    timeout: float = 120  # seconds for each step
    python: Sequence[str] = (sys.executable,)
    path: Sequence[str] = ()  # folders that come first on the worker's import path
    in_process: bool = False

    def __post_init__(self) -> None:
        self._process: Process | InProcess | None = None
        self._error: BaseException | None = None  # in process: what the last step raised
        self._spares: list[Process] = []
        self._lost = 0
        self.starts = 0  # of workers, so far
        self._description: dict[str, Any] = {}
        self.log = ""  # what the runtime wrote during the last step
        self.stopwatch: list[float] | None = None  # a list gets the seconds of each request
        self._captured: tuple[str | None, str] = (None, "")

    def start(self) -> dict[str, Any]:
        """What the runtime says of itself. Raises Stopped if it cannot start."""
        if self._process and self._process.alive:
            return self._description
        self._discard()
        config = {**self.config, "user_path": [str(Path.cwd()), *map(str, sys.path)]}
        try:
            self._process = InProcess(self.runtime) if self.in_process else self._next_process()
        except OSError as error:
            raise Stopped("crash", str(error)) from None
        self.starts += 1
        self._description, _, _ = self._process.request(config, {}, max(self.timeout, START_SECONDS))
        # It goes into the report, and may name a device or a version in another encoding.
        described = json.dumps(self._description, ensure_ascii=False)
        self._description = json.loads(described.encode(errors="replace"))
        if "verdict" in self._description:
            self.close()
            raise Stopped("crash", messages.tidy(self._description["message"]))
        return dict(self._description)

    def _next_process(self) -> Process:
        defaults = {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
        environment = {**defaults, **os.environ, **self.environment}
        for spare in [spare for spare in self._spares if not spare.alive]:  # its death is no case's fault
            self._spares.remove(spare)
            spare.close()
        while len(self._spares) <= (SPARES if self._lost >= SPARES else 0):
            self._spares.append(Process(self.python, environment, self.runtime, self.path))
        return self._spares.pop(0)

    def run(
        self, request: Request, gaps: Sequence[str] = (), meanwhile: Callable[[], object] | None = None
    ) -> Ran:
        """One step, or Stopped. A refusal that matches a pattern in `gaps` is `unsupported`."""
        if self._process and not self._process.alive and not request.first:
            self._discard()
            raise Stopped("crash", "the worker died between two steps")
        if self._error and messages.is_device_fault(str(self._error)):
            raise Stopped("unsupported", "an earlier case has lost the device of this process")
        self.start()
        assert self._process
        request = request if self.stopwatch is None else replace(request, timed=True)
        reply, outputs, self.log = self._process.request(*request.packed(), self.timeout, meanwhile)
        backend, remark = self.backend_in(self.log, request.capture)
        if not backend or FUNCTION_BODY in (reply.get("backend") or ""):  # the log can name only a kernel
            backend = reply.get("backend")
        if "verdict" in reply:
            self._error = self._process.error if isinstance(self._process, InProcess) else None
            raise self._stopped(reply["verdict"], reply["message"], gaps, backend)
        if self.stopwatch is not None:
            self.stopwatch.append(reply["seconds"])
        if reply.get("damaged"):
            self._discard()  # what writes where it must not may have spoilt the heap for later cases
        arrays = {name: tensor.array() for name, tensor in outputs.items()}
        executed = tuple(Executed(*node) for node in reply.get("executed", ()))
        return Ran(arrays, backend, tuple(reply.get("damaged", ())), remark, executed)

    def error_behind(self, verdict: str, note: str) -> BaseException | None:
        """In process, what the code under test raised, so that pytest and pdb get its frames."""
        if not (self._error and verdict in ("refused", "crash")):
            return None
        self._error.add_note(note.partition("\n")[0])
        return self._error

    def backend_in(self, log: str, capture: bool) -> tuple[str | None, str]:
        """The backend that served a step, and a remark on it. A replay runs no host code, and logs none."""
        told = messages.backend_in(log) or (self._captured if capture else (None, ""))
        self._captured = told if capture else (None, "")
        return told

    def _stopped(self, verdict: Any, text: str, gaps: Sequence[str], backend: str | None) -> Stopped:
        message = messages.tidy(text)
        if is_out_of_memory(text):
            self._discard()
            return OutOfMemory("crash", message, backend)
        if verdict == "crash" or messages.is_device_fault(text):
            self._discard()  # a lost context would fail every later case
            return Stopped("crash", message, backend)
        if verdict == "refused" and any(re.search(gap, text) for gap in gaps):
            verdict = "unsupported"
        return Stopped(verdict, message, backend)

    def _discard(self) -> None:
        if self._process:
            self._process.close()
            self._lost += 1
        self._process = None

    def close(self) -> None:
        self._discard()
        while self._spares:
            self._spares.pop().close()
        self._lost = 0
