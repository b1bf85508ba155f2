"""`com.microsoft.GroupQueryAttention`. Its rules and its lowering are those of the references' front end."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from onnx import NodeProto, TensorProto

from gqa_references import Conventions, Solution, gqa
from gqa_references.gqa.lengths import lengths_of
from gqa_references.problem import Array, Lowering

from ...cases.document import At
from ...cases.plan import Plan
from ...cases.schema import Case
from ...features import QUANTISED
from ...judge.expected import Expectations, Expected
from ...models.graph import GraphBuilder
from ...models.scope import Scope
from ..base import Call, Hints, Output
from ..contrib import ATTRIBUTES, Contrib, idle
from . import unfused
from .node_reader import GqaNodeReader
from .plan import MASK_SOURCES, plan
from .random_cases import RandomGqaCase
from .tensors import GqaInputs

CACHE_AXES = ("batch", "head", "row", "channel")
CHANGING_AXES = {
    "query": {1: "sequence"},
    "key": {1: "kv_sequence"},
    "value": {1: "kv_sequence"},
    "position_ids": {1: "positions"},
    "attention_bias": {2: "bias_rows", 3: "total"},
    "attention_mask": {1: "total"},
}


class GroupQueryAttention(Contrib):
    name, marker = "GroupQueryAttention", "gqa"
    inputs = (
        "query", "key", "value", "past_key", "past_value", "seqlens_k", "total_sequence_length",
        "cos_cache", "sin_cache", "position_ids", "attention_bias", "head_sink", "k_scale", "v_scale",
        "q_norm_weight", "k_norm_weight", "query_seqlens",
    )  # fmt: skip
    outputs: ClassVar[dict[str, Output]] = {
        "output": Output("output", ("batch", "token", "head*channel"), optional=False),
        "present_key": Output("cache", CACHE_AXES, continues="past_key"),
        "present_value": Output("cache", CACHE_AXES, continues="past_value"),
        "output_qk": Output("scores", ("batch", "head", "token", "key")),
    }
    attributes: ClassVar[dict[str, type]] = {
        **ATTRIBUTES,
        **dict.fromkeys(
            ("causal", "smooth_softmax", "qk_output", "kv_cache_bit_width", "sliding_window_cache"), int
        ),
        **dict.fromkeys(("q_norm_epsilon", "k_norm_epsilon"), float),
    }
    step_inputs = GqaInputs
    host_inputs = frozenset({"total_sequence_length"})
    own_sources = MASK_SOURCES
    own_settings = frozenset({"graph.rotary", "graph.projections", "graph.opset"})

    def lower(self, call: Call) -> Lowering[Expectations]:
        conventions = Conventions("fresh_prompt" in call.traits, "reads_prompt_positions" not in call.traits)
        lowering = gqa.lower(call.inputs, call.attributes, conventions)

        def expectations(*solved: Solution) -> Expectations:
            expected = self.expectations(call, lowering.outputs(*solved))
            return {name: _with_lengths(call, each) for name, each in expected.items()}

        return Lowering(lowering.problems, expectations)

    def traits_that_matter(self, features: frozenset[str]) -> frozenset[str]:
        matter = {"fresh_prompt": features & QUANTISED, "reads_prompt_positions": "position_ids" in features}
        return frozenset(trait for trait, matters in matter.items() if matters)

    def plan(self, case: Case) -> Plan:
        unfused.check(case)
        return plan(case)

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        attribute, mode = case.attributes.get, case.cache.mode
        return super().features(case, plan) | {
            "padding": any(min(at.step.new) < at.rows for at in plan.steps),
            "no_cache" if mode == "none" else f"{mode}_cache": True,
            "shared_buffer": case.cache.shared,
            "position_ids": case.names("position_ids"),
            "bidirectional": attribute("causal") == 0,
            "bias": case.names("attention_bias"),
            "smooth_softmax": attribute("smooth_softmax") == 1,
            "query_seqlens": case.names("query_seqlens"),
            "output_qk": attribute("qk_output"),
            "unit_dimensions": any(len(shape) > 1 for shape in _seqlens_shapes(case)),
        }

    def needs(self, case: Case, plan: Plan) -> tuple[str, ...]:
        # The schema has [B], and exported models also have [B, 1]. The other unit dimensions are leniency.
        lenient = any(len(shape) > 1 and shape[1:] != (1,) for shape in _seqlens_shapes(case))
        needed = {
            "ort_checks": lenient and not case.expect,
            "takes_query_seqlens": case.names("query_seqlens"),
            "takes_qk_norm": case.names("q_norm_weight") or case.names("k_norm_weight"),
        }
        return tuple(trait for trait, is_needed in needed.items() if is_needed)

    def idle_settings(self, case: Case) -> list[At]:
        paging = ("cache.block_size", "cache.blocks", "cache.columns")
        found = [*idle.common(case), *idle.given(case, "it is for `op: PagedAttention`", *paging)]
        if case.names("head_sink") or case.attributes.get("smooth_softmax") != 1:
            cause = "head_sink replaces it" if case.names("head_sink") else "only 1 turns it on"
            found += idle.given(case, cause, "attributes.smooth_softmax", feature="smooth_softmax")
        if case.cache.mode == "none" and all(len({*step.new}) == 1 for step in case.steps):
            found += idle.given(case, "there is no cache, and no padding", "data.unused")
        if (
            not case.attributes.get("qk_output")
            and "output_qk" in case.graph.omit
            and len(case.graph.omit) == 1
        ):
            found += idle.given(case, "without qk_output there is no output_qk", "graph.omit")
        return found

    def implied_attributes(self, case: Case) -> dict[str, Any]:
        implied = super().implied_attributes(case)
        if case.cache.mode == "windowed":
            implied["sliding_window_cache"] = 1
        if case.cache.dtype:
            implied["kv_cache_bit_width"] = 4 if case.cache.dtype == "int4" else 8
        return implied

    def cache_rows(self, case: Case, plan: Plan) -> int:
        if case.cache.mode == "windowed":
            return case.batch * plan.capacity
        # The present is as long as a total that the case spells out.
        totals = [
            int(min(abs(x), 2**31)) for x in case.spelled_out("total_sequence_length") if np.isfinite(x)
        ]
        return case.batch * max(plan.capacity, plan.longest, *totals)

    def outputs_of(self, call: Call) -> dict[str, Output]:
        scores = call.attributes.get("qk_output")
        return {name: output for name, output in self.outputs.items() if scores or output.role != "scores"}

    def changing_axes(self, case: Case, name: str) -> dict[int, str]:
        if name in self.caches.values() and case.cache.mode == "growing":
            return {2: "past"}
        return CHANGING_AXES.get(name, {})

    def supply(
        self, graph: GraphBuilder, call: Call, name: str, source: str, feed: Callable[[str, Array], str]
    ) -> str:
        """The subgraphs with which exported models get their lengths from an attention mask."""
        lengths = call.inputs["seqlens_k"].reshape(-1, 1) + 1
        ones = (np.arange(call.inputs["total_sequence_length"].max()) < lengths).astype(np.int64)
        mask = feed("attention_mask", ones)
        if source == "mask_shape":
            shape = graph.node("Shape", [mask], "mask_shape")
            width = graph.node(
                "Gather", [shape, graph.constant("second", np.array(1, np.int64))], "mask_width"
            )
            return graph.node("Cast", [width], name, to=TensorProto.INT32)
        narrow = graph.node("Cast", [mask], f"{name}_mask", to=TensorProto.INT32)
        axis = graph.constant(f"{name}_axis", np.array([1], np.int64))
        sums = graph.node(
            "ReduceSum", [narrow, axis], f"{name}_sums", keepdims=int(call.inputs[name].ndim == 2)
        )
        if source == "mask_max":
            return graph.node("ReduceMax", [sums], name, keepdims=0)
        return graph.node("Sub", [sums, graph.constant(f"{name}_one", np.ones((), np.int32))], name)

    def add_node(
        self, graph: GraphBuilder, case: Case, call: Call, inputs: dict[str, str], outputs: dict[str, str]
    ) -> None:
        if case.graph.rotary:
            call, inputs = unfused.rotate_outside(graph, case, call, inputs)
        super().add_node(graph, case, call, inputs, outputs)

    def draw(self, rng: random.Random) -> dict[str, Any]:
        return RandomGqaCase(rng).case()

    def case_of(self, node: NodeProto, scope: Scope, hints: Hints) -> dict[str, Any]:
        return GqaNodeReader(self, node, scope, hints).case()

    def step_of(self, call: Call) -> dict[str, Any]:
        (batch, rows, _), inputs = call.inputs["query"].shape, call.inputs
        capacity = inputs["past_key"].shape[2] if "past_key" in inputs else 0
        appends = "key" not in inputs or inputs["key"].shape[1] > 0
        lengths = lengths_of(inputs, call.attributes, batch, rows, capacity, appends)
        step = {"new": lengths.new.tolist(), "append": appends}
        step |= {"rows": rows} if rows != lengths.new.max() else {}
        step |= {"total": lengths.total} if lengths.total != lengths.after.max() else {}
        past = lengths.before if appends else lengths.after
        return {"past": past.tolist() if past.any() else None, "steps": [step]}


def _with_lengths(call: Call, cache: Expected) -> Expected:
    """ONNX Runtime keeps the capacity. By the schema, an unshared present has the past and the new rows.

    "The past" may be all rows of its tensor, or those in use.
    """
    if cache.role != "cache" or "past_key" not in call.inputs or call.attributes.get("sliding_window_cache"):
        return cache
    new = call.inputs.get("key", call.inputs["query"]).shape[1]
    used, total = call.inputs["seqlens_k"].max() + 1, call.inputs["total_sequence_length"].max()
    lengths = np.array([call.inputs["past_key"].shape[2] + new, used, total])
    return replace(cache, lengths=lengths[lengths >= used])


def _seqlens_shapes(case: Case) -> list[tuple[int | None, ...]]:
    overrides = [case.inputs.get("seqlens_k"), *(step.inputs.get("seqlens_k") for step in case.steps)]
    return [given.shape or np.shape(given.values) for given in overrides if given]


OPERATOR = GroupQueryAttention()
