"""Running one case on one provider, step by step, to a result."""

import functools
import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gqa_references.arithmetic import KINDS, STRICTER

from .. import oracle
from ..case_files.entry import MEMORY_LIMIT_GIB, Entry
from ..cases.traits import TRAITS, WAIVED, in_domain, lacking
from ..diagnosing.diagnosis import MATCHES, diagnose_call
from ..errors import CaseError
from ..judge.outcome import Ran, Stopped
from ..judge.verdict import Demand, Judge, Judgement, Unjudgeable
from ..operators.base import Call, exact_outputs
from ..operators.declared import EVERYWHERE
from ..providers.base import Provider, Task
from ..tensors.base import Caches, StepInputs
from ..worker.memory import OutOfMemory
from .excusing import Excuses
from .known import Listing
from .prepared_step import PreparedStep
from .results import FAILING, CaseResult
from .symptoms import Failure
from .weakness import weakness

MAX_DIAGNOSED_KNOWN_WORK = 1e6  # a failure that is known is not worth a wait
# Providers share the first few steps of any case, and as many more as fit into so many bytes.
SHARED_STEPS, SHARED_BYTES = 4, 2**24


def declined(entry: Entry, provider: Provider) -> str:
    """Why the case is unsupported before any of it runs, or nothing."""
    reasons = (why for trait, why in _lacked(entry, provider.traits).items() if trait not in WAIVED)
    return provider.abilities.declines(entry) or next(reasons, "")


def _lacked(entry: Entry, traits: frozenset[str]) -> dict[str, str]:
    """Each trait that the case needs and the provider lacks, with the words that say so."""
    lacked = lacking(entry.needs, in_domain(traits, entry.operator.domain))
    return {trait: f"the case needs the trait {trait}: {TRAITS[trait]}" for trait in lacked}


