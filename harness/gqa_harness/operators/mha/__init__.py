"""`com.microsoft.MultiHeadAttention`, as of ONNX Runtime 1.32. See docs/mha.md."""

import random
from collections.abc import Mapping
from typing import Any, ClassVar

from onnx import NodeProto

from gqa_references.problem import Array, Lowering

from ...cases.document import At
from ...cases.plan import Plan
from ...cases.schema import Case
from ...judge.expected import MERGED, Expectations
from ...models.scope import Scope
from ..base import Call, Hints, Operator, Output
from . import lowering, plan, usage
from .node_reader import MhaNodeReader
from .random_cases import RandomMhaCase
from .tensors import MhaInputs

CACHE_AXES = ("batch", "head", "row", "channel")
# Declared for the kernels of GroupQueryAttention and PagedAttention. This operator's round their logits.
FOREIGN_TRAITS = frozenset({"contrib_float32_logits"})


class MultiHeadAttention(Operator):
    name, domain, marker = "MultiHeadAttention", "com.microsoft", "mha"
    inputs = (
        "query", "key", "value", "bias", "key_padding_mask", "attention_bias", "past_key", "past_value",
        "past_sequence_length", "cache_indirection",
    )  # fmt: skip
    outputs: ClassVar[dict[str, Output]] = {
        "output": Output("output", ("batch", "token", MERGED), optional=False),
        "present_key": Output("cache", CACHE_AXES, continues="past_key"),
        "present_value": Output("cache", CACHE_AXES, continues="past_value"),
        "qk": Output("scores", ("batch", "head", "token", "key")),
    }
    attributes: ClassVar[dict[str, type]] = {
        "num_heads": int, "unidirectional": int, "scale": float, "mask_filter_value": float,
    }  # fmt: skip
    step_inputs = MhaInputs
    host_inputs = frozenset({"past_sequence_length"})
    own_settings = frozenset({"heads.value", "data.mask", "graph.outputs"})
    setting_groups = (
        "inputs.key_padding_mask data.mask attributes.mask_filter_value",
        "cache.mode cache.capacity cache.shared inputs.cache_indirection",
    )
    plain_features = frozenset({"bidirectional"})

    def lower(self, call: Call) -> Lowering[Expectations]:
        return lowering.lower(call)

    def plan(self, case: Case) -> Plan:
        return plan.plan(case)

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        return usage.features(case, plan)

    def idle_settings(self, case: Case) -> list[At]:
        return plan.idle_settings(case)

    def implied_attributes(self, case: Case) -> dict[str, Any]:
        return {"num_heads": case.heads.query}

    def call(self, case: Case, inputs: Mapping[str, Array], traits: frozenset[str]) -> Call:
        return Call(
            self, inputs, self.attributes_of(case), traits - FOREIGN_TRAITS, None, plan.outputs_of(case)
        )

    def outputs_of(self, call: Call) -> dict[str, Output]:
        return {name: output for name, output in self.outputs.items() if name in call.outputs}

    def changing_axes(self, case: Case, name: str) -> dict[int, str]:
        if name in ("key", "value"):
            return {2 if plan.form_of(case) == "heads_first_kv" else 1: "kv_sequence"}
        if name in self.caches.values():
            return {2: "past"} if case.cache.mode == "growing" else {}
        if name == "key_padding_mask":
            return {"padding_mask": {1: "total"}, "mask": {1: "sequence", 2: "total"}}.get(
                plan.mask_of(case), {}
            )
        return {"query": {1: "sequence"}, "attention_bias": {2: "sequence", 3: "total"}}.get(name, {})

    def draw(self, rng: random.Random) -> dict[str, Any]:
        return RandomMhaCase(rng).case()

    def case_of(self, node: NodeProto, scope: Scope, hints: Hints) -> dict[str, Any]:
        return MhaNodeReader(self, node, scope, hints).case()

    def step_of(self, call: Call) -> dict[str, Any]:
        query, key, _ = lowering.qkv(call)
        (batch, rows, *_), keys, past = query.shape, key.shape[1], lowering.past_length(call)
        step = {"new": [keys] * batch, "rows": None if rows == keys else rows}
        return {"past": [past] * batch if past else None, "steps": [step]}


OPERATOR = MultiHeadAttention()
