"""From a case and a seed to the tensors of each step."""

import math
from collections.abc import Mapping

from ..cases.catalogue import Entry
from ..cases.operators import GQA
from ..cases.schema import Input
from .base import Tensors
from .dense import DenseTensors
from .numbers import DTYPES
from .paged import PagedTensors

MEMORY_LIMIT_GIB = 12.0


def generate(entry: Entry, seed: int, limit_gib: float = MEMORY_LIMIT_GIB) -> Tensors:
    check_size(entry, limit_gib)
    return (DenseTensors if entry.case.op == GQA else PagedTensors)(entry, seed)


def check_size(entry: Entry, limit_gib: float) -> None:
    if (gib := footprint(entry) / 2**30) > limit_gib:
        raise entry.mistake(
            f"one step needs {gib:,.1f} GiB of tensors, and the limit is {limit_gib:g} GiB; "
            "--memory-limit raises it"
        )


def footprint(entry: Entry) -> int:
    """Bytes of the largest step's inputs and float64 results, worked out before anything is allocated."""
    case, plan, heads = entry.case, entry.plan, entry.case.heads
    gqa = case.op == GQA
    rows = plan.capacity
    if gqa:
        rows = case.batch * max(rows, 0 if case.cache.mode == "windowed" else plan.longest)
    tokens = max(case.batch * at.rows if gqa else sum(at.step.new) for at in plan.steps)
    size = 2 * rows * heads.kv * heads.size * DTYPES[case.cache.dtype or case.dtype].itemsize
    size += 20 * tokens * (heads.query + 2 * heads.kv) * heads.size + 8 * case.batch * plan.columns
    size += 20 * tokens * heads.query * plan.longest * len(entry.features & {"bias", "output_qk"})
    size += (
        12
        * plan.longest
        * (heads.rotary or heads.size)
        * ("rotary" in entry.features or case.names("cos_cache"))
    )
    overrides: list[Mapping[str, Input | None]] = [case.inputs, *(step.inputs for step in case.steps)]
    for inputs in overrides:
        size += sum(4 * math.prod(n or 1 for n in given.shape or ()) for given in inputs.values() if given)
        if (
            gqa
            and case.cache.mode != "windowed"
            and (total := inputs.get("total_sequence_length"))
            and total.fill
            and math.isfinite(total.fill)
        ):
            size += int(min(abs(total.fill), 2**31)) * 4 * case.batch * heads.kv * heads.size
    return size
