"""What a seeded fault is, and the three places at which one can be put into the reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Array, Outcome, Step

from ..models.call import Call, Due

Run = Callable[[Call, Call | None], Due]  # given this step, and the one before if there was one


@dataclass(frozen=True)
class Fault:
    says: str  # completes "matches the reference with ..."
    run: Run
    needs: str = ""  # features that a case must use for the fault to apply; "a|b" is either, "-a" is not a
    ignores: str = ""  # the feature that the fault switches off, if that is all that it does

    def applies(self, features: frozenset[str]) -> bool:
        return all(
            need[1:] not in features if need.startswith("-") else not features.isdisjoint(need.split("|"))
            for need in f"{self.needs} {self.ignores}".split()
        )


def on_call(change: Callable[[Call], Call]) -> Run:
    """The operator misreads an input or an attribute."""
    return lambda call, _: change(call).due()


def attributes(**values: Any) -> Run:
    return on_call(lambda call: replace(call, attributes={**call.attributes, **values}))


def without(*names: str) -> Run:
    return on_call(
        lambda call: replace(call, inputs={k: x for k, x in call.inputs.items() if k not in names})
    )


def on_input(name: str, change: Callable[[Array], Array]) -> Run:
    return on_call(lambda call: replace(call, inputs={**call.inputs, name: change(call.inputs[name])}))


def on_step(**changes: Callable[[Step], Any]) -> Run:
    """The kernel is launched with a wrong parameter."""

    class Changed(NumpyEngine):
        def run(self, step: Step) -> Outcome:
            return super().run(replace(step, **{name: change(step) for name, change in changes.items()}))

    return on_engine(Changed())


def on_engine(engine: NumpyEngine) -> Run:
    """The kernel breaks one rule."""
    return lambda call, _: call.due(engine)
