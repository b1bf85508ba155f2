"""A provider whose runtime lives in a worker process. A provider's module fills in the fields."""

from dataclasses import dataclass, field
from typing import Any

from ..errors import UserError
from ..jobs.job import Job
from ..judge.outcome import Ran, Stopped
from ..operators import OPERATORS
from ..operators.base import Operator
from ..worker.client import Client
from ..worker.protocol import Request
from ..worker.wire import Tensor
from .base import Identity
from .choice import Choice
from .gaps import Gap
from .releases import Home, locate


@dataclass
class Hosted:
    choice: Choice
    family: str
    runtime: str  # the module of worker/runtimes/ that runs a step
    remedy: str  # what to do if it cannot start
    config: dict[str, Any] = field(default_factory=dict)  # JSON for the runtime's `start`
    traits: frozenset[str] = frozenset()
    gaps: tuple[Gap, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    package: str | None = None  # what NAME@X installs; None if the provider has no releases
    companions: tuple[str, ...] = ()  # what it installs beside that package
    oldest: str = "0"  # where `bisect` begins unless it is told otherwise
    pinned_backend: str | None = None
    captures: bool = False  # whether it can capture CUDA graphs
    standard_only: bool = False  # it has no operators outside ONNX's own domain

    def __post_init__(self) -> None:
        self.name, settings = self.choice.name, self.choice.settings
        if self.choice.release is not None and self.package is None:
            raise UserError(f"{self.name}: this provider has no releases to choose from. Leave out the @.")
        operators = [(operator.domain, operator.name) for operator in operators_for(self)]
        config = {"options": settings.options, "gpu": settings.gpu, "operators": operators, **self.config}
        self.client = Client(self.runtime, config, self.environment, settings.timeout)
        self.description: dict[str, Any] = {}  # what the runtime has said of itself
        self._home: Home | None = None

    @property
    def is_kernel(self) -> bool:
        return self.runtime == "kernel"

    def start(self) -> Identity:
        home = self._home = self._home or locate(self.package, self.choice.release, self.companions)
        self.client.python, self.client.path = home.python, home.path
        try:
            self.description = self.client.start()
        except Stopped as error:
            remedy = home.remedy or self.remedy
            raise UserError(f"{self.name} cannot start: {str(error).rstrip('.')}. {remedy}") from None
        return Identity(*(self.description[key] for key in ("versions", "device", "details")))

    def release(self) -> str | None:
        """The version that the gaps' ranges refer to."""
        return next(iter(self.description.get("versions", {}).values()), None)

    def declines(self, op: str, features: frozenset[str]) -> str | None:
        if OPERATORS[op].kernels_only and not self.is_kernel:
            return f"only a kernel provider can run `op: {op}`"
        if self.standard_only and (domain := OPERATORS[op].domain):
            return f"{self.family} has no {domain} {op}"
        no_kernel: dict[str, str] = self.description.get("no_kernel", {})
        if reason := next(filter(None, (no_kernel.get(f"{op} {feature}") for feature in features)), None):
            return reason
        if "graph_capture" in features and not self.captures:
            return "only the CUDA provider captures graphs"
        return None

    def gap_patterns(self, features: frozenset[str]) -> list[str]:
        return [gap.message for gap in self.gaps if gap.applies(features, self.release())]

    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        if not self.description:
            self.start()
        return self.client.run(self.request(job, first), self.gap_patterns(features), job.meanwhile)

    def request(self, job: Job, first: bool) -> Request:
        call = job.call
        return Request(
            first=first,
            feeds={name: Tensor.of(array) for name, array in job.feeds.items()},
            outputs={
                name: (output.dtype.name, None if output.shape is None else list(output.shape))
                for name, output in job.outputs.items()
            },
            attributes=dict(call.attributes),
            model=job.model,
            op=call.operator.name,
            domain=call.operator.domain,
            dtype=call.dtype.name,
            inputs={name: array.dtype.name for name, array in call.inputs.items()},
            shared=job.shared,
            in_place=job.in_place,
            host=sorted(job.host),
            placed=job.placed,
            capture=job.capture,
            optimise=job.optimise,
        )

    def close(self) -> None:
        self.client.close()


def operators_for(provider: object) -> list[Operator]:
    """Those whose cases are meant for the provider."""
    is_kernel = isinstance(provider, Hosted) and provider.is_kernel
    return [operator for operator in OPERATORS.values() if is_kernel or not operator.kernels_only]
