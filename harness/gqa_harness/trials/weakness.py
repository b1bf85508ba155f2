"""Cases that an implementation passes without computing attention."""

from collections.abc import Iterable

from ..diagnosing.dullness import Dullness, EvenWeights, dull_gradient
from ..judge.expected import Expectations
from ..operators.base import Call
from .prepared_step import PreparedStep


def weakness(steps: Iterable[PreparedStep]) -> str:
    """The dull output that is not the true one and yet passes every step, or nothing.

    A sound case shows it in its first step, and the later ones are then never made.
    """
    dullness = Dullness()
    for step in steps:
        if dull := dull_gradient(step.expected):
            return dull
        add_step(dullness, step.call, step.expected, step.reference)
        if not dullness.ratios:
            break
    return dullness.found()


def add_step(dullness: Dullness, call: Call, right: Expectations, reference: str) -> None:
    """It looks at the attention output alone: the harness writes a kernel's caches."""
    if dullness.ratios:
        name, lowering = next(name for name, each in right.items() if each.role == "output"), call.lower()
        dullness.add(
            lowering.problems[0], right[name], lambda: lowering.run(EvenWeights(reference))[name].values
        )
