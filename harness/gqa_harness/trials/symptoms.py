"""A failed step, taken apart into the things that are wrong with it. A known failure must excuse each."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.problem import Array

from ..faults.fault import Fault
from ..judge.compare import Rows, compare
from ..judge.explain import Explanation
from ..judge.outcome import Ran, Stopped
from ..judge.verdict import Judgement
from ..operators.base import Call, exact_outputs
from ..worker.runtimes.buffers import FILL, UNWRITTEN
from .confining import Scene
from .prepared_step import PreparedStep


@dataclass(frozen=True, eq=False)
class Symptom:
    text: str  # as it stands in the message
    harm: bool = False  # a stray write, a changed input or an unwritten output
    explanation: Explanation | None = None  # if this is about the values of an output

    @classmethod
    def of(cls, explanation: Explanation) -> "Symptom":
        return cls(explanation.sentence(), explanation.rows.kept, explanation)

    @property
    def rows(self) -> Rows | None:
        return self.explanation.rows if self.explanation else None


@dataclass
class Failure:
    judgement: Judgement
    step: PreparedStep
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
            for name, expected in self.step.expected.items():
                comparison = compare({name: expected}, outputs)
                found += [Symptom(comparison.malformed)] if comparison.malformed else []
                explanations += map(Explanation, comparison.wrong)
        found += map(Symptom.of, explanations)
        filled = (each.rows for each in explanations if each.rows.name not in self.step.shared)
        unwritten = dict.fromkeys(rows.name for rows in filled if _holds_fill(rows, outputs[rows.name]))
        return found + [Symptom(f"the provider left cells of {name} unwritten", True) for name in unwritten]

    @functools.cached_property
    def scene(self) -> Scene:
        return Scene(self.step.call)

    @property
    def message(self) -> str:
        """The judge's, and the symptoms that it does not name."""
        said = self.judgement.message
        return "\n".join([said, *(symptom.text for symptom in self.symptoms if symptom.text not in said)])

    def against(self, fault: Fault) -> dict[str, list[Rows]]:
        """For each wrong output, what is still wrong with it if the reference has this fault."""
        faulty = fault.attempt(self.step.call, self.before)
        if faulty is None or isinstance(self.outcome, Stopped):
            return {}
        still = {}
        for name in {symptom.rows.name for symptom in self.symptoms if symptom.rows}:
            comparison = compare({name: faulty[name]}, self.outcome.outputs)
            # A fault that leaves more cells unspecified than the truth does would match too easily.
            if faulty[name].row_count >= self.step.expected[name].row_count and not comparison.malformed:
                still[name] = [rest for rows in comparison.wrong if (rest := _beside_nan(rows))]
        return still

    def only(self, left: list[Symptom]) -> "Failure":
        """The step as it would be with no other symptoms than these, which lead its message."""
        assert isinstance(self.outcome, Ran)
        told = {line for symptom in self.symptoms for line in symptom.text.splitlines()}
        others = [line for line in self.judgement.message.splitlines() if line not in told]
        explanations = [symptom.explanation for symptom in left if symptom.explanation]
        ratio = max((float(each.ratios.max()) for each in explanations), default=math.inf)
        judgement = replace(
            self.judgement,
            message="\n".join([*(symptom.text for symptom in left), *others]),
            explanations=explanations,
            ratio=ratio if math.isfinite(ratio) else None,
        )
        outputs = exact_outputs(self.step.expected) if explanations else {}
        for rows in (explanation.rows for explanation in explanations):
            outputs[rows.name] = np.array(self.outcome.outputs[rows.name])
            if rows.tensor.role != "cache":
                rows.tensor.by_row(outputs[rows.name])[rows.address] = np.asarray(rows.actual)
        return replace(self, judgement=judgement, outcome=replace(self.outcome, outputs=outputs))


def on_host(rows: Rows) -> Rows:
    """A large reference may lie on the GPU."""
    actual, expected, bound = map(np.asarray, (rows.actual, rows.expected, rows.bound))
    tensor = (
        rows.tensor
        if rows.tensor.noise is None
        else replace(rows.tensor, noise=np.asarray(rows.tensor.noise))
    )
    return replace(rows, actual=actual, expected=expected, bound=bound, tensor=tensor)


def beside(rows: Rows, cells: Array) -> Rows | None:
    """What is still wrong once some cells are put right, if anything is."""
    expected = np.where(cells & np.isnan(rows.expected), 0, rows.expected)  # NaN would never be equal
    rest = replace(rows, actual=np.where(cells, expected, rows.actual), expected=expected, failed=())
    if rest.ratios().max(initial=0) > 1:
        return rest
    failed = () if rest.kept else tuple(figure for figure in rest.figures() if figure.ratio > 1)
    return replace(rest, failed=failed) if failed else None


def _beside_nan(rows: Rows) -> Rows | None:
    """NaN is no error where the fault gives NaN too. Its noise is then NaN, so only elements are compared."""
    if not (both := np.isnan(rows.actual) & np.isnan(rows.expected)).any():
        return rows
    return beside(replace(rows, tensor=replace(rows.tensor, noise=None)), both)


def _holds_fill(rows: Rows, tensor: Array) -> bool:
    """Whether wrong cells still have the bits that their buffer had before the run."""
    cells = np.ascontiguousarray(rows.tensor.by_row(tensor)[rows.address])
    fill = UNWRITTEN.get(rows.tensor.dtype, np.uint8(FILL))
    filled = (cells[..., None].view(fill.dtype) == fill).all(axis=-1)
    wrong = rows.ratios() > 1
    if rows.quantised:  # there those bits are an ordinary code, so it takes a whole head of them
        return bool((filled.all(axis=-1) & wrong.any(axis=-1)).any())
    return bool((filled & wrong).any())