@dataclass
class Trial:
    """A case at one seed. Its providers share the inputs and, where they can, the reference."""

    entry: Entry
    seed: int = 0
    reference: str = "auto"
    memory_limit: float = MEMORY_LIMIT_GIB
    shared: bool = False  # keep what the next provider can use
    diagnose: bool = True
    spare_core: bool = True  # for the reference, while the provider runs
    _steps: dict[tuple[Any, ...], PreparedStep] = field(default_factory=dict)

    @functools.cached_property
    def inputs(self) -> StepInputs:
        self.entry.check_size(self.memory_limit)
        return self.entry.step_inputs(self.seed)

    @functools.cached_property
    def engine(self) -> str:
        return oracle.choose(self.reference, self.entry.work, len(self.entry.plan.steps))

    def step(self, index: int, caches: Caches | None, traits: frozenset[str]) -> PreparedStep:
        """One step, from the caches that the provider really has. None stands for the case's first ones."""
        if not self.shared or index >= max(SHARED_STEPS, SHARED_BYTES // (self.entry.footprint + 1)):
            return self._new_step(index, caches, traits)
        digests = (hashlib.sha1(cache.tobytes()).digest() for cache in (caches or {}).values())
        matter = EVERYWHERE | self.entry.operator.traits_that_matter(self.entry.features)
        key = (index, *digests, traits & matter)
        if key not in self._steps:
            self._steps[key] = self._new_step(index, caches, traits)
        return self._steps[key]

    def _new_step(self, index: int, caches: Caches | None, traits: frozenset[str]) -> PreparedStep:
        operator, case = self.entry.operator, self.entry.case
        with self._blaming_the_case():
            call = operator.call(case, self.inputs.step(index, caches), traits)
            return PreparedStep(call, self.inputs, self.entry.features, index, self.engine)

    def demand(self, step: PreparedStep, traits: frozenset[str]) -> Demand:
        lacked = _lacked(self.entry, traits)
        waived = {verdict: why for trait, why in lacked.items() for verdict in WAIVED.get(trait, ())}
        return replace(step.demand(), waived=waived)

    @contextmanager
    def _blaming_the_case(self) -> Iterator[None]:
        try:
            yield
        except (CaseError, Unjudgeable) as error:
            raise self.entry.mistake(str(error)) from None
        except MemoryError:
            raise self.entry.mistake("this machine has too little memory for the case") from None

    def true_steps(self, traits: frozenset[str] = frozenset()) -> Iterator[PreparedStep]:
        """The valid steps, each from the caches that the reference leaves."""
        caches = None
        for index in range(len(self.entry.plan.steps)):
            step = self.step(index, caches, traits)
            if step.invalid:
                return
            yield step
            caches = None if step.is_last else step.carry(exact_outputs(step.expected))

    def weakness(self, traits: frozenset[str] = frozenset()) -> str:
        """The dull output that would pass the case, if there is one."""
        with self._blaming_the_case():
            return "" if self.entry.case.expect else weakness(self.true_steps(traits))

    def warn_if_weak(self, result: CaseResult, traits: frozenset[str]) -> None:
        """For a user's own case. The catalogue's are audited beforehand."""
        if result.verdict == "pass" and (dull := self.weakness(traits)):
            result.warning = f"{dull} would pass too, as the bound is too wide for these inputs"

    def run(self, provider: Provider, listings: Sequence[Listing] = ()) -> CaseResult:
        """`listings` are the provider's known failures. Raises UserError if the case itself is at fault."""
        began = time.perf_counter()
        self.entry.check_size(self.memory_limit)
        # An output that was not written holds signalling NaNs, of which NumPy would warn at every turn.
        with self._blaming_the_case(), np.errstate(invalid="ignore"):
            if reason := declined(self.entry, provider):
                result = self._result(provider, Judgement("unsupported", reason))
            else:
                result = self._judge(provider, Excuses(self.entry, listings))
        result.seconds = round(time.perf_counter() - began, 4)
        return result

    def _judge(self, provider: Provider, excuses: Excuses) -> CaseResult:
        """The first failure that is not known, or else the first that is."""
        first_known = None
        for ending in self._endings(provider):
            if isinstance(ending, Judgement):
                result = self._result(provider, ending)
                if result.verdict == "pass" and (dull := self._hidden_by_arithmetic(provider)):
                    why = f"under the declared arithmetic, {dull} would pass too"
                    result = self._result(provider, Judgement("unsupported", why, backends=ending.backends))
                if result.verdict == "pass":
                    excuses.mark_stale(result, lambda: self.true_steps(provider.traits))
                return first_known or result
            result = self._result(provider, replace(ending.judgement, message=ending.message))
            excuse = excuses.of(ending)
            if excuse.whole and excuse.fault:
                result.diagnosis = MATCHES + excuse.fault
            elif not excuse.whole and (self.diagnose or excuses.by_words):
                result.diagnosis = self._diagnosis(ending)
                excuse = excuses.of(ending, result.diagnosis)
            elif self.diagnose and not first_known and self.entry.work <= MAX_DIAGNOSED_KNOWN_WORK:
                result.diagnosis = self._diagnosis(ending)
            if excuse.partial:
                rest = ending.only(excuse.left)
                result = self._result(provider, rest.judgement)
                result.diagnosis = self._diagnosis(rest) if self.diagnose else ""
            excuses.mark(result, ending, excuse)
            if not result.known:
                return result
            first_known = first_known or result
            first_known.findings = list(dict.fromkeys(first_known.findings + result.findings))
        assert first_known
        return first_known

    def _hidden_by_arithmetic(self, provider: Provider) -> str:
        """The dull output that passes only because the provider declares a less exact arithmetic."""
        looser = provider.traits.intersection(KINDS) - STRICTER
        if not looser or (looser == {"tf32"} and "float32" not in self.entry.features):
            return ""
        dull = self.weakness(provider.traits)
        return "" if not dull or self.weakness(provider.traits - looser) else dull

    def _endings(self, provider: Provider) -> Iterator[Failure | Judgement]:
        """Each failed step for as long as it is asked and can go on, or a judgement that is no failure."""
        new_judge = functools.partial(Judge, "own_wording" in provider.traits, provider.pinned_backend)
        judge = new_judge()
        caches: Caches | None = None
        before: Call | None = None
        backends: list[str | None] = []  # of the steps up to the last one that failed
        to_repeat: list[PreparedStep] = []
        for index in range(len(self.entry.plan.steps)):
            step = self.step(index, caches, provider.traits)
            outcome = self._attempt(provider, self._with_early_reference(step))
            right = judge.add(self.demand(step, provider.traits), outcome)
            if not right:
                judgement = judge.conclude()
                backends = judgement.backends = backends + judgement.backends
                failed = judgement.verdict in FAILING
                yield Failure(judgement, step, before, outcome) if failed else judgement
                if not failed or isinstance(outcome, Stopped) or step.invalid:
                    return
                judge = (
                    new_judge()
                )  # a later step may hold another fault. It starts from the caches that were due
            assert isinstance(outcome, Ran)
            if not step.is_last:
                caches = step.carry(outcome.outputs if right else exact_outputs(step.expected))
            before = step.call
            to_repeat += [step] if self.entry.case.graph.same_as_plain else []
        if backends:
            return
        # The plain model comes last, since a run between two replays would end the capture.
        for step in to_repeat:
            task, demand = step.plain_repeat()
            if not judge.add(demand, outcome := self._attempt(provider, task)):
                judgement = judge.conclude()
                yield Failure(judgement, step, before, outcome) if judgement.verdict in FAILING else judgement
                return
        yield judge.conclude()

    def _result(self, provider: Provider, judgement: Judgement) -> CaseResult:
        case, explanations = self.entry.case, judgement.explanations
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
                "worst": explanations[0].worst() if explanations else [],
                "heat_maps": [explanation.heat_map() for explanation in explanations[:3]],
            }
        )

    def _attempt(self, provider: Provider, task: Task) -> Ran | Stopped:
        try:
            return provider.run(task)
        except OutOfMemory as stopped:
            return stopped.judged(self.entry.need)
        except Stopped as stopped:
            return stopped

    def _with_early_reference(self, step: PreparedStep) -> Task:
        """A small case's reference is worked out while the provider runs."""
        small = self.engine == "numpy" and self.entry.work <= oracle.SMALL
        if step.invalid or not (small and self.spare_core):
            return step.task
        return replace(step.task, meanwhile=lambda: step.expected)

    def _diagnosis(self, failure: Failure) -> str:
        if not (failure.judgement.explanations and isinstance(failure.outcome, Ran)):
            return ""
        step, outputs = failure.step, failure.outcome.outputs
        return diagnose_call(self.entry.features, step.call, failure.before, step.expected, outputs)
