"""The sizes of each step of an Attention case, and the settings that cannot go together."""

from dataclasses import dataclass, replace

import numpy as np

from gqa_references.problem import UNLIMITED, Array

from ...cases.document import At
from ...cases.plan import SPARE_ROWS, Plan, PlannedStep, unroll
from ...cases.schema import Case, MaskDesign
from .names import PRESENT, ROTARY_ATTRIBUTES, SCATTER_ATTRIBUTES, SCORES, UPDATED, WINDOW


def opset_of(case: Case) -> int:
    if case.graph.opset:
        return case.graph.opset
    if any(case.attributes.get(name) is not None for name in WINDOW):
        return 25
    needs_24 = case.cache.mode == "static" or case.names("nonpad_kv_seqlen") or case.data.mask.short
    return 24 if needs_24 else 23


def outputs_of(case: Case) -> frozenset[str]:
    implied = {"Y", *case.graph.outputs}
    implied.update(PRESENT if case.cache.mode == "growing" else UPDATED if case.cache.scatter else ())
    if case.attributes.get("qk_matmul_output_mode") is not None:
        implied.add(SCORES)
    return frozenset(implied).difference(case.graph.omit)


def has_lengths(case: Case) -> bool:
    """Whether the node gets `nonpad_kv_seqlen`."""
    if "nonpad_kv_seqlen" in case.inputs:
        return case.inputs["nonpad_kv_seqlen"] is not None
    return case.cache.mode == "static" or case.names("nonpad_kv_seqlen")


def side(case: Case, name: str) -> int | None:
    """A side of the window, or None if it is lifted."""
    size = case.attributes.get(name)
    return None if size is None or size < 0 else min(int(size), UNLIMITED - 1)


def new_keys(at: PlannedStep) -> int:
    """The length of K, unless K is a whole cache."""
    return max(at.step.new) * at.step.append


