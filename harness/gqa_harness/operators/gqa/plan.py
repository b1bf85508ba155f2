"""GroupQueryAttention's total and capacity in each step, and the settings that cannot go together."""

from dataclasses import replace

from ...cases.document import At
from ...cases.plan import SPARE_ROWS, Plan, unroll
from ...cases.schema import Case
from ..contrib import window_of

MASK_SOURCES = {
    "mask_sum": "seqlens_k",
    "mask_shape": "total_sequence_length",
    "mask_max": "total_sequence_length",
}


def plan(case: Case) -> Plan:
    unrolled, mode, window = unroll(case), case.cache.mode, window_of(case)
    _check(case, unrolled)
    longest = max(*unrolled.past, unrolled.longest)
    room = max(longest, *(max(at.before) + at.rows * at.step.append for at in unrolled.steps))
    default = {"static": room + SPARE_ROWS, "windowed": window or 1}.get(mode, max(unrolled.past))
    capacity = held = case.cache.capacity or default
    if mode == "static" and capacity < longest and not case.expect:
        raise At(f"the case reaches {longest} tokens, which do not fit", "cache", "capacity")
    steps = []
    for at in unrolled.steps:
        total = held + at.rows if mode == "growing" and at.step.append else max(*at.after, at.rows)
        if case.graph.capture:  # a replay keeps the total of the step that was captured
            total = capacity if mode == "static" else longest
        total = total if at.step.total is None else at.step.total
        from_mask = case.source_of("total_sequence_length") == "mask_max"
        if from_mask and total != max(at.after) and not case.graph.capture:
            raise At(f"mask_max gives {max(at.after)}, where the step needs {total}", "inputs")
        held = max(held, total)
        steps.append(replace(at, total=total))
    return Plan(unrolled.past, tuple(steps), window, capacity)


def _check(case: Case, plan: Plan) -> None:
    """Refuse settings that would have no effect: the case would not test what it says."""
    cache, graph = case.cache, case.graph
    for at in plan.steps if not (case.names("query_seqlens") or case.expect) else ():
        if any(new != min(at.rows, length) for new, length in zip(at.step.new, at.after, strict=True)):
            raise At(
                "only a first prompt can be ragged, unless `inputs` names query_seqlens", "steps", at.index
            )
    if cache.prefix or cache.unmapped:
        raise At("`prefix` and `unmapped` are for PagedAttention", "cache")
    if cache.mode in ("none", "growing") and (cache.capacity or cache.shared):
        raise At("`capacity` and `shared` need `mode: static` or `mode: windowed`", "cache")
    if cache.mode == "none" and (any(plan.past) or cache.dtype):
        raise At("with no cache there is no past, and nothing to quantise", "cache", "mode")
    if graph.omit and len(plan.steps) > 1 and any(step.append for step in case.steps):
        raise At("without its cache outputs a case can take only one step", "graph", "omit")
    if graph.producers and (cache.shared or cache.dtype or cache.mode == "none"):
        raise At("inner caches need a past that is neither shared nor quantised", "graph", "producers")
    omitted = {name for name, given in case.inputs.items() if given is None}
    if any(case.source_of(name) in MASK_SOURCES for name in case.inputs) and omitted & {
        *MASK_SOURCES.values()
    }:
        raise At("a mask needs both seqlens_k and total_sequence_length", "inputs")
    if graph.capture and (len({at.rows for at in plan.steps}) > 1 or not cache.shared):
        raise At("a replay needs a shared cache and steps of one shape", "graph", "capture")
