"""The verdict on one node, from the steps that it took."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gqa_references import ContractError
from gqa_references.problem import Array

from .. import oracle
from ..diagnosing.diagnosis import diagnose_call
from ..diagnosing.dullness import Dullness
from ..judge.expected import Expectations
from ..judge.outcome import Ran
from ..judge.verdict import Demand, Judge, Judgement, Unjudgeable
from ..operators.base import Call
from ..trials.results import CaseResult
from ..trials.weakness import add_step
from .model import Tap
from .recording import features_of

MAX_KEPT_BYTES = 2**16  # of an input that is kept for the faults which use that of the step before


@dataclass
class Budget:
    """Multiplications that diagnoses may still cost. A fault in every layer is not worth naming in each."""

    left: float = 1e9

    def spend(self, work: int) -> bool:
        """The first is always made."""
        affordable = self.left > 0
        self.left -= work
        return affordable


@dataclass
class LayerCheck:
    tap: Tap
    reference: str
    pinned_backend: str | None
    budget: Budget
    obstacle: str = ""  # the first reason for which a step was not judged
    obstacle_step: int | None = None
    features: set[str] = field(default_factory=set)
    ratios: list[float | None] = field(default_factory=list)  # of each step
    failure: Judgement | None = None
    diagnosis: str = ""
    engine: str = ""
    window_is_idle: bool = True
    _passes: list[Judgement] = field(default_factory=list)
    _dullness: Dullness = field(default_factory=Dullness)
    _before: Call | None = None
    _worst: list[dict[str, Any]] = field(default_factory=list)
    _maps: list[dict[str, Any]] = field(default_factory=list)

    def skip(self, number: int, why: str) -> None:
        self.ratios.append(None)
        if not self.obstacle:
            self.obstacle, self.obstacle_step = why, number

    def add(self, number: int, call: Call, ran: Ran) -> None:
        """`ran` has the node's own outputs, under the operator's names."""
        try:
            with np.errstate(all="ignore"):
                self._add(number, call, ran)
        except (ContractError, Unjudgeable) as error:
            rule = "its inputs break the contract: " if isinstance(error, ContractError) else ""
            self.skip(number, _not_finite(call) or f"{rule}{error}")
        small = {name: x for name, x in call.inputs.items() if x.nbytes <= MAX_KEPT_BYTES}
        self._before = replace(call, inputs=small)

    def _add(self, number: int, call: Call, ran: Ran) -> None:
        problem = call.operator.lower(call).problems[0]
        longest = int(problem.key_lengths.max(initial=0))
        work = problem.query.size * min(longest, problem.window or longest)
        self.window_is_idle &= longest <= (problem.window or 0)
        del problem
        self.engine = oracle.choose(self.reference, work)
        expected = {name: each for name, each in call.expected(self.engine).items() if name in ran.outputs}
        if not all(np.isfinite(each.values).all() for each in expected.values() if each.role == "output"):
            raise Unjudgeable(_not_finite(call, caches=True) or "its true output is not finite")
        judge = Judge(pinned_backend=self.pinned_backend)
        right = judge.add(Demand(number=number, expected=lambda: expected), ran)
        if not right and _not_finite(call):  # a kernel may spread it to rows that the reference keeps clean
            raise Unjudgeable
        judgement, features = judge.conclude(), features_of(call)
        self.features |= features
        if judgement.verdict == "unsupported":  # another backend than the pinned one
            self.ratios.append(None)
            self._passes += [judgement]
            return
        self.ratios.append(np.inf if judgement.ratio is None else judgement.ratio)
        if right:
            self._passes.append(judgement)
            add_step(self._dullness, call, expected, self.engine)
        elif not self.failure:
            self.failure = judgement
            self._explain(call, features, expected, ran.outputs, work)

    def _explain(
        self, call: Call, features: frozenset[str], right: Expectations, seen: Mapping[str, Array], work: int
    ) -> None:
        assert self.failure
        if self.failure.explanations and self.budget.spend(work):
            self.diagnosis = diagnose_call(features, call, self._before, right, seen)
        # The explanations hold the step's tensors, so only their results stay.
        explanations, self.failure.explanations = self.failure.explanations, []
        self._worst = explanations[0].worst() if explanations else []
        self._maps = [explanation.heat_map() for explanation in explanations[:3]]

    def result(self, provider: str) -> CaseResult:
        judgements = [*self._passes, *filter(None, [self.failure])]
        backends = dict.fromkeys(backend for each in judgements for backend in each.backends if backend)
        judged = [ratio for ratio in self.ratios if ratio is not None]
        fields: dict[str, object] = {"verdict": "pass", "error_ratio": max(judged, default=None)}
        if self.failure:
            fields = {
                "verdict": "wrong",
                "error_ratio": self.failure.ratio,
                "message": self.failure.message,
                "step": self.failure.step,
                "diagnosis": self.diagnosis,
                "worst": self._worst,
                "heat_maps": self._maps,
            }
        elif self.obstacle or not judged:
            why = self.obstacle or self._passes[-1].message
            fields = {"verdict": "unsupported", "message": f"not judged: {why}", "step": self.obstacle_step}
        elif dull := self._dullness.found(true_too=True):
            fields["warning"] = f"its inputs are too dull to judge: {dull} would pass too"
        common = {"case": self.tap.name, "provider": provider, "kernel": "+".join(backends) or None}
        return CaseResult.model_validate(
            {**common, **fields, "reference": self.engine, "step_ratios": self.ratios}
        )


def _not_finite(call: Call, caches: bool = False) -> str:
    """A mask holds minus infinity by design, and the unused rows of a cache may hold anything."""
    operator = call.operator
    for name, tensor in call.inputs.items():
        is_cache = name in operator.caches.values()
        if tensor.dtype.kind in "iub" or (is_cache and not caches):
            continue
        is_data = is_cache or name in operator.step_inputs.qkv
        for what, found in ("NaN", np.isnan), ("infinity", np.isinf if is_data else np.isposinf):
            if found(tensor).any():
                return f"its input {name} already holds {what}, so the fault lies before it"
    return ""
