"""The plain shapes of a wrong output: what its wrong values are, and where they lie."""

import numpy as np

from gqa_references.problem import Array

from ..judge.compare import Rows
from ..judge.explain import Explanation
from ..worker.runtimes.buffers import UNWRITTEN

FEWEST = 8  # wrong values. Fewer have any shape by chance
# For each axis: its name for one and for several, and the least index for which "from ... on" says something
AXES = {
    "token": ("token", "tokens", 16),
    "batch": ("batch entry", "batch entries", 2),
    "head": ("head", "heads", 4),
}


def kind_of_values(rows: Rows, wrong: Array, output: Array) -> str:
    """Such as "the output is all zeros". `wrong` marks the values that are out of bounds."""
    kinds = {"all NaN": np.isnan(rows.actual), "all infinite": np.isinf(rows.actual)}
    if (fill := UNWRITTEN.get(rows.tensor.dtype)) is not None and kinds["all NaN"].any():
        bits = np.asarray(rows.tensor.computed_rows(output)).view(fill.dtype)
        kinds = {"unwritten": bits == fill} | kinds
    for kind, cells in (kinds | {"all zeros": rows.actual == 0}).items():
        if cells.all():
            return f"the output is {kind}"
        if (cells | ~wrong).all() and wrong.sum() >= FEWEST:
            return f"the wrong values are {kind}"
    return ""


def confinement(rows: Rows, wrong: Array) -> tuple[str, Array]:
    """Such as "wrong only in head 3", and that part as a mask of (row, head). Most of it must be wrong."""
    explanation, hit = Explanation(rows), wrong.any(axis=2)
    indices = {axis: at[:, None] for axis, at in zip(explanation.axes, explanation.address, strict=True)}
    indices["head"] = np.arange(hit.shape[1])
    words, part = [], np.ones_like(hit)
    for axis in (axis for axis in AXES if axis in indices):
        (one, several, least), index = AXES[axis], np.broadcast_to(indices[axis], hit.shape)
        first = index[hit].min()
        if first == index[hit].max() and np.ptp(index[part]):
            words.append(f"{one} {first}")
            part &= index == first
        elif first >= least and first > index[part].min():
            words.append(f"{several} from {first} on")
            part &= index >= first
    telling = words and wrong.sum() >= FEWEST and 2 * hit.sum() >= part.sum()
    return f"wrong only in {', '.join(words)}" if telling else "", part