@dataclass(frozen=True)
class Reach:
    """Where the queries of one step sit, and which keys are theirs before the mask."""

    lengths: Array  # (batch,) the keys that are no padding
    offsets: Array  # (batch,) the position of the first query
    first: Array  # (batch, queries) the first key in reach
    end: Array  # and the one after the last. A query with `end <= first` sees nothing
    columns: int  # of a generated mask

    @classmethod
    def of(cls, case: Case, at: PlannedStep) -> "Reach":
        lengths = np.minimum(at.after, at.total) if has_lengths(case) else np.full(case.batch, at.total)
        past = at.total - new_keys(at) if case.cache.mode == "growing" else 0
        offsets = lengths - at.rows if has_lengths(case) else np.full(case.batch, past)
        positions = offsets[:, None] + np.arange(at.rows)
        left, right = (side(case, name) for name in WINDOW)
        right = 0 if case.attributes.get("is_causal") else right
        first = np.maximum(positions - (UNLIMITED if left is None else left), 0)
        end = np.clip(positions + 1 + (UNLIMITED if right is None else right), 0, lengths[:, None])
        columns = at.total
        if case.data.mask.short:
            columns = int(lengths.max()) if has_lengths(case) else max(1, at.total - 1 - at.total // 32)
        return cls(lengths, offsets, first, np.minimum(end, columns), columns)


def plan(case: Case) -> Plan:
    unrolled, cache = unroll(case), case.cache
    _check_cache(case, unrolled)
    _check_steps(case, unrolled)
    capacity = max(unrolled.past)
    if cache.mode == "static":
        room = max(max(*at.after, max(at.before) + new_keys(at)) for at in unrolled.steps)
        capacity = cache.capacity or room + SPARE_ROWS
        if capacity < room and cache.scatter != "circular" and not case.expect:
            raise At(f"the case reaches {room} rows, which do not fit", "cache", "capacity")
    steps = tuple(replace(at, total=capacity) if cache.mode == "static" else at for at in unrolled.steps)
    left = side(case, "left_window_size")
    return Plan(unrolled.past, steps, 0 if left is None else left + 1, capacity)


def _check_cache(case: Case, plan: Plan) -> None:
    """Refuse settings that would have no effect: the case would not test what it says."""
    cache, graph = case.cache, case.graph
    if cache.mode == "windowed":
        raise At("Attention's ring buffer is `mode: static` with `scatter: circular`", "cache", "mode")
    if cache.dtype or cache.prefix or cache.unmapped:
        raise At("Attention has no quantised or paged cache", "cache")
    if cache.mode != "static" and (cache.capacity or cache.scatter):
        raise At("`capacity` and `scatter` need `mode: static`", "cache")
    if cache.shared and not cache.scatter:
        raise At("only TensorScatter can work in one buffer, so `shared` needs `scatter`", "cache", "shared")
    if cache.scatter == "circular" and not cache.capacity:
        raise At("a circular cache needs a `capacity`", "cache", "scatter")
    if cache.mode == "none" and any(plan.past):
        raise At("with no cache there is no past; `rows` gives Q another length than K", "cache", "mode")
    if graph.producers and (cache.shared or not (cache.scatter or cache.mode == "growing")):
        raise At("inner caches need a past or a `scatter`, and cannot be shared", "graph", "producers")
    if graph.packed_qkv:
        raise At("Attention has no packed input", "graph", "packed_qkv")
    if graph.consumer and graph.rank == 4:
        raise At("a MatMul after the output needs `rank: 3`", "graph", "consumer")


def _check_steps(case: Case, plan: Plan) -> None:
    cache, graph = case.cache, case.graph
    whole_cache = cache.mode == "static" and not cache.scatter
    for at in plan.steps:
        if not at.rows:
            raise At("a step needs a query", "steps", at.index)
        if at.step.total is not None:
            raise At("Attention takes its total from the shapes", "steps", at.index, "total")
        if cache.mode != "static" and not has_lengths(case) and len({*at.before}) * len({*at.after}) > 1:
            raise At("only a static cache can have entries of different lengths", "steps", at.index)
        if graph.rotary and not whole_cache and at.rows != new_keys(at):
            raise At("Q and K are rotated alike, so they need the same length", "steps", at.index)
        if graph.projections and (whole_cache or at.rows != new_keys(at)):
            raise At("Q, K and V come from one input, so they need the same length", "steps", at.index)
    if cache.mode == "growing" and len(plan.steps) > 1 and set(PRESENT) & set(graph.omit):
        raise At("without its cache outputs a case can take only one step", "graph", "omit")
    if graph.capture:
        one_shape = len({(at.rows, new_keys(at)) for at in plan.steps}) == 1 and not case.data.mask.short
        if not (one_shape and (cache.shared or whole_cache)):
            raise At(
                "a replay needs a static cache in one buffer, and steps of one shape", "graph", "capture"
            )


def idle_settings(case: Case) -> list[At]:
    rotary = case.graph.rotary
    parts = [
        (rotary, "`graph.rotary`", [("heads", "rotary"), *(("attributes", n) for n in ROTARY_ATTRIBUTES)]),
        (case.cache.scatter, "`cache.scatter`", [("attributes", name) for name in SCATTER_ATTRIBUTES]),
        (case.names("attn_mask"), "`attn_mask` among the inputs", [("data", "mask")]),
        (case.cache.mode == "static", "a static cache", [("data", "unused")]),
        (False, "PagedAttention", [("cache", key) for key in ("block_size", "blocks", "columns")]),
        (False, "a quantised cache", [("cache", "scales")]),
    ]
    given = case.model_dump(exclude_defaults=True)
    idle = [
        At(f"does nothing without {needed}", section, key)
        for has, needed, places in parts
        for section, key in places
        if not has and given.get(section, {}).get(key) is not None
    ]
    mask, design = case.inputs.get("attn_mask"), case.data.mask
    if mask and design != MaskDesign() and (mask.values is not None or mask.fill is not None):
        idle.append(At("does nothing to a mask that is spelled out", "data", "mask"))
    elif mask and design.lowest and (mask.dtype == "bool" or design.pattern == "finite"):
        idle.append(At("does nothing unless an additive mask hides keys", "data", "mask", "lowest"))
    return idle
