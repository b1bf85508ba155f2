"""Several seeded faults at once, for a provider that is known to have each of them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gqa_references import Problem, Solution
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Engine

from ..judge.expected import Expectations
from ..operators.base import Call
from .fault import Changed, Fault, OnCall, OnEngine


class _Chain(NumpyEngine):
    """Changes the problem as each of some faults does, and gives it to an engine."""

    def __init__(self, changers: Sequence[Changed], engine: NumpyEngine) -> None:
        self.changers, self.engine = changers, engine

    def run(self, problem: Problem) -> Solution:
        for changer in self.changers:
            problem = replace(problem, **{name: change(problem) for name, change in changer.changes.items()})
        return self.engine.run(problem)


@dataclass(frozen=True, kw_only=True)
class _HandedOn(OnEngine):
    """Whatever one fault makes of the call goes on to the next."""

    faults: Sequence[OnCall]
    before: Call | None

    def expected(self, engine: str | Engine = "numpy") -> Expectations:
        if not self.faults:
            return super().expected()
        return self.faults[0](replace(self, faults=self.faults[1:]), self.before)


def _mixed(engines: Sequence[NumpyEngine]) -> NumpyEngine:
    """One engine with the overrides and settings of each."""
    kinds = tuple(map(type, engines)) or (NumpyEngine,)
    mixed: NumpyEngine = object.__new__(type("Mixed", kinds, {}))
    for engine in engines:
        vars(mixed).update(vars(engine))
    return mixed


def together(faults: Sequence[Fault]) -> Fault | None:
    """None if two of them are engines of one kind."""
    changers = [fault.how for fault in faults if type(fault.how) is Changed]
    engines = [each.how for each in faults if isinstance(each.how, NumpyEngine) and each.how not in changers]
    on_call = [fault.how for fault in faults if not isinstance(fault.how, NumpyEngine)]
    alike = any(isinstance(one, type(other)) for one, other in itertools.permutations(engines, 2))
    if alike:
        return None
    says = " and ".join(fault.says for fault in faults)
    chain = _Chain(changers, _mixed(engines))
    if not on_call:
        return Fault(says, chain)

    def run(call: Call, before: Call | None) -> Expectations:
        fields: dict[str, Any] = vars(call) | {"engine": chain, "faults": on_call, "before": before}
        return _HandedOn(**fields).expected()

    return Fault(says, run)
