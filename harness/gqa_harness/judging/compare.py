"""Holding a provider's tensors against what is due."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gqa_references import Cache, Values, codes
from gqa_references.step import Array

from ..models.call import Due


@dataclass(frozen=True)
class Rows:
    """Some rows of one tensor, each array as (row, head, channel)."""

    tensor: str
    kind: str  # "output", "scores", "new" for cache rows that the step writes, "kept" for the others
    address: tuple[Array, ...]  # of each row, on the tensor's own leading axes
    seen: Array
    due: Array
    bound: Array
    quantised: bool = False

    def ratios(self) -> Array:
        """Error over bound. NaN, and any error where none is allowed, count as infinite."""
        with np.errstate(all="ignore"):
            ratios: Array = np.abs(self.seen - self.due)
            ratios /= self.bound
        odd = ~np.isfinite(ratios)
        if odd.any():
            ratios[odd] = np.where(self.seen[odd] == self.due[odd], 0, np.inf)
        return ratios


@dataclass(frozen=True)
class Comparison:
    ratio: float  # the worst error over its bound; above 1 is wrong
    wrong: list[Rows]
    malformed: str = ""  # a missing output, or one of another shape or type
    values: int = 0  # how many were compared


MAX_KEPT_ROWS = 4096  # of the touched rows that are looked at closely


def compare(due: Due, seen: Mapping[str, Array], dtype: np.dtype[np.generic], heads: int) -> Comparison:
    """`due` holds exactly the outputs that the provider owes."""
    worst, wrong, values = 0.0, [], 0
    for name, part in due.items():
        shape, kind = (
            (part.stored.shape, part.stored.dtype) if isinstance(part, Cache) else (part.due.shape, dtype)
        )
        if name not in seen:
            return Comparison(np.inf, [], f"{name} is missing")
        if (seen[name].shape, seen[name].dtype) != (shape, kind):
            found = f"{seen[name].dtype}{list(seen[name].shape)}"
            return Comparison(np.inf, [], f"{name} is {found}, where {kind}{list(shape)} is due")
        pieces = (
            _cache(name, part, seen[name])
            if isinstance(part, Cache)
            else _values(name, part, seen[name], heads)
        )
        values += int(part.specified.sum())
        for rows in pieces:
            ratio = float(rows.ratios().max(initial=0))
            if ratio > 1:
                wrong.append(rows)
            # A code is right or wrong: its ratio says nothing about how near a kernel comes to the bound.
            worst = max(worst, ratio if ratio > 1 or not rows.quantised else 0)
    return Comparison(worst, wrong, values=values)


def exactly(due: Due, seen: Mapping[str, Array]) -> Due:
    """What is due from a run that must repeat `seen` in every specified cell."""
    exact: Due = {}
    for name, part in due.items():
        bound = np.zeros_like(part.bound)
        if isinstance(part, Cache):
            new = codes.unpack(part.by_row(seen[name])[part.written])
            exact[name] = replace(part, due=new, bound=bound)
        else:
            exact[name] = replace(part, due=seen[name].astype(np.float64), bound=bound)
    return exact


def _values(name: str, part: Values, seen: Array, heads: int) -> Iterator[Rows]:
    scores = seen.ndim == 4
    tensors = [seen, part.due, part.bound]
    if scores:
        tensors, specified = [x.swapaxes(1, 2) for x in tensors], part.specified[:, 0, :, 0]
    else:
        tensors = [x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads) for x in tensors]
        specified = part.specified[..., 0]
    whole = specified.all()  # then a view will do
    seen, due, bound = (x.reshape(specified.size, *x.shape[-2:]) if whole else x[specified] for x in tensors)
    yield Rows(
        name, "scores" if scores else "output", np.nonzero(specified), seen.astype(np.float32), due, bound
    )


def _cache(name: str, part: Cache, seen: Array) -> Iterator[Rows]:
    seen, stored = part.by_row(seen), part.by_row(part.stored)
    quantised = seen.dtype in codes.CODE_RANGE
    yield Rows(name, "new", part.written, codes.unpack(seen[part.written]), part.due, part.bound, quantised)
    bits = f"u{seen.itemsize}"
    touched = (seen.view(bits) != stored.view(bits)).any(axis=(2, 3)) & part.specified
    touched[part.written] = False
    if touched.any():
        address = tuple(axis[:MAX_KEPT_ROWS] for axis in np.nonzero(touched))
        now, before = codes.unpack(seen[address]), codes.unpack(stored[address])
        # An untouched NaN is right, though it equals nothing.
        untouched = np.isnan(now) & np.isnan(before)
        now[untouched] = before[untouched] = 0
        yield Rows(name, "kept", address, now, before, np.zeros_like(before), quantised)
