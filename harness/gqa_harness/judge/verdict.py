"""From the outcomes of a case's steps to its verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .compare import compare, exactly
from .expected import Expectations
from .explain import Explanation
from .outcome import Ran, Stopped, Verdict


class Unjudgeable(Exception):
    """No output could be called right or wrong. It is the fault of the inputs, not of the implementation."""


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What one step must do."""

    number: int  # from 1
    expected: Callable[[], Expectations]  # a function, as a step that does not run needs no reference
    invalid: str = ""  # the rule that the step breaks; it must then be refused
    refusals: tuple[str, ...] = ()  # if it may be refused: texts of which the refusal must contain one
    will_repeat: bool = False  # a later step repeats this one
    repeats: bool = False  # it is the earlier step of this number in a plain model, and must give the same
    waived: dict[str, str] = field(default_factory=dict)  # verdicts that are no fault here, and why


@dataclass
class Judgement:
    verdict: Verdict = "pass"
    message: str = ""
    step: int | None = None  # the one that failed
    ratio: float | None = None  # the worst error over its bound, if there is a finite one
    backends: list[str | None] = field(default_factory=list)  # of each step
    explanations: list[Explanation] = field(default_factory=list)  # one for each wrong part of a tensor


class Judge:
    """Takes the steps of one case in order, until `add` says that the verdict stands."""

    def __init__(self, own_wording: bool = False, pinned_backend: str | None = None) -> None:
        self.own_wording, self.pinned_backend = own_wording, pinned_backend
        self._so_far = Judgement()
        self._to_repeat: dict[int, Expectations] = {}
        self._tested = False  # values were compared, or the case ended early

    def add(self, demand: Demand, outcome: Ran | Stopped) -> bool:
        """Whether the case goes on."""
        self._so_far.step = demand.number
        self._so_far.backends.append(outcome.backend)
        ending = (
            self._stopped(demand, outcome) if isinstance(outcome, Stopped) else self._ran(demand, outcome)
        )
        if ending and ending[0] in demand.waived and not (isinstance(outcome, Ran) and outcome.damaged):
            ending = "unsupported", f"{demand.waived[ending[0]]}\n{ending[1]}"
        if ending:
            self._so_far.verdict, self._so_far.message = ending
            self._tested = True
        return not ending

    def conclude(self) -> Judgement:
        if not self._tested:
            raise Unjudgeable("the contract specifies no value of this case, so it cannot be judged")
        judgement, pinned = self._so_far, self.pinned_backend
        if pinned and judgement.verdict in ("pass", "wrong", "accepted"):
            # A pass needs one step on the pinned backend, and a failure needs its own step there.
            backends = judgement.backends if judgement.verdict == "pass" else judgement.backends[-1:]
            if pinned not in backends:
                served = (
                    f"served by {backends[-1]} ({judgement.verdict})"
                    if backends[-1]
                    else "reached no backend"
                )
                message = f"{served}, so it says nothing about {pinned}"
                judgement = Judgement("unsupported", message, backends=judgement.backends)
        if judgement.verdict in ("pass", "unsupported"):
            judgement.step = None
        if judgement.verdict not in ("pass", "wrong") or not math.isfinite(judgement.ratio or 0):
            judgement.ratio = None
        return judgement

    def _stopped(self, demand: Demand, stop: Stopped) -> tuple[Verdict, str]:
        if demand.repeats:
            return stop.verdict, f"in the plain model: {stop}"
        if stop.verdict != "refused" or not demand.refusals:
            return stop.verdict, str(stop)
        if any(text in str(stop) for text in demand.refusals):
            return "pass", f"refused: {stop}"
        texts = " or ".join(map(repr, demand.refusals))
        if self.own_wording:
            return "unsupported", f"refused in its own words, which may or may not mean {texts}: {stop}"
        return "refused", f"refused for another reason than {texts}: {stop}"

    @np.errstate(invalid="ignore")  # unwritten outputs hold signalling NaNs
    def _ran(self, demand: Demand, ran: Ran) -> tuple[Verdict, str] | None:
        if demand.invalid:
            return "accepted", "\n".join([f"ran, although {demand.invalid}", *_damage(ran)])
        expectations = self._to_repeat.pop(demand.number) if demand.repeats else demand.expected()
        # In place, so that the diagnosis and the next step get these too
        ran.outputs.update(
            {n: each.fitted(ran.outputs[n]) for n, each in expectations.items() if n in ran.outputs}
        )
        comparison, judgement = compare(expectations, ran.outputs), self._so_far
        if any(not rows.kept and np.isnan(rows.expected).any() for rows in comparison.wrong):
            raise Unjudgeable(f"the reference gives NaN at step {demand.number}, so no result is right")
        self._tested |= any(expected.row_count for expected in expectations.values())
        judgement.ratio = max(judgement.ratio or 0, comparison.ratio)
        if comparison.ratio <= 1 and not ran.damaged:
            if demand.will_repeat:
                self._to_repeat[demand.number] = exactly(expectations, ran.outputs)
            return None
        judgement.explanations = [Explanation(rows) for rows in comparison.wrong]
        lines = ["the plain model (seen) differs from the case's own (due)"] if demand.repeats else []
        lines += [*_damage(ran), comparison.malformed, *(each.sentence() for each in judgement.explanations)]
        return "wrong", "\n".join(filter(None, [*lines, ran.remark]))


def _damage(ran: Ran) -> list[str]:
    return [f"the provider {damage}" for damage in ran.damaged]
