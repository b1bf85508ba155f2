"""Generated masks, in any legal shape."""

from typing import Any

import ml_dtypes
import numpy as np

from gqa_references.problem import Array
from gqa_references.solving import FLOATS

from ...cases.plan import PlannedStep
from ...cases.schema import Case, Input
from ...tensors import numbers
from .plan import Reach

VISIBLE_SHARE = 0.7  # of a random mask


def given_mask(case: Case, at: PlannedStep) -> Input | None:
    """What the case says of this step's mask, or None if it has none."""
    return at.step.inputs.get("attn_mask") or case.inputs.get("attn_mask")


def type_name(case: Case, given: Input) -> str:
    spelled_as_bool = given.values is not None and np.asarray(given.values).dtype == bool
    return given.dtype or ("bool" if spelled_as_bool else case.dtype)


def shape_of(case: Case, at: PlannedStep, given: Input, columns: int) -> tuple[int, ...]:
    """A mask broadcasts from the right, so that is where the nulls of its `shape` count from."""
    full = (case.batch, case.heads.query, at.rows, columns)
    if given.shape is None:
        return full if given.values is None else np.shape(given.values)
    whole = (*[1] * len(given.shape), *full)[len(full) :]
    return tuple(own if size is None else size for size, own in zip(given.shape, whole, strict=True))


def broadcasts(shape: tuple[int, ...], case: Case, at: PlannedStep) -> bool:
    """Whether all axes but the last do."""
    sizes = zip(shape[-2::-1], (at.rows, case.heads.query, case.batch), strict=False)
    return len(shape) <= 4 and all(shape) and all(size in (1, whole) for size, whole in sizes)


def generate(
    case: Case, at: PlannedStep, given: Input, dtype: np.dtype[Any], rng: np.random.Generator
) -> Array:
    reach, design = Reach.of(case, at), case.data.mask
    shape = shape_of(case, at, given, reach.columns)
    if not broadcasts(shape, case, at):  # it is there to be refused
        return np.ones(shape, dtype)
    if dtype.kind in "iu":
        return rng.integers(0 if dtype.kind == "u" else -2, 4, shape).astype(dtype)
    held = np.minimum(at.after, at.total)  # the keys that are no padding, whether or not the node is told
    visible = _pattern(design.pattern, (*[1] * (4 - len(shape)), *shape), held, rng)
    if design.pattern == "random":
        _make_it_count(visible, reach)
    if not design.empty_rows:
        _show_one_key(visible, reach, at.total)
    elif design.pattern != "padding":  # whose leading rows see nothing under a causal mask as it is
        rows = visible.reshape(-1, visible.shape[-1])
        rows[rng.permutation(len(rows))[: (len(rows) + 2) // 4]] = False
    if dtype not in FLOATS:
        return visible.reshape(shape)
    # Models add 0 to the keys that they leave visible. Numbers that Q's type holds do not depend on a cast.
    added = numbers.normal(rng, *visible.shape) * (design.pattern in ("random", "finite"))
    hidden = np.array(ml_dtypes.finfo(dtype).min if design.lowest else -np.inf, dtype)
    return np.where(visible, added.astype(numbers.DTYPES[case.dtype]).astype(dtype), hidden).reshape(shape)


def _pattern(pattern: str, shape: tuple[int, ...], held: Array, rng: np.random.Generator) -> Array:
    """Which keys are visible, as (batch or 1, heads or 1, queries or 1, columns)."""
    entries, _, rows, columns = shape
    keys, lengths = np.arange(columns), held[:entries, None, None, None]
    if pattern == "random":
        return numbers.chances(rng, VISIBLE_SHARE, *shape)
    visible = np.ones(shape, bool)
    if pattern == "causal":
        visible &= keys <= lengths - rows + np.arange(rows)[:, None]
    elif pattern == "padding":  # enough of it to hide a kernel's first tiles whole
        visible &= keys >= np.ceil((lengths - 1) * rng.uniform(0.2, 0.7, (entries, 1, 1, 1)))
    return visible


def _make_it_count(visible: Array, reach: Reach) -> None:
    """Chance may leave a small mask with no effect, or hide all that another feature acts on."""
    entry = int((reach.end - reach.first)[:, -1].argmax())
    first, end = reach.first[entry], np.minimum(reach.end[entry], visible.shape[3])
    rows = visible[entry % len(visible), 0]
    if end[0] > first[0]:
        rows[0, end[0] - 1] = True
    if end[-1] - first[-1] >= 3:
        rows[-1, [first[-1], first[-1] + 1, end[-1] - 1]] = True, False, True


def blind(visible: Array, reach: Reach, total: int) -> Array:
    """(batch, heads or 1, queries): those that have keys in reach, of which the mask hides all."""
    if visible.shape[-1] == 1 < total:  # it may stand for every key
        return np.asarray(~visible[..., 0] & (reach.first < reach.end)[:, None])
    keys, visible = (
        np.arange(visible.shape[-1]),
        np.broadcast_to(visible, (len(reach.first), *visible.shape[1:])),
    )
    sees = [
        (own & ((keys >= first[:, None]) & (keys < end[:, None]))).any(axis=-1)
        for own, first, end in zip(visible, reach.first, reach.end, strict=True)
    ]
    return np.asarray(~np.array(sees) & (reach.first < np.minimum(reach.end, len(keys)))[:, None])


def _show_one_key(visible: Array, reach: Reach, total: int) -> None:
    entry, head, row = np.nonzero(blind(visible, reach, total))
    last = np.minimum(reach.end[entry, row], visible.shape[3]) - 1
    visible[entry % visible.shape[0], head, row % visible.shape[2], last] = True
