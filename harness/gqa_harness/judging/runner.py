"""Running one case on one provider, step by step, to a verdict."""

import functools
import hashlib
import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import tensors
from ..cases.catalogue import Entry
from ..cases.features import TRAITS
from ..cases.operators import PAGED
from ..providers.base import Provider, Ran, Stopped
from ..tensors.base import Caches, Tensors
from . import oracle
from .compare import Comparison, exactly
from .diagnosis import diagnose
from .explain import Explanation
from .results import Result, Verdict
from .stage import Stage


@dataclass
class Trial:
    """A case at one seed. Its providers share the inputs and, where they can, the reference."""

    entry: Entry
    seed: int = 0
    reference: str = "auto"
    memory_limit: float = tensors.MEMORY_LIMIT_GIB
    shared: bool = False  # keep what the next provider can use
    diagnose: bool = True
    _steps: dict[tuple[Any, ...], Stage] = field(default_factory=dict)

    @functools.cached_property
    def tensors(self) -> Tensors:
        return tensors.generate(self.entry, self.seed, self.memory_limit)

    @functools.cached_property
    def engine(self) -> str:
        return oracle.choose(self.reference, self.entry)

    def stage(self, index: int, caches: Caches | None, traits: frozenset[str]) -> Stage:
        """One step, from the caches that the provider really has. None stands for the case's first ones."""
        if not self.shared:
            return Stage(self.tensors, self.engine, index, caches, traits)
        key = (index, *(hashlib.sha1(cache.tobytes()).digest() for cache in (caches or {}).values()))
        if self.entry.case.cache.dtype or "position_ids" in self.entry.features:
            key += (oracle.conventions_of(traits),)
        if key not in self._steps:
            self._steps[key] = Stage(self.tensors, self.engine, index, caches, traits)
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
        to_repeat = []
        early = self.engine == "numpy" and oracle.work(entry) <= oracle.SMALL
        for index in range(len(entry.plan.steps)):
            result.step = index + 1
            stage = self.stage(index, caches, provider.traits)
            job = stage.job
            if early and not stage.invalid:  # the reference runs beside the provider
                job = replace(job, meanwhile=functools.partial(getattr, stage, "due"))
            try:
                ran = provider.run(job, entry.features, first=index == 0)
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
                if comparison.wrong and self.diagnose:
                    owed = {name: ran.outputs[name] for name in stage.owed}
                    result.diagnosis = diagnose(entry, stage.call, before, owed)
                return "wrong", self._explain(stage, ran, comparison, result)
            if entry.case.graph.same_as_plain:
                to_repeat.append((stage, ran))
            before = stage.call
            caches = stage.carry(ran.outputs) if index + 1 < len(entry.plan.steps) else None
        if not compared:
            raise entry.mistake("the contract specifies no value of this case, so it cannot be judged")
        # The plain model comes last, since a run between two replays would end the capture.
        return self._repeat_plainly(provider, to_repeat, result, kernels)

    def _repeat_plainly(
        self, provider: Provider, taken: list[tuple[Stage, Ran]], result: Result, kernels: list[str | None]
    ) -> tuple[Verdict, str]:
        for stage, own in taken:
            result.step = stage.index + 1
            try:
                ran = provider.run(stage.plain_job(), self.entry.features, first=stage.index == 0)
            except Stopped as stopped:
                kernels.append(stopped.kernel)
                return stopped.verdict, f"in the plain model: {stopped}"
            kernels.append(ran.kernel)
            comparison = stage.compare(ran.outputs, exactly(stage.due, own.outputs))
            if comparison.ratio > 1 or ran.damaged:
                result.error_ratio = None
                where = self._explain(stage, ran, comparison, result)
                return "wrong", f"the plain model (seen) differs from the case's own (due)\n{where}"
        return "pass", ""

    def _explain(self, stage: Stage, ran: Ran, comparison: Comparison, result: Result) -> str:
        at, paged = self.entry.plan.steps[stage.index], self.entry.case.op == PAGED
        explanations = [Explanation(rows, at, paged) for rows in comparison.wrong[:3]]
        result.worst = explanations[0].worst() if explanations else []
        result.heat_maps = [explanation.heat_map() for explanation in explanations]
        lines = [f"the provider {damage}" for damage in ran.damaged]
        lines += [comparison.malformed, *(explanation.sentence() for explanation in explanations), ran.remark]
        return "\n".join(filter(None, lines))


def _refusal(wanted: bool | tuple[str, ...], message: str, traits: frozenset[str]) -> tuple[Verdict, str]:
    if isinstance(wanted, bool) or any(text in message for text in wanted):
        return "pass", f"refused: {message}"
    texts = " or ".join(map(repr, wanted))
    if "own_wording" in traits:
        return "unsupported", f"refused in its own words, which may or may not mean {texts}: {message}"
    return "refused", f"refused for another reason than {texts}: {message}"
