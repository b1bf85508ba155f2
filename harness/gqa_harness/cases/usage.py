"""The named features that a case uses whatever its operator. The operator adds those of its own."""

from .plan import Plan
from .schema import Case

WIDE = 256  # channels, beyond which heads are `wide_heads`


def holds(case: Case, unused: str) -> bool:
    """Whether the cache can hold `nan` or `infinity`."""
    return case.cache.dtype in (None, "e5m2") or (case.cache.dtype, unused) == ("float8", "nan")


def common_features(case: Case, plan: Plan) -> dict[str, object]:
    """A feature is in use if its value is true."""
    graph, cache = case.graph, case.cache
    sources = {given.source for given in case.inputs.values() if given}
    # For each sequence in each step: whether it has a past, and 0, 1 or several new tokens
    kinds = {
        (past > 0, min(new, 2)) for at in plan.steps for past, new in zip(at.before, at.step.new, strict=True)
    }
    return {
        case.dtype: True,
        "prompt": (False, 1) in kinds or (False, 2) in kinds,
        "chunk": (True, 2) in kinds,
        "decode": (True, 1) in kinds,
        "batch": case.batch > 1,
        "wide_heads": case.heads.size > WIDE,
        "rollback": any(any(step.undo or ()) for step in case.steps),
        f"{cache.dtype}_cache": cache.dtype,
        "per_channel_scales": cache.dtype and "per_channel" in cache.scales,
        "mixed_scales": cache.dtype and len(set(cache.scales)) > 1,
        "nan_padding": case.data.unused != "poison" and holds(case, case.data.unused),
        "packed_qkv": graph.packed_qkv,
        "window": plan.window,
        "empty_kv": not all(step.append for step in case.steps),
        "computed_input": sources - {"feed", "initializer"},
        "initializer": "initializer" in sources,
        "neighbours": graph.producers or graph.consumer,
        f"{graph.dims}_dims": graph.dims != "auto",
        "rotary_nodes": graph.rotary,
        "projections": graph.projections,
        "unoptimised": not graph.optimise,
        "graph_capture": graph.capture,
        "rejection": case.expect and not case.expect.optional,
    }
