"""One step of a case: the job for a provider, and what is due from it."""

import functools

from gqa_references import ContractError
from gqa_references.step import Array

from ..cases.operators import OPERATORS
from ..models.build import build
from ..models.call import Call, Due
from ..models.job import Job
from ..tensors.base import Caches, Tensors
from . import oracle
from .compare import Comparison, compare


class Stage:
    def __init__(
        self, tensors: Tensors, reference: str, index: int, caches: Caches | None, traits: frozenset[str]
    ) -> None:
        entry, case = tensors.entry, tensors.case
        self.tensors, self.reference, self.index = tensors, reference, index
        inputs = self.tensors.step(index, caches)
        self.call = Call(case.op, inputs, case.node_attributes(), oracle.conventions_of(traits))
        self.invalid = ""  # why the step must be refused
        shapes = None
        try:
            shapes = self.call.shapes()
        except ContractError as error:
            if not case.expect:
                raise entry.mistake(
                    f"step {index + 1} breaks the contract: {error}. If it is meant to, add `expect`"
                ) from None
            self.invalid = str(error)
        if shapes and case.expect and not case.expect.optional and index + 1 == len(entry.plan.steps):
            self.invalid, shapes = "the case expects a refusal", None
        self.job: Job = build(case, inputs, shapes)
        self.owed = list(dict.fromkeys([*self.job.outputs, *self.job.shared]))

    @functools.cached_property
    def due(self) -> Due:
        return {name: part for name, part in self.call.due(self.reference).items() if name in self.owed}

    def plain_job(self) -> Job:
        return build(self.tensors.case.plain(), self.job.inputs, self.call.shapes())

    def compare(self, outputs: dict[str, Array], due: Due | None = None) -> Comparison:
        return compare(due or self.due, outputs, self.tensors.dtype, self.call.attributes["num_heads"])

    def carry(self, outputs: dict[str, Array]) -> Caches:
        """The next step's caches: the provider's own, so that rounding does not add up."""
        caches = {}
        for name, past in OPERATORS[self.call.op].caches.items():
            if past not in self.call.inputs:
                continue
            if name in self.due:
                caches[past] = self.tensors.carry(past, outputs[name], self.due[name].specified)
            else:
                caches[past] = self.call.inputs[past]
        return caches
