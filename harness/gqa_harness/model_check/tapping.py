"""Whether the model with taps is still the model that the user runs.

A tap makes an inner tensor an output, and that can keep a runtime from fusing the nodes around it.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from gqa_references.problem import Array

from ..judge.outcome import Ran

SAMPLE = 2**18  # the last elements of each output, which hold the last token's logits
# These only move data, which more outputs are bound to need.
COPIES = ("MemcpyToHost", "MemcpyFromHost", "Input", "Output", "Const", "Reorder")
GONE = "fused node"  # stands for one of ours that another has replaced
FUSED_ATTENTION = re.compile("Attention|Softmax|SDPA|MHA", re.IGNORECASE)


@dataclass
class Trace:
    """What is kept of one pass over the steps."""

    outputs: Collection[str]
    nodes: Counter[str] = field(default_factory=Counter)
    samples: list[dict[str, Array]] = field(default_factory=list)

    def add(self, ran: Ran) -> None:
        self.samples.append({name: ran.outputs[name].reshape(-1)[-SAMPLE:].copy() for name in self.outputs})
        self.nodes = self.nodes or Counter(
            f"{node.op} on {node.fallback}" if node.fallback else node.op
            for node in ran.executed
            if node.op not in (*COPIES, GONE)
        )


@dataclass(frozen=True)
class Effect:
    says: str  # empty if the taps changed nothing
    grave: bool  # the verdicts may not hold for the model without taps


def lost_fusions(tapped: Trace, plain: Trace) -> Counter[str]:
    """The nodes of attention that ran only without taps."""
    return Counter({op: n for op, n in (plain.nodes - tapped.nodes).items() if FUSED_ATTENTION.search(op)})


def effect_of(tapped: Trace, plain: Trace) -> Effect:
    said = []
    if tapped.nodes != plain.nodes:
        lost, gained = (listed(a.nodes - b.nodes) for a, b in ((plain, tapped), (tapped, plain)))
        said.append(f"tapping changed a fusion or a placement: it took away {lost}, and added {gained}")
    if unjudged := lost_fusions(tapped, plain):
        said.append(f"what ran without taps was not judged: {listed(unjudged)}")
    gaps = [
        (_gap(with_taps[name], without[name]), name, number, _half_the_digits(without[name]))
        for number, (with_taps, without) in enumerate(zip(tapped.samples, plain.samples, strict=True), 1)
        for name in without
    ]
    grave = [each for each in gaps if each[0] > each[3]]
    gap, name, number, _ = grave[0] if grave else max(gaps, default=(0, "", 0, 0))
    if gap:
        size = f"by {gap:.2g} of its largest value" if np.isfinite(gap) else "in its shape or its NaNs"
        meaning = ", so the verdicts may not hold for the model as it is" if grave else ", as rounding may"
        said.append(f"without taps, {name} differs {size} at step {number}{meaning}")
    elif said:
        said.append("the model's outputs stayed exactly the same")
    return Effect("; ".join(said), bool(grave or unjudged))


def listed(nodes: Counter[str]) -> str:
    return ", ".join(f"{count} {op}" for op, count in nodes.most_common()) or "nothing"


def _gap(a: Array, b: Array) -> float:
    a, b = a.astype(np.float64), b.astype(np.float64)
    finite = np.isfinite(b)
    if a.shape != b.shape or (np.isfinite(a) != finite).any():
        return np.inf
    gap = np.abs(a[finite] - b[finite]).max(initial=0)
    return float(gap and gap / max(np.abs(a[finite]).max(), np.abs(b[finite]).max()))


def _half_the_digits(tensor: Array) -> float:
    """No bound is known for a whole model. So this decides no verdict, only how loudly to warn."""
    return 0 if tensor.dtype.kind in "iub" else float(ml_dtypes.finfo(tensor.dtype).eps) ** 0.5
