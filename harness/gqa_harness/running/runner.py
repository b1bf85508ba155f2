"""Running one case on one provider, step by step, to a result."""

import functools
import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from .. import oracle
from ..cases.traits import TRAITS, WAIVED, lacking
from ..errors import CaseError
from ..faults.diagnosis import diagnose
from ..jobs.job import Job
from ..judge.outcome import Ran, Stopped
from ..judge.verdict import Demand, Judge, Judgement, Unjudgeable
from ..loading.entry import MEMORY_LIMIT_GIB, Entry
from ..operators.base import Call
from ..providers.base import Provider
from ..tensors.base import Caches, StepInputs
from .results import CaseResult
from .stage import Stage

MAX_DIAGNOSED_WORK = 1e9  # in each step; some fifty references of a larger one would take minutes


def declined(entry: Entry, provider: Provider) -> str | None:
    """Why the case is unsupported before any of it runs."""
    reasons = (why for trait, why in _lacked(entry, provider.traits).items() if trait not in WAIVED)
    return provider.declines(entry.case.op, entry.features) or next(reasons, None)


def _lacked(entry: Entry, traits: frozenset[str]) -> dict[str, str]:
    """Each trait that the case needs and the provider lacks, with the words that say so."""
    needed = (*entry.case.needs, *entry.operator.needs(entry.case, entry.plan))
    return {trait: f"the case needs the trait {trait}: {TRAITS[trait]}" for trait in lacking(needed, traits)}


@dataclass
class Trial:
    """A case at one seed. Its providers share the inputs and, where they can, the reference."""

    entry: Entry
    seed: int = 0
    reference: str = "auto"
    memory_limit: float = MEMORY_LIMIT_GIB
    shared: bool = False  # keep what the next provider can use
    diagnose: bool = True
    _stages: dict[tuple[Any, ...], Stage] = field(default_factory=dict)

    @functools.cached_property
    def inputs(self) -> StepInputs:
        self.entry.check_size(self.memory_limit)
        return self.entry.step_inputs(self.seed)

    @functools.cached_property
    def engine(self) -> str:
        return oracle.choose(self.reference, self.entry.work)

    def stage(self, index: int, caches: Caches | None, traits: frozenset[str]) -> Stage:
        """One step, from the caches that the provider really has. None stands for the case's first ones."""
        if not self.shared:
            return self._new_stage(index, caches, traits)
        digests = (hashlib.sha1(cache.tobytes()).digest() for cache in (caches or {}).values())
        key = (index, *digests, traits & self.entry.operator.traits_that_matter(self.entry.features))
        if key not in self._stages:
            self._stages[key] = self._new_stage(index, caches, traits)
        return self._stages[key]

    def _new_stage(self, index: int, caches: Caches | None, traits: frozenset[str]) -> Stage:
        operator, case = self.entry.operator, self.entry.case
        with self._blaming_the_case():
            call = operator.call(case, self.inputs.step(index, caches), traits)
            return Stage(call, self.inputs, index, self.engine)

    def demand(self, stage: Stage, traits: frozenset[str]) -> Demand:
        lacked = _lacked(self.entry, traits)
        waived = {verdict: why for trait, why in lacked.items() for verdict in WAIVED.get(trait, ())}
        return replace(stage.demand(), waived=waived)

    @contextmanager
    def _blaming_the_case(self) -> Iterator[None]:
        try:
            yield
        except (CaseError, Unjudgeable) as error:
            raise self.entry.mistake(str(error)) from None
        except MemoryError:
            raise self.entry.mistake("this machine has too little memory for the case") from None

    def run(self, provider: Provider) -> CaseResult:
        """Raises UserError if the case itself is at fault."""
        began, case = time.perf_counter(), self.entry.case
        self.entry.check_size(self.memory_limit)
        with self._blaming_the_case():
            reason = declined(self.entry, provider)
            judgement, diagnosis = (Judgement("unsupported", reason), "") if reason else self._judge(provider)
        explanations = judgement.explanations
        return CaseResult.model_validate(
            {
                "case": case.id,
                "provider": provider.name,
                "verdict": judgement.verdict,
                "error_ratio": judgement.ratio,
                "kernel": "+".join(dict.fromkeys(filter(None, judgement.backends))) or None,
                "reference": self.engine if judgement.ratio is not None or explanations else "",
                "message": judgement.message,
                "advisory": case.level == "advisory",
                "step": judgement.step,
                "diagnosis": diagnosis,
                "worst": explanations[0].worst() if explanations else [],
                "heat_maps": [explanation.heat_map() for explanation in explanations[:3]],
                "seconds": round(time.perf_counter() - began, 4),
            }
        )

    def _judge(self, provider: Provider) -> tuple[Judgement, str]:
        """The judgement, and the diagnosis of a wrong step."""
        judge = Judge("own_wording" in provider.traits, provider.pinned_backend)
        caches, before, to_repeat = None, None, []
        for index in range(len(self.entry.plan.steps)):
            stage = self.stage(index, caches, provider.traits)
            outcome = self._attempt(provider, self._with_early_reference(stage), index)
            if not judge.add(self.demand(stage, provider.traits), outcome):
                judgement = judge.conclude()
                return judgement, self._diagnosis(stage, before, outcome) if judgement.explanations else ""
            assert isinstance(outcome, Ran)
            before, caches = stage.call, None if stage.is_last else stage.carry(outcome.outputs)
            to_repeat += [stage] if self.entry.case.graph.same_as_plain else []
        # The plain model comes last, since a run between two replays would end the capture.
        for stage in to_repeat:
            job, demand = stage.plain_repeat()
            if not judge.add(demand, self._attempt(provider, job, stage.index)):
                break
        return judge.conclude(), ""

    def _attempt(self, provider: Provider, job: Job, index: int) -> Ran | Stopped:
        try:
            return provider.run(job, self.entry.features, first=index == 0)
        except Stopped as stopped:
            return stopped

    def _with_early_reference(self, stage: Stage) -> Job:
        """A small case's reference is worked out while the provider runs."""
        if stage.invalid or self.engine != "numpy" or self.entry.work > oracle.SMALL:
            return stage.job
        return replace(stage.job, meanwhile=lambda: stage.expected)

    def _diagnosis(self, stage: Stage, before: Call | None, outcome: Ran | Stopped) -> str:
        affordable = self.entry.work <= MAX_DIAGNOSED_WORK * len(self.entry.plan.steps)
        if not (self.diagnose and affordable and isinstance(outcome, Ran)):
            return ""
        return diagnose(
            self.entry.features,
            lambda fault: fault.attempt(stage.call, before),
            stage.expected,
            outcome.outputs,
        )
