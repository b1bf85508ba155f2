"""The named features that an Attention case uses."""

import numpy as np

from ...cases.plan import Plan, PlannedStep
from ...cases.schema import Case
from . import masks
from .names import PRESENT, SCORES, rows_first
from .plan import Reach, has_lengths, new_keys, opset_of, outputs_of, side

SCORE_MODES = ("raw_scores", "capped_scores", "biased_scores", "softmax_scores")


def features(case: Case, plan: Plan) -> dict[str, object]:
    attribute, cache, graph, outputs = case.attributes.get, case.cache, case.graph, outputs_of(case)
    causal, right, value = attribute("is_causal"), side(case, "right_window_size"), case.inputs.get("V")
    rotated = case.heads.rotary or attribute("rotary_embedding_dim") or case.heads.size
    used: dict[str, object] = {
        f"opset_{opset_of(case)}": True,
        "rank_3": graph.rank == 3,
        "no_cache" if cache.mode == "none" else f"{cache.mode}_cache": True,
        "nonpad_kv_seqlen": has_lengths(case),
        "present_without_past": cache.mode == "none" and outputs.intersection(PRESENT),
        "omitted_outputs": cache.mode == "growing" and not outputs.issuperset(PRESENT),
        "is_causal": causal,
        "bidirectional": not causal and right != 0,
        "window_right": not causal and right,
        "scale": attribute("scale") is not None,
        "softcap": attribute("softcap"),
        "softmax_precision": attribute("softmax_precision"),
        "output_qk": SCORES in outputs,
        SCORE_MODES[int(attribute("qk_matmul_output_mode") or 0) % 4]: SCORES in outputs,
        "value_size": (case.heads.value or case.heads.size) != case.heads.size,
        "value_type": value and value.dtype not in (None, case.dtype),
        "rotary": graph.rotary,
        "interleaved_rotary": graph.rotary and attribute("interleaved"),
        "partial_rotary": graph.rotary and rotated < case.heads.size,
        "position_ids": graph.rotary and (case.names("position_ids") or "position_ids" not in case.inputs),
        f"{cache.scatter}_scatter": cache.scatter,
        "rows_first_cache": cache.scatter and rows_first(graph.rank, attribute("axis")),
        "shared_buffer": cache.shared,
    }
    # The steps of a repeat differ most at its ends.
    ends = {at.index: at for at in plan.steps[::-1]}, {at.index: at for at in plan.steps}
    for at in (*ends[0].values(), *(ends[1].values() if len(plan.steps) > len(case.steps) else ())):
        used |= {name: True for name, on in _of_step(case, at).items() if on}
    return used


def _of_step(case: Case, at: PlannedStep) -> dict[str, object]:
    reach = Reach.of(case, at)
    positioned = case.attributes.get("is_causal") or any(
        side(case, name) is not None for name in ("left_window_size", "right_window_size")
    )
    return {
        "more_keys": new_keys(at) > at.rows,
        "fewer_keys": 0 < new_keys(at) < at.rows,
        "query_offsets": positioned and (reach.offsets != reach.lengths - at.rows).any(),
        "negative_offset": positioned and (reach.offsets < 0).any(),
        "empty_rows": (reach.end <= reach.first).any(),
    } | _of_mask(case, at, reach)


def _of_mask(case: Case, at: PlannedStep, reach: Reach) -> dict[str, object]:
    if not (given := masks.given_mask(case, at)):
        return {}
    dtype, design = masks.type_name(case, given), case.data.mask
    shape = masks.shape_of(case, at, given, reach.columns)
    entries, heads, rows, columns = (1, 1, 1, 1, *shape)[-4:]
    short = bool(shape) and columns < at.total and opset_of(case) >= 24
    hides_rows = design.empty_rows and not design.lowest
    spelled = given.fill if given.values is None else given.values
    if spelled is not None and masks.broadcasts(shape, case, at):
        numbers = np.resize(np.asarray(spelled, float), (entries, heads, rows, columns))
        visible = numbers != (0 if dtype == "bool" else -np.inf)
        hides_rows = bool(masks.blind(visible, reach, at.total).any())
    used: dict[str, object] = {
        "mask" if dtype == "bool" else "bias": True,
        "integer_mask": "int" in dtype,
        "mask_type": "float" in dtype and dtype != case.dtype,
        "lowest_mask": design.lowest and "float" in dtype,
        f"mask_rank_{len(shape)}": len(shape) < 4,
        "mask_over_batch": entries == 1 < case.batch,
        "mask_over_heads": heads == 1 < case.heads.query,
        "mask_over_queries": rows == 1 < at.rows,
        "mask_over_keys": columns == 1 < at.total and not short,
        "short_mask": short,
        "empty_rows": hides_rows or (short and (reach.first >= columns).any()),
    }
    return {name: on for name, on in used.items() if on}
