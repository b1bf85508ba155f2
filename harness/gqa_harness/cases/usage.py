"""Which of the named features a case uses."""

import numpy as np

from .operators import GQA, PAGED
from .plan import Plan
from .schema import Case


def features_of(case: Case, plan: Plan) -> frozenset[str]:
    attribute, graph, cache = case.attributes.get, case.graph, case.cache
    gqa, rotary = case.op == GQA, attribute("do_rotary") == 1
    sources = {given.source for given in case.inputs.values() if given}
    entries = {
        (past > 0, min(new, 2)) for at in plan.steps for past, new in zip(at.before, at.step.new, strict=True)
    }
    seqlens = case.inputs.get("seqlens_k")
    table = _given(case, "block_table")
    pasts = _given(case, "past_seqlens")
    used = {
        "gqa" if gqa else "paged": True,
        case.dtype: True,
        "prompt": (False, 1) in entries or (False, 2) in entries,
        "chunk": (True, 2) in entries,
        "decode": (True, 1) in entries,
        "batch": case.batch > 1,
        "wide_heads": case.heads.size > 256,
        "padding": gqa and any(min(at.step.new) < at.rows for at in plan.steps),
        "no_cache" if cache.mode == "none" else f"{cache.mode}_cache": gqa,
        "shared_buffer": gqa and cache.shared,
        "rollback": any(any(step.undo or ()) for step in case.steps),
        f"{cache.dtype}_cache": cache.dtype,
        "per_channel_scales": cache.dtype and "per_channel" in cache.scales,
        "mixed_scales": cache.dtype and len(set(cache.scales)) > 1,
        "packed_qkv": graph.packed_qkv,
        "rotary": rotary,
        "interleaved_rotary": rotary and attribute("rotary_interleaved") == 1,
        "partial_rotary": rotary and (case.heads.rotary or case.heads.size) < case.heads.size,
        "rotary_offset": rotary and attribute("rotary_offset"),
        "position_ids": case.names("position_ids"),
        "scale": attribute("scale"),
        "softcap": (attribute("softcap") or 0) > 0,
        "window": case.window,
        "bidirectional": 0 in (attribute("causal"), attribute("is_causal")),
        "bias": case.names("attention_bias"),
        "sink": case.names("head_sink"),
        "smooth_softmax": attribute("smooth_softmax") == 1,
        "qk_norm": case.names("q_norm_weight") or case.names("k_norm_weight"),
        "query_seqlens": case.names("query_seqlens"),
        "empty_kv": not all(step.append for step in case.steps),
        "output_qk": attribute("qk_output"),
        "omitted_outputs": set(graph.omit) - {"output_qk"},
        "unit_dimensions": seqlens and max(len(seqlens.shape or ()), np.ndim(seqlens.values)) > 1,
        "computed_input": sources - {"feed", "initializer"},
        "initializer": "initializer" in sources,
        "neighbours": graph.producers or graph.consumer,
        f"{graph.dims}_dims": graph.dims != "auto",
        "graph_capture": graph.capture,
        "slot_mapping": case.names("slot_mapping"),
        "metadata": case.names("attention_metadata"),
        "shared_blocks": cache.prefix and case.batch > 1,
        "unmapped_blocks": cache.unmapped or -1 in table,
        "sanitising": case.op == PAGED
        and (
            any(not -1 <= block < plan.capacity // cache.block_size for block in table)
            or any(not 0 <= past <= plan.columns * cache.block_size for past in pasts)
            or (case.expect and case.expect.optional)
        ),
        "latent": case.latent,
        "rejection": case.expect and not case.expect.optional,
    }
    return frozenset(name for name, on in used.items() if on)


def _given(case: Case, name: str) -> list[float]:
    """The numbers that a case spells out for an input."""
    overrides = [case.inputs.get(name), *(step.inputs.get(name) for step in case.steps)]
    spelled = [given.fill if given.values is None else given.values for given in overrides if given]
    return [number for numbers in spelled if numbers is not None for number in np.ravel(numbers).tolist()]
