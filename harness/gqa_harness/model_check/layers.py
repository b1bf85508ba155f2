"""The verdict on one node, from the steps that it took."""

from collections.abc import Callable, Mapping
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
from . import holding
from .feeding import Progress
from .recording import features_of
from .remarks import Quantisation, misread_padding
from .source import Settings
from .taps import Reading, Tap

MAX_KEPT_BYTES = 2**16  # of an input that is kept for the faults which use that of the step before
HIDING_KEYS, EVICTING = "the window of {} hid no key", "the sliding cache of {} evicted no key"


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
    dues: list[holding.Due]
    # What is wrong with the model here, whatever the provider makes of it. One sentence for each topic
    flaws: dict[str, str] = field(default_factory=dict)
    quantisation: Quantisation = field(default_factory=Quantisation)
    obstacle: str = ""  # the first reason for which a step was not judged
    obstacle_step: int | None = None
    features: set[str] = field(default_factory=set)
    ratios: list[float | None] = field(default_factory=list)  # of each step
    failure: Judgement | None = None
    diagnosis: str = ""
    engine: str = ""
    # Whether any step so far did each thing that the layer can do
    reached: dict[str, bool] = field(default_factory=dict)
    _shapes: set[tuple[int, ...]] = field(default_factory=set)  # of the queries so far
    _passes: list[Judgement] = field(default_factory=list)
    _dullness: Dullness = field(default_factory=Dullness)
    _before: Call | None = None
    _worst: list[dict[str, Any]] = field(default_factory=list)
    _maps: list[dict[str, Any]] = field(default_factory=list)

    def skip(self, number: int, why: str) -> None:
        self.ratios.append(None)
        if not self.obstacle:
            self.obstacle, self.obstacle_step = why, number

    def hold(self, due: holding.Due, seen: Settings) -> None:
        self.flaws = self.flaws | {
            name: text for name, text in due.differences(seen).items() if name not in self.flaws
        }

    def add(self, number: int, read: Callable[[], Reading], ran: Ran, at: Progress | None) -> Call | None:
        """`ran` tells how the layer ran, and `read` gives its tensors. Returns the call, if they make one."""
        call = None
        try:
            with np.errstate(all="ignore"):
                call = (reading := read()).call
                self._add(number, reading, replace(ran, outputs=reading.outputs), at)
        except (ContractError, Unjudgeable) as error:
            rule = "its inputs break the contract: " if isinstance(error, ContractError) else ""
            self.skip(number, (call and _not_finite(call)) or f"{rule}{error}")
        if call:
            small = {name: x for name, x in call.inputs.items() if x.nbytes <= MAX_KEPT_BYTES}
            self._before = replace(call, inputs=small)
        return call

    def _look_at(self, call: Call, at: Progress | None) -> int:
        """For what concerns the model, and not the provider. Returns the multiplications in Q times K."""
        if misread := misread_padding(call, at):
            self.flaws.setdefault("padding", misread)
        problem = call.operator.lower(call).problems[0]
        longest, reached = int(problem.key_lengths.max(initial=0)), {}
        for due in self.dues:
            self.hold(due, holding.in_step(self.tap, problem, due, at))
            if due.causal and due.settings.get("window") and not problem.window and at and at.mask.all():
                reached[HIDING_KEYS] = "window" in due.compared
        if problem.window:
            reached[HIDING_KEYS] = longest > problem.window
        if call.attributes.get("sliding_window_cache"):
            reached[EVICTING] = call.inputs["seqlens_k"].max() >= call.inputs["past_key"].shape[2]
        self.reached |= {what: bool(done or self.reached.get(what)) for what, done in reached.items()}
        return int(problem.query.size * min(longest, problem.window or longest))

    def _add(self, number: int, reading: Reading, ran: Ran, at: Progress | None) -> None:
        call = reading.call
        work = self._look_at(call, at)
        self.engine = oracle.choose(self.reference, work)
        expected = {name: each for name, each in call.expected(self.engine).items() if name in ran.outputs}
        expected = reading.widen(expected, self.engine) if reading.widen else expected
        if not all(np.isfinite(each.values).all() for each in expected.values() if each.role == "output"):
            raise Unjudgeable(_not_finite(call, caches=True) or "its true output is not finite")
        self.quantisation.add(call, expected, self.engine)
        judge = Judge(pinned_backend=self.pinned_backend)
        right = judge.add(Demand(number=number, expected=lambda: expected), ran)
        if not right and _not_finite(call):  # a kernel may spread it to rows that the reference keeps clean
            raise Unjudgeable
        judgement, first = judge.conclude(), next(iter(call.inputs.values())).shape
        if first not in self._shapes:  # one decode has the features of another
            self._shapes.add(first)
            self.features |= features_of(call)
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
            self._explain(call, features_of(call), expected, ran.outputs, work)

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
        elif self.flaws:
            fields = {"verdict": "wrong"}
        elif self.obstacle or not judged:
            why = self.obstacle or self._passes[-1].message
            fields = {"verdict": "unsupported", "message": f"not judged: {why}", "step": self.obstacle_step}
        elif dull := self._dullness.found(true_too=True):
            fields["warning"] = f"its inputs are too dull to judge: {dull} would pass too"
        elif self.quantisation.is_grave:
            fields["warning"] = "the node is right, but the scales do not fit its cache"
        said = [fields.get("message"), *self.flaws.values(), str(self.quantisation) * bool(judged)]
        fields["message"] = "\n".join(map(str, filter(None, said)))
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
