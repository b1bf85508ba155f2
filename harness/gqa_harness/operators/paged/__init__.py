"""`com.microsoft.PagedAttention`. Its rules and its lowering are those of the references' front end."""

import random
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from onnx import NodeProto

from gqa_references import paged
from gqa_references.problem import Lowering

from ...cases.document import At
from ...cases.plan import Plan, unroll
from ...cases.schema import Case
from ...judge.expected import Expectations
from ...models.scope import Scope
from ..base import Call, Hints, Output
from ..contrib import ATTRIBUTES, Contrib, idle, window_of
from . import indices
from .node_reader import PagedNodeReader
from .random_cases import RandomPagedCase
from .tensors import PagedInputs, is_latent

POOL_AXES = ("block", "row", "head", "channel")


class PagedAttention(Contrib):
    name, marker = "PagedAttention", "paged"
    inputs = (
        "query", "key", "value", "key_cache", "value_cache", "cumulative_sequence_length", "past_seqlens",
        "block_table", "cos_cache", "sin_cache", "slot_mapping", "head_sink", "q_norm_weight",
        "k_norm_weight", "k_scale", "v_scale", "attention_metadata",
    )  # fmt: skip
    outputs: ClassVar[dict[str, Output]] = {
        "output": Output("output", ("token", "head*channel"), optional=False),
        "key_cache_out": Output("cache", POOL_AXES, continues="key_cache", in_place=True),
        "value_cache_out": Output("cache", POOL_AXES, continues="value_cache", in_place=True),
    }
    attributes: ClassVar[dict[str, type]] = {
        **ATTRIBUTES,
        **dict.fromkeys(("is_causal", "v_head_size", "rotary_offset"), int),
        **dict.fromkeys(("kv_cache_layout", "k_cache_dtype", "v_cache_dtype"), str),
    }
    step_inputs = PagedInputs
    host_inputs = frozenset({"attention_metadata"})

    def lower(self, call: Call) -> Lowering[Expectations]:
        lowering = paged.lower(call.inputs, call.attributes)
        starts = lowering.problems[0].query_starts
        return Lowering(
            lowering.problems, lambda solution: self.expectations(call, lowering.outputs(solution), starts)
        )

    def plan(self, case: Case) -> Plan:
        plan, cache = unroll(case), case.cache
        if cache.mode in ("none", "windowed"):
            raise At("is for GroupQueryAttention", "cache", "mode")
        if any(step.rows is not None or step.total is not None or not step.append for step in case.steps):
            raise At("`rows`, `total` and `append` are for GroupQueryAttention", "steps")
        if cache.prefix * cache.block_size > min(min(at.before) for at in plan.steps):
            raise At("every sequence's past must cover the shared blocks", "cache", "prefix")
        if case.graph.producers:
            raise At("PagedAttention's caches are updated in place, so they cannot be inner tensors", "graph")
        if case.graph.capture and len({sum(step.new) for step in case.steps}) > 1:
            raise At("a replay needs steps of one shape", "graph", "capture")
        needed = max(1, -(-max(*plan.past, plan.longest) // cache.block_size))
        columns = cache.columns or needed + 1
        blocks = case.batch * columns + 1 if cache.blocks is None else cache.blocks
        return replace(plan, window=window_of(case), capacity=blocks * cache.block_size, columns=columns)

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        attribute, cache, table = case.attributes.get, case.cache, case.spelled_out("block_table")
        return super().features(case, plan) | {
            "bidirectional": attribute("is_causal") == 0,
            "slot_mapping": case.names("slot_mapping"),
            "metadata": case.names("attention_metadata"),
            "shared_blocks": cache.prefix and case.batch > 1,
            "unmapped_blocks": cache.unmapped or -1 in table,
            "sanitising": indices.out_of_range(case, plan),
            "latent": is_latent(case),
        }

    def needs(self, case: Case, plan: Plan) -> tuple[str, ...]:
        if case.expect and not case.expect.optional:  # it asks for a refusal, not for a repair
            return ()
        if indices.out_of_range(case, plan):
            return ("sanitises",)
        return ("masks_unmapped",) if indices.sees_unmapped(case, plan) else ()

    def idle_settings(self, case: Case) -> list[At]:
        dense = ("cache.mode", "cache.capacity", "cache.shared")
        found = [*idle.common(case), *idle.given(case, "it is for `op: GroupQueryAttention`", *dense)]
        if "evicted" in case.cache.unmapped and not window_of(case):
            found += [At("`evicted` needs the attribute local_window_size", "cache", "unmapped")]
        if case.batch == 1 and case.cache.prefix:
            found += idle.given(
                case, "one sequence shares no blocks", "cache.prefix", feature="shared_blocks"
            )
        if is_latent(case):
            found += idle.given(case, "under LATENT the keys are the values", "data.values")
        return found

    def implied_attributes(self, case: Case) -> dict[str, Any]:
        implied = super().implied_attributes(case)
        if case.cache.dtype == "int4":
            implied |= {"k_cache_dtype": "int4", "v_cache_dtype": "int4"}
        return {
            name: value for name, value in implied.items() if not (is_latent(case) and name.startswith("v_"))
        }

    def cache_rows(self, case: Case, plan: Plan) -> int:
        return plan.capacity

    def query_rows(self, case: Case, plan: Plan) -> int:
        return max(sum(step.new) for step in case.steps)

    def outputs_of(self, call: Call) -> dict[str, Output]:
        """A pool that is not given has no output."""
        given = ("", *call.inputs)
        return {name: output for name, output in self.outputs.items() if output.continues in given}

    def changing_axes(self, case: Case, name: str) -> dict[int, str]:
        return {0: "tokens"} if name in ("query", "key", "value", "slot_mapping") else {}

    def draw(self, rng: random.Random) -> dict[str, Any]:
        return RandomPagedCase(rng).case()

    def case_of(self, node: NodeProto, scope: Scope, hints: Hints) -> dict[str, Any]:
        return PagedNodeReader(self, node, scope, hints).case()

    def step_of(self, call: Call) -> dict[str, Any]:
        inputs, table = call.inputs, call.inputs["block_table"]
        return {
            "past": inputs["past_seqlens"].tolist(),
            "steps": [{"new": np.diff(inputs["cumulative_sequence_length"]).tolist()}],
            "cache": {"blocks": len(inputs["key_cache"]), "columns": table.shape[1]},
            "inputs": {"block_table": {"values": table.tolist()}},
        }


OPERATOR = PagedAttention()
