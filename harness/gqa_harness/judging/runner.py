"""Running one case on one provider, step by step, to a verdict."""

import functools
import hashlib
import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gqa_references import ContractError
from gqa_references.step import Array

from .. import tensors
from ..cases.catalogue import Entry
from ..cases.features import TRAITS
from ..cases.operators import OPERATORS, PAGED
from ..models.build import build
from ..models.call import Call, Due
from ..models.job import Job
from ..providers.base import Provider, Stopped
from ..tensors.base import Caches, Tensors
from . import oracle
from .compare import Comparison, compare
from .diagnosis import diagnose
from .explain import Explanation
from .results import Result, Verdict


@dataclass
class Trial:
    """A case at one seed. Its providers share the inputs and, where they can, the reference."""

    entry: Entry
    seed: int = 0
    reference: str = "auto"
    memory_limit: float = tensors.MEMORY_LIMIT_GIB
    shared: bool = False  # keep what the next provider can use
    diagnose: bool = True
    _steps: dict[tuple[Any, ...], "Stage"] = field(default_factory=dict)

    @functools.cached_property
    def tensors(self) -> Tensors:
        return tensors.generate(self.entry, self.seed, self.memory_limit)

    @functools.cached_property
    def engine(self) -> str:
        return oracle.choose(self.reference, self.entry)

    def stage(self, index: int, caches: Caches | None, traits: frozenset[str]) -> "Stage":
        """One step, from the caches that the provider really has. None stands for the case's first ones."""
        if not self.shared:
            return Stage(self, index, caches, traits)
        key = (index, *(hashlib.sha1(cache.tobytes()).digest() for cache in (caches or {}).values()))
        if self.entry.case.cache.dtype or "position_ids" in self.entry.features:
            key += (oracle.conventions_of(traits),)
        if key not in self._steps:
            self._steps[key] = Stage(self, index, caches, traits)
        return self._steps[key]

    def run(self, provider: Provider) -> Result:
        """Raises UserError if the case itself is at fault."""
        began = time.perf_counter()
        result = Result(case=self.entry.case.id, provider=provider.name, verdict="pass")
        result.advisory = self.entry.case.level == "advisory"
        kernels: list[str | None] = []
        try:
            result.verdict, result.message = self._walk(provider, result, kernels)
        except MemoryError:
            raise self.entry.mistake("this machine has too little memory for the case") from None
        result.kernel = "+".join(dict.fromkeys(filter(None, kernels))) or None
        if (pinned := provider.pinned_kernel) and result.verdict in ("pass", "wrong", "accepted"):
            # A pass needs one step on the pinned backend, and a failure needs its own step there.
            steps = kernels if result.verdict == "pass" else kernels[-1:]
            if pinned not in steps:
                served = f"served by {steps[-1]} ({result.verdict})" if steps[-1] else "reached no backend"
                result.verdict, result.message = "unsupported", f"{served}, so it says nothing about {pinned}"
                result.worst, result.heat_maps, result.diagnosis = [], [], ""
        if result.verdict in ("pass", "unsupported"):
            result.step = None
        if result.verdict not in ("pass", "wrong") or not math.isfinite(result.error_ratio or 0):
            result.error_ratio = None
        result.seconds = round(time.perf_counter() - began, 4)
        return result

    def _walk(self, provider: Provider, result: Result, kernels: list[str | None]) -> tuple[Verdict, str]:
        entry, expect = self.entry, self.entry.case.expect
        if reason := provider.no_kernel.get(f"{entry.case.op} {entry.case.dtype}"):
            tensors.check_size(entry, self.memory_limit)
            return "unsupported", reason
        for trait in entry.case.needs:
            if trait not in provider.traits:
                return "unsupported", f"the case needs the trait {trait}: {TRAITS[trait]}"
        caches, before, compared = None, None, 0
        for index in range(len(entry.plan.steps)):
            result.step = index + 1
            stage = self.stage(index, caches, provider.traits)
            try:
                ran = provider.run(stage.job, entry.features, first=index == 0)
            except Stopped as stopped:
                kernels.append(stopped.kernel)
                if stopped.verdict == "refused" and expect and (stage.invalid or expect.optional):
                    return _refusal(expect.error, str(stopped), provider.traits)
                return stopped.verdict, str(stopped)
            kernels.append(ran.kernel)
            if stage.invalid:
                return "accepted", f"ran, although {stage.invalid}"
            result.reference = stage.reference
            comparison = stage.compare(ran.outputs)
            if any(rows.kind != "kept" and np.isnan(rows.due).any() for rows in comparison.wrong):
                raise entry.mistake(f"the reference gives NaN at step {index + 1}, so no result is right")
            compared += comparison.values
            result.error_ratio = max(result.error_ratio or 0, comparison.ratio)
            if comparison.ratio > 1 or ran.damaged:
                lines = [f"the provider {damage}" for damage in ran.damaged]
                return "wrong", "\n".join(
                    lines + self._explain(stage, before, comparison, ran.outputs, result)
                )
            before = stage.call
            caches = stage.carry(ran.outputs) if index + 1 < len(entry.plan.steps) else None
        if not compared:
            raise entry.mistake("the contract specifies no value of this case, so it cannot be judged")
        return "pass", ""

    def _explain(
        self,
        stage: "Stage",
        before: Call | None,
        comparison: Comparison,
        outputs: dict[str, Array],
        result: Result,
    ) -> list[str]:
        if not comparison.wrong:
            return [comparison.malformed] if comparison.malformed else []
        at, paged = self.entry.plan.steps[stage.index], self.entry.case.op == PAGED
        explanations = [Explanation(rows, at, paged) for rows in comparison.wrong]
        result.worst = explanations[0].worst()
        result.heat_maps = [explanation.heat_map() for explanation in explanations[:3]]
        if self.diagnose:
            result.diagnosis = diagnose(
                self.entry, stage.call, before, {name: outputs[name] for name in stage.owed}
            )
        return [explanation.sentence() for explanation in explanations[:3]]


class Stage:
    """One step of a trial: the job for a provider, and what is due from it."""

    def __init__(self, trial: Trial, index: int, caches: Caches | None, traits: frozenset[str]) -> None:
        entry, case = trial.entry, trial.entry.case
        self.tensors, self.index = trial.tensors, index
        self.reference = trial.engine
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

    def compare(self, outputs: dict[str, Array]) -> Comparison:
        return compare(self.due, outputs, self.tensors.dtype, self.call.attributes["num_heads"])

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


def _refusal(wanted: bool | tuple[str, ...], message: str, traits: frozenset[str]) -> tuple[Verdict, str]:
    if isinstance(wanted, bool) or any(text in message for text in wanted):
        return "pass", f"refused: {message}"
    texts = " or ".join(map(repr, wanted))
    if "own_wording" in traits:
        return "unsupported", f"refused in its own words, which may or may not mean {texts}: {message}"
    return "refused", f"refused for another reason than {texts}: {message}"
