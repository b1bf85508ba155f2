"""A provider whose runtime lives in a worker process. A provider's module fills in the fields."""

import functools
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..case_files.abilities import Abilities
from ..errors import UserError
from ..jobs.build import build
from ..jobs.job import Job
from ..judge.outcome import Ran, Stopped
from ..operators import OPERATORS
from ..worker.client import Client
from ..worker.protocol import Request
from ..worker.wire import Tensor
from .base import Identity, Task
from .choice import Choice
from .gaps import Gap, is_among
from .releases import VERSION, Home, locate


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
    lacks: dict[str, str] = field(default_factory=dict)  # other features that it is never given, and why
    apart: tuple[set[str], ...] = ()  # features that together would leave a backend that has each of them
    by_body: dict[str, str] = field(default_factory=dict)  # features that reach no kernel, in these releases
    takes_models: ClassVar[bool] = True  # or else problems, as a kernel does

    def __post_init__(self) -> None:
        self.name, settings = self.choice.name, self.choice.settings
        if self.choice.release is not None and self.package is None:
            raise UserError(f"{self.name}: this provider has no releases to choose from. Leave out the @.")
        self.operators = [
            each for each in OPERATORS.values() if not (each.kernels_only and self.takes_models)
        ]
        operators = [(operator.domain, operator.name) for operator in self.operators]
        config = {"options": settings.options, "gpu": settings.gpu, "operators": operators, **self.config}
        if settings.in_process and (self.choice.release is not None or self.environment):
            raise UserError(f"{self.name} needs a process of its own, so leave out --in-process.")
        self.client = Client(
            self.runtime, config, self.environment, settings.timeout, in_process=settings.in_process
        )
        self.description: dict[str, Any] = {}  # what the runtime has said of itself
        self._home: Home | None = None

    def start(self) -> Identity:
        """Get ready, or raise UserError with the remedy."""
        vars(self).pop("abilities", None)  # the runtime tells more of them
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

    @functools.cached_property
    def abilities(self) -> Abilities:
        lacks = {frozenset({name}): why for name, why in self.lacks.items()}
        no_kernel: dict[str, str] = self.description.get("no_kernel", {})
        for operator in OPERATORS.values():
            if operator not in self.operators:
                lacks[frozenset({operator.marker})] = f"only a kernel provider can run `op: {operator.name}`"
            elif self.standard_only and operator.domain:
                lacks[frozenset({operator.marker})] = (
                    f"{self.family} has no {operator.domain} {operator.name}"
                )
            for dtype in operator.dtypes:
                if why := no_kernel.get(f"{operator.name} {dtype}"):
                    lacks[frozenset({operator.marker, dtype})] = why
        if not self.captures:
            lacks[frozenset({"graph_capture"})] = "only the CUDA provider captures graphs"
        if "finite_padding" in self.traits:
            lacks[frozenset({"nan_padding"})] = "the provider declares finite_padding"
        if "tf32" in self.traits:
            why = "as TF32, the projections would round Q, K and V before the node gets them"
            lacks[frozenset({"float32", "projections"})] = why
        release, published = self.release(), VERSION.fullmatch(self.choice.release or "0.0")
        gaps = [gap for gap in self.gaps if gap.whole and gap.applies(frozenset(gap.features), release)]
        refuses = {
            frozenset(gap.features): f"{self.family} {release} refuses {' with '.join(sorted(gap.features))}"
            for gap in gaps
            if published and is_among(release, gap.whole)
        }
        doubted = [{name} for name in ("query_seqlens", "qk_norm") if f"takes_{name}" not in self.traits]
        apart = frozenset(map(frozenset, [*self.apart, *doubted, *(gap.features for gap in gaps)]))
        by_body = (
            name for name, releases in self.by_body.items() if published and is_among(release, releases)
        )
        return Abilities(lacks, refuses=refuses, apart=apart, supplied=frozenset(by_body))

    def gap_patterns(self, features: frozenset[str]) -> list[str]:
        return [gap.message for gap in self.gaps if gap.applies(features, self.release())]

    def run(self, task: Task) -> Ran:
        if not self.description:
            self.start()
        request = self.request(build(task.case, task.call, task.shapes), task.first)
        return self.client.run(request, self.gap_patterns(task.features), task.meanwhile)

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
