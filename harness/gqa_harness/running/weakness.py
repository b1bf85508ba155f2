"""Cases that an implementation passes without computing attention."""

from collections.abc import Iterable

from ..diagnosing.dullness import Dullness, EvenWeights
from ..judge.expected import Expectations
from ..operators.base import Call
from .stage import Stage


def weakness(stages: Iterable[Stage]) -> str:
    """The dull output that is not the true one and yet passes every step, or nothing.

    A sound case shows it in its first step, and the later ones are then never made.
    """
    dullness = Dullness()
    for stage in stages:
        add_step(dullness, stage.call, stage.expected, stage.reference)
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
