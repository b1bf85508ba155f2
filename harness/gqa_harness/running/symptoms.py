"""A failed step, taken apart into the things that are wrong with it. A known failure must excuse each."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gqa_references.problem import Array

from ..faults.fault import Fault
from ..judge.compare import Comparison, Rows, compare
from ..judge.explain import Explanation
from ..judge.outcome import Ran, Stopped
from ..judge.verdict import Judgement
from ..operators.base import Call
from ..worker.runtimes.buffers import FILL, UNWRITTEN
from .stage import Stage


@dataclass(frozen=True)
class Symptom:
    text: str  # as it stands in the message
    harm: bool = False  # a stray write, a changed input or an unwritten output
    tensor: str = ""  # the output, if this is about its values
    ratio: float = np.inf  # its worst error over the bound


@dataclass
class Failure:
    judgement: Judgement
    stage: Stage
    before: Call | None  # the step before
    outcome: Ran | Stopped

    @functools.cached_property
    def symptoms(self) -> list[Symptom]:
        """None for a plain refusal or crash, of which the verdict says all."""
        if isinstance(self.outcome, Stopped):
            return []
        found = [Symptom(f"the provider {damage}", harm=True) for damage in self.outcome.damaged]
        if self.judgement.verdict != "wrong":
            return found
        outputs, explanations = self.outcome.outputs, list(self.judgement.explanations)
        if not explanations:  # the judge stops at a malformed output, and the others may be wrong too
            for name, expected in self.stage.expected.items():
                comparison = compare({name: expected}, outputs)
                found += [Symptom(comparison.malformed)] if comparison.malformed else []
                explanations += map(Explanation, comparison.wrong)
        for explanation in explanations:
            rows = explanation.rows
            found.append(
                Symptom(explanation.sentence(), rows.kept, rows.name, float(explanation.ratios.max()))
            )
        filled = (each.rows for each in explanations if each.rows.name not in self.stage.job.shared)
        unwritten = dict.fromkeys(rows.name for rows in filled if _holds_fill(rows, outputs[rows.name]))
        return found + [Symptom(f"the provider left cells of {name} unwritten", True) for name in unwritten]

    @property
    def message(self) -> str:
        """The judge's, and the symptoms that it does not name."""
        said = self.judgement.message
        return "\n".join([said, *(symptom.text for symptom in self.symptoms if symptom.text not in said)])

    def ratios_against(self, fault: Fault) -> Iterator[tuple[str, float]]:
        """For each wrong output, its worst error over the bound if the reference has this fault."""
        faulty = fault.attempt(self.stage.call, self.before)
        if faulty is None or isinstance(self.outcome, Stopped):
            return
        for name in {symptom.tensor for symptom in self.symptoms if symptom.tensor}:
            # A fault that leaves more cells unspecified than the truth does would match too easily.
            if faulty[name].row_count >= self.stage.expected[name].row_count:
                yield name, _ratio_with_nan(compare({name: faulty[name]}, self.outcome.outputs))


def _ratio_with_nan(comparison: Comparison) -> float:
    """NaN is no error where the fault gives NaN too."""
    ratios = (
        np.where(np.isnan(rows.actual) & np.isnan(rows.expected), 0, rows.ratios()).max()
        for rows in comparison.wrong
    )
    return float(max(ratios, default=comparison.ratio))


def _holds_fill(rows: Rows, tensor: Array) -> bool:
    """Whether wrong cells still have the bits that their buffer had before the run."""
    cells = np.ascontiguousarray(rows.tensor.by_row(tensor)[rows.address])
    fill = UNWRITTEN.get(rows.tensor.dtype, np.uint8(FILL))
    filled = (cells[..., None].view(fill.dtype) == fill).all(axis=-1)
    wrong = rows.ratios() > 1
    if rows.quantised:  # there those bits are an ordinary code, so it takes a whole head of them
        return bool((filled.all(axis=-1) & wrong.any(axis=-1)).any())
    return bool((filled & wrong).any())
