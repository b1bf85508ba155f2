"""What GroupQueryAttention and PagedAttention have in common, as of ONNX Runtime 1.32."""

from typing import Any, ClassVar

from gqa_references import Cache, Result, Values
from gqa_references.problem import Array

from ...cases.plan import Plan
from ...cases.schema import Case
from ...judge.expected import Expectations, Expected
from ..base import Call, Operator, Output

ATTRIBUTES: dict[str, type] = {
    **dict.fromkeys(
        ("num_heads", "kv_num_heads", "local_window_size", "do_rotary", "rotary_interleaved"), int
    ),
    **dict.fromkeys(("scale", "softcap", "qk_norm_epsilon"), float),
    **dict.fromkeys(("k_quant_type", "v_quant_type"), str),
}


def window_of(case: Case) -> int:
    return max(int(case.attributes.get("local_window_size") or 0), 0)


def rotary_features(case: Case) -> dict[str, object]:
    rotary = case.attributes.get("do_rotary") == 1
    return {
        "rotary": rotary,
        "interleaved_rotary": rotary and case.attributes.get("rotary_interleaved") == 1,
        "partial_rotary": rotary and (case.heads.rotary or case.heads.size) < case.heads.size,
        "rotary_offset": rotary and case.attributes.get("rotary_offset"),
    }


class Contrib(Operator):
    domain = "com.microsoft"
    setting_groups: ClassVar[tuple[str, ...]] = (
        "attributes.do_rotary attributes.rotary_interleaved attributes.rotary_offset heads.rotary "
        "inputs.position_ids inputs.cos_cache inputs.sin_cache",
        "inputs.q_norm_weight inputs.k_norm_weight "
        "attributes.qk_norm_epsilon attributes.q_norm_epsilon attributes.k_norm_epsilon",
        "cache.dtype cache.scales inputs.k_scale inputs.v_scale",
        "cache.mode cache.capacity cache.shared graph.capture",
        "attributes.kv_cache_layout attributes.v_head_size",
        "inputs.cos_cache inputs.sin_cache",
    )
    size_attributes: ClassVar[dict[str, int]] = {"v_head_size": 8, "rotary_offset": 8, "local_window_size": 1}

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        attribute = case.attributes.get
        return rotary_features(case) | {
            "scale": attribute("scale"),
            "softcap": (attribute("softcap") or 0) > 0,
            "sink": case.names("head_sink"),
            "qk_norm": case.names("q_norm_weight") or case.names("k_norm_weight"),
            "omitted_outputs": self.caches.keys() & case.graph.omit,
        }

    def implied_attributes(self, case: Case) -> dict[str, Any]:
        implied: dict[str, Any] = {"num_heads": case.heads.query, "kv_num_heads": case.heads.kv}
        if case.cache.dtype:
            for side, kind in zip("kv", case.cache.scales * 2, strict=False):
                implied[f"{side}_quant_type"] = kind.upper()
        return implied

    def expectations(self, call: Call, result: Result, starts: Array | None = None) -> Expectations:
        """A front end's result, under the names of the outputs."""
        parts = result.output, result.key_cache, result.value_cache, result.scores
        return {
            name: _cache(output, part) if isinstance(part, Cache) else _values(call, output, part, starts)
            for (name, output), part in zip(self.outputs.items(), parts, strict=False)
            if part
        }


def _values(call: Call, output: Output, values: Values, starts: Array | None) -> Expected:
    rows = values.specified[:, 0, :, 0] if output.role == "scores" else values.specified[..., 0]
    heads = call.attributes["num_heads"]
    return Expected.computed(
        output.role, output.axes, call.dtype.name, values.due, values.bound, heads, rows, starts, values.noise
    )


def _cache(output: Output, cache: Cache) -> Expected:
    kept = cache.specified.copy()
    kept[cache.written] = False
    return Expected(
        role="cache",
        axes=output.axes,
        dtype=cache.stored.dtype.name,
        shape=cache.stored.shape,
        address=cache.written,
        values=cache.due,
        bound=cache.bound,
        stored=cache.stored,
        kept=kept,
    )
