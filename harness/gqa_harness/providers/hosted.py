"""A provider whose runtime lives in a worker process. A provider's module fills in the fields."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of its types)
import numpy as np

from ..errors import UserError
from ..models.job import Job
from . import messages
from .base import Identity, Ran, Stopped
from .choice import Choice
from .gaps import Gap
from .process import Process
from .releases import Home, locate
from .worker.wire import Tensor, Tensors

START_SECONDS = 120  # a short limit for cases must not cut off a slow import


@dataclass
class Hosted:
    choice: Choice
    family: str
    runtime: str  # the module of worker/ whose `start(config)` gives the runtime
    remedy: str  # what to do if it cannot start
    config: dict[str, Any] = field(default_factory=dict)  # JSON; "options" and "gpu" are added
    traits: frozenset[str] = frozenset()
    gaps: tuple[Gap, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    package: str | None = None  # what NAME@X installs; None if the provider has no releases
    oldest: str = "0"  # where `bisect` begins unless it is told otherwise
    pinned_kernel: str | None = None
    captures: bool = False  # whether it can capture CUDA graphs

    def __post_init__(self) -> None:
        self.name = self.choice.name
        if self.choice.release is not None and self.package is None:
            raise UserError(f"{self.name}: this provider has no releases to choose from. Leave out the @.")
        self.no_kernel: Mapping[str, str] = {}
        self._home: Home | None = None
        self._process: Process | None = None
        self._identity: Identity | None = None

    def start(self) -> Identity:
        if self._identity and self._process and self._process.alive:
            return self._identity
        self.close()
        home = self._home = self._home or locate(self.package, self.choice.release)
        settings = self.choice.settings
        config = {"options": settings.options, "gpu": settings.gpu, **self.config}
        defaults = {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
        environment = {**defaults, **os.environ, **self.environment}
        try:
            self._process = Process(home.python, environment)
            request = {"runtime": self.runtime, "path": home.path, "config": config}
            reply, _, _ = self._process.request(request, {}, max(settings.timeout, START_SECONDS))
            if "verdict" in reply:
                raise Stopped("crash", messages.tidy(reply["message"]))
        except (Stopped, OSError) as error:
            self.close()
            remedy = home.remedy or self.remedy
            raise UserError(f"{self.name} cannot start: {str(error).rstrip('.')}. {remedy}") from None
        self._identity = Identity(reply["versions"], reply["device"], reply["details"])
        self.no_kernel = reply.get("no_kernel", {})
        self.started(reply)
        return self._identity

    def started(self, reply: dict[str, Any]) -> None:
        """For a provider that learns something from its runtime's description."""

    def release(self) -> str | None:
        """The version that the gaps' ranges refer to."""
        return next(iter(self._identity.versions.values()), None) if self._identity else None

    def read_log(self, job: Job, log: str) -> tuple[str | None, str]:
        """The backend and a remark, for a provider whose log gives them."""
        return None, ""

    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        if job.capture and not self.captures:
            raise Stopped("unsupported", "only the CUDA provider captures graphs")
        if not (self._process and self._process.alive):
            if not first and self._process:
                self.close()
                raise Stopped("crash", "the worker died between two steps")
            try:
                self.start()
            except UserError as error:
                raise Stopped("crash", str(error)) from None
        assert self._process
        header, tensors = self.request(job)
        reply, outputs, log = self._process.request(
            {**header, "first": first}, tensors, self.choice.settings.timeout, job.meanwhile
        )
        logged, remark = self.read_log(job, log)
        kernel = reply.get("kernel") or logged
        if "verdict" in reply:
            raise self._stopped(job, features, reply, kernel)
        if reply.get("damaged"):
            self.close()  # what writes where it must not may have spoilt the heap for later cases
        arrays = {name: tensor.array() for name, tensor in outputs.items()}
        return Ran(arrays, kernel, tuple(reply.get("damaged", ())), remark)

    def request(self, job: Job) -> tuple[dict[str, Any], Tensors]:
        """The fields of the worker's `Request`."""
        header = {
            "op": job.op,
            "attributes": job.attributes,
            "inputs": {name: array.dtype.name for name, array in job.inputs.items()},
            "outputs": {name: (output.dtype.name, output.shape) for name, output in job.outputs.items()},
            "shared": job.shared,
            "host": sorted(job.host),
            "placed": job.placed,
            "capture": job.capture,
        }
        feeds = {name: Tensor.of(array) for name, array in job.feeds.items()}
        return header, {"": Tensor.of(np.frombuffer(job.model, np.uint8)), **feeds}

    def _stopped(
        self, job: Job, features: frozenset[str], reply: dict[str, Any], kernel: str | None
    ) -> Stopped:
        verdict, text = reply["verdict"], reply["message"]
        message = messages.tidy(text)
        if messages.is_out_of_memory(text):
            self.close()
            if messages.is_absurd_request(text, sum(feed.nbytes for feed in job.inputs.values())):
                return Stopped("crash", message, kernel)
            return Stopped("unsupported", f"the case is too large for the device: {message}", kernel)
        if verdict == "crash" or messages.is_device_fault(text):
            self.close()  # a lost context would fail every later case
            return Stopped("crash", message, kernel)
        if verdict == "refused" and any(gap.covers(features, text, self.release()) for gap in self.gaps):
            verdict = "unsupported"
        return Stopped(verdict, message, kernel)

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None
