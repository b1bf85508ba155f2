"""What a MultiHeadAttention case says of its node, and the settings that cannot go together."""

import numpy as np

from ...cases.document import At
from ...cases.plan import SPARE_ROWS, Plan, unroll
from ...cases.schema import Case, Input, MaskDesign
from ..contrib import idle
from .lowering import PRESENT


def given(case: Case, name: str) -> Input | None:
    return case.inputs.get(name) or next(
        (step.inputs[name] for step in case.steps if name in step.inputs), None
    )


def stated_shape(case: Case, name: str) -> tuple[int | None, ...] | None:
    if not (own := given(case, name)):
        return None
    return np.shape(own.values) if own.shape is None and own.values is not None else own.shape


def form_of(case: Case) -> str:
    """As for the node itself, the rank of `key` tells. The names are features."""
    if case.graph.packed_qkv:
        return "packed_qkv"
    return {4: "heads_first_kv", 5: "packed_kv"}.get(len(stated_shape(case, "key") or ()), "")


def mask_of(case: Case) -> str:
    """The kind of key_padding_mask, as a feature."""
    if not case.names("key_padding_mask"):
        return ""
    shape = stated_shape(case, "key_padding_mask") or (None, None)
    if len(shape) == 1:
        return "padding_starts" if shape[0] == 3 * case.batch + 2 else "padding_lengths"
    return "padding_mask" if len(shape) == 2 else "mask"


def outputs_of(case: Case) -> frozenset[str]:
    cached = PRESENT if case.cache.mode != "none" else ()
    return frozenset({"output", *case.graph.outputs, *cached}).difference(case.graph.omit)


def plan(case: Case) -> Plan:
    unrolled, cache = unroll(case), case.cache
    _check(case, unrolled)
    capacity = max(unrolled.past)
    if cache.mode == "static":
        capacity = cache.capacity or max(capacity, unrolled.longest) + SPARE_ROWS
        if capacity < unrolled.longest and not case.expect:
            raise At(f"the case reaches {unrolled.longest} tokens, which do not fit", "cache", "capacity")
    return Plan(unrolled.past, unrolled.steps, 0, capacity)


def _check(case: Case, plan: Plan) -> None:
    """Refuse settings that would have no effect: the case would not test what it says."""
    cache, graph = case.cache, case.graph
    if cache.mode == "windowed" or cache.dtype or cache.prefix or cache.unmapped:
        raise At("MultiHeadAttention has no windowed, quantised or paged cache", "cache")
    if cache.shared != (cache.mode == "static") or (cache.capacity and not cache.shared):
        raise At("a cache with a capacity is `mode: static` with `shared: true`", "cache")
    if cache.mode == "none" and any(plan.past):
        raise At("with no cache there is no past; `rows` gives Q another length than K", "cache", "mode")
    if form_of(case) and cache.mode != "none":
        raise At(f"{form_of(case)} needs `mode: none`", "cache", "mode")
    if form_of(case) and case.heads.value not in (None, case.heads.size):
        raise At(f"with {form_of(case)}, V has the head size of K", "heads", "value")
    if case.names("cache_indirection") and cache.mode != "static":
        raise At("cache_indirection needs `mode: static`", "cache", "mode")
    if graph.capture or (graph.producers and cache.mode != "growing"):
        raise At("a replay cannot change the past's length, and inner caches must be growing ones", "graph")
    if cache.mode != "none" and len(plan.steps) > 1 and set(PRESENT) & set(graph.omit):
        raise At("without its cache outputs a case can take only one step", "graph", "omit")
    for at in plan.steps:
        if len({*at.before}) * len({*at.after}) > 1:
            raise At("all entries have the same lengths; key_padding_mask hides keys", "steps", at.index)
        if at.step.total is not None or not at.step.append or (at.step.undo and cache.mode != "static"):
            raise At("there is no `total` or `append`, and `undo` needs a static cache", "steps", at.index)
        if graph.packed_qkv and at.rows != at.step.new[0]:
            raise At("Q, K and V come in one input, so they need the same length", "steps", at.index)


def idle_settings(case: Case) -> list[At]:
    paging = ("cache.block_size", "cache.blocks", "cache.columns", "cache.scales", "heads.rotary")
    found = [*idle.given(case, "MultiHeadAttention has no pages, scales or rotary", *paging)]
    if case.cache.mode != "static":
        found += idle.given(case, "only a static cache has unused rows", "data.unused")
    if not mask_of(case):
        found += idle.given(case, "there is no key_padding_mask", "attributes.mask_filter_value")
    design = case.data.mask
    designed = mask_of(case) in ("padding_mask", "mask") and design.pattern in ("random", "padding")
    if design != (MaskDesign(pattern=design.pattern) if designed else MaskDesign()):
        found.append(At("does nothing but `pattern: padding`, in a mask of rank 2 or 3", "data", "mask"))
    return found
