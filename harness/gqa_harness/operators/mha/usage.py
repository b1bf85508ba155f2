"""The named features that a MultiHeadAttention case uses."""

from ...cases.plan import Plan
from ...cases.schema import Case
from .lowering import HIDING, PRESENT
from .plan import form_of, mask_of, outputs_of, stated_shape


def features(case: Case, plan: Plan) -> dict[str, object]:
    attribute, mode, outputs, mask = case.attributes.get, case.cache.mode, outputs_of(case), mask_of(case)
    added = attribute("mask_filter_value")
    weighs = mask and added is not None and added > HIDING  # the mask is then a bias
    entries, heads = (*(stated_shape(case, "attention_bias") or ()), None, None)[:2]
    used: dict[str, object] = dict.fromkeys(filter(None, [form_of(case), mask]), True)
    return used | {
        "no_cache" if mode == "none" else f"{mode}_cache": True,
        "shared_buffer": case.cache.shared,
        "present_without_past": mode == "none" and outputs.intersection(PRESENT),
        "omitted_outputs": mode != "none" and not outputs.issuperset(PRESENT),
        "cache_indirection": case.names("cache_indirection"),
        "bidirectional": not attribute("unidirectional"),
        "scale": attribute("scale"),
        "qkv_bias": case.names("bias"),
        "mask": mask and not weighs,
        "mask_filter_value": mask and added is not None,
        "empty_rows": mask
        and not weighs
        and attribute("unidirectional")
        and case.data.mask.pattern == "padding",
        "bias": weighs or case.names("attention_bias"),
        "mask_over_batch": entries == 1 < case.batch,
        "mask_over_heads": heads == 1 < case.heads.query,
        "output_qk": "qk" in outputs,
        "value_size": case.heads.value not in (None, case.heads.size),
        "more_keys": any(at.step.new[0] > at.rows for at in plan.steps),
        "fewer_keys": any(at.step.new[0] < at.rows for at in plan.steps),
    }
