"""One step of a case, made ready: its call, the task for a provider, and what the judge is to demand."""

import functools
from dataclasses import replace

from gqa_references import ContractError, engines
from gqa_references.problem import Array, Lowering

from ..errors import CaseError
from ..jobs.build import build, shared_outputs
from ..jobs.job import Job
from ..judge.expected import Expectations
from ..judge.verdict import Demand
from ..operators.base import Call, shapes_of
from ..providers.base import Task
from ..tensors.base import Caches, StepInputs


class PreparedStep:
    def __init__(
        self, call: Call, inputs: StepInputs, features: frozenset[str], index: int, reference: str
    ) -> None:
        self.call, self.inputs, self.index, self.reference = call, inputs, index, reference
        case, self.is_last = inputs.case, index + 1 == len(inputs.plan.steps)
        self.invalid = ""  # why the step must be refused
        self.shapes: dict[str, tuple[int, ...]] | None = None
        self._lowering: Lowering[Expectations] | None = None  # kept for `expected`: it has copied the caches
        try:
            self._lowering = call.lower()
            self.shapes = shapes_of(self._lowering)
        except ContractError as error:
            if not case.expect:
                raise CaseError(
                    f"step {index + 1} breaks the contract: {error}. If it is meant to, add `expect`"
                ) from None
            self.invalid = str(error)
        if self.shapes and case.expect and not case.expect.optional and self.is_last:
            self.invalid, self.shapes = "the case expects a refusal", None
        self.task = Task(case, features, call, self.shapes, first=index == 0)

    @functools.cached_property
    def job(self) -> Job:
        """What an ONNX provider makes of the task."""
        return build(self.task.case, self.call, self.shapes)

    @property
    def shared(self) -> dict[str, str]:
        return shared_outputs(self.task.case, self.call)

    @functools.cached_property
    def expected(self) -> Expectations:
        """Of the outputs that are returned, or can be read from an input's buffer."""
        absent = self.call.operator.outputs.keys() - self.call.operator.outputs_of(self.call)
        absent |= set(self.task.case.graph.omit).difference(self.shared)
        lowering, self._lowering = self._lowering or self.call.lower(), None
        expected = lowering.run(engines.Keeping(self.reference))
        return {name: each for name, each in expected.items() if name not in absent}

    def demand(self) -> Demand:
        case, refusals = self.inputs.case, tuple[str, ...]()
        if case.expect and (self.invalid or case.expect.optional):
            refusals = ("",) if case.expect.error is True else case.expect.error
        return Demand(
            number=self.index + 1,
            expected=lambda: self.expected,
            invalid=self.invalid,
            refusals=refusals,
            will_repeat=case.graph.same_as_plain,
        )

    def plain_repeat(self) -> tuple[Task, Demand]:
        """The same step with every input fed and no capture, which must give exactly the same."""
        task = replace(self.task, case=self.task.case.plain())
        return task, Demand(number=self.index + 1, expected=dict, repeats=True)

    def carry(self, outputs: dict[str, Array]) -> Caches:
        """The next step's caches: the provider's own, so that rounding does not add up."""
        caches = {}
        for name, past in self.call.operator.caches.items():
            if past in self.call.inputs and name in self.expected:
                caches[past] = self.inputs.carry(past, outputs[name], self.expected[name].specified)
            elif past in self.call.inputs:
                caches[past] = self.call.inputs[past]
        return caches
