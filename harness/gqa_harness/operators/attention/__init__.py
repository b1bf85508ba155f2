"""The standard ONNX `Attention`, opsets 23 to 25, alone or in a decoder block. See docs/attention.md."""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from onnx import NodeProto

from gqa_references.problem import Array, Lowering

from ...cases.document import At
from ...cases.plan import Plan
from ...cases.schema import Case
from ...judge.expected import MERGED, Expectations
from ...models.graph import GraphBuilder
from ...models.scope import Scope
from ..base import OWN_SETTINGS, Call, Hints, Operator, Output
from . import lowering, names, nodes, plan, usage
from .node_reader import AttentionNodeReader
from .random_cases import RandomAttentionCase
from .tensors import AttentionInputs


class Attention(Operator):
    name, domain, marker = "Attention", "", "attention"
    inputs = (*names.NODE_INPUTS, *names.ROTARY_INPUTS, *names.SCATTER_INPUTS)
    outputs: ClassVar[dict[str, Output]] = names.OUTPUTS
    attributes: ClassVar[dict[str, type]] = (
        names.NODE_ATTRIBUTES | names.ROTARY_ATTRIBUTES | names.SCATTER_ATTRIBUTES
    )
    step_inputs = AttentionInputs
    dtypes = (*Operator.dtypes, "float64")
    own_settings = frozenset(OWN_SETTINGS)
    setting_groups = (
        "graph.rotary heads.rotary attributes.interleaved inputs.position_ids "
        "inputs.cos_cache inputs.sin_cache",
        "inputs.attn_mask data.mask",
        "cache.scatter cache.shared graph.capture graph.producers attributes.axis inputs.write_indices",
        "graph.rank graph.consumer",
        "graph.opset attributes.left_window_size attributes.right_window_size",
        "attributes.qk_matmul_output_mode graph.omit",
    )
    plain_features = frozenset({"opset_23", "bidirectional"})
    size_attributes: ClassVar[dict[str, int]] = dict.fromkeys(names.WINDOW, 1)

    def lower(self, call: Call) -> Lowering[Expectations]:
        return lowering.lower(call)

    def plan(self, case: Case) -> Plan:
        return plan.plan(case)

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        return usage.features(case, plan)

    def idle_settings(self, case: Case) -> list[At]:
        return plan.idle_settings(case)

    def implied_attributes(self, case: Case) -> dict[str, Any]:
        heads, rotary, implied = case.heads, case.graph.rotary, dict[str, Any]()
        if case.graph.rank == 3:
            implied |= {"q_num_heads": heads.query, "kv_num_heads": heads.kv}
            implied["num_heads"] = heads.query if rotary else None
        implied["rotary_embedding_dim"] = heads.rotary if rotary else None
        implied["mode"] = "circular" if case.cache.scatter == "circular" else None
        return implied

    def call(self, case: Case, inputs: Mapping[str, Array], traits: frozenset[str]) -> Call:
        return Call(
            self, inputs, self.attributes_of(case), traits, plan.opset_of(case), plan.outputs_of(case)
        )

    def outputs_of(self, call: Call) -> dict[str, Output]:
        outputs = {name: output for name, output in self.outputs.items() if name in call.outputs}
        rank = call.inputs["Q"].ndim if "Q" in call.inputs else 4
        axes: dict[str, tuple[str, ...]] = {}
        if rank == 3:
            axes = {"Y": ("batch", "token", MERGED), **dict.fromkeys(names.UPDATED, ("batch", "row", MERGED))}
        elif names.rows_first(rank, call.attributes.get("axis")):
            axes = dict.fromkeys(names.UPDATED, ("batch", "row", "head", "channel"))
        return {name: replace(output, axes=axes.get(name, output.axes)) for name, output in outputs.items()}

    def changing_axes(self, case: Case, name: str) -> dict[int, str]:
        # For a symbolic length of K, onnx infers scores of length 0, and ONNX Runtime then refuses a buffer
        # of the right size. Only `dims: symbolic` shows that, so that it does not hide the scores' values.
        if names.SCORES in plan.outputs_of(case):
            return {}
        tokens, static = case.graph.rank - 2, case.cache.mode == "static"
        if name == "attn_mask":
            return _changing_mask_axes(case)
        if name in ("K", "V"):
            return {} if static and not case.cache.scatter else {tokens: "kv_sequence"}
        if name in ("cos_cache", "sin_cache") and "position_ids" in case.inputs:
            return {} if case.names("position_ids") else {1: "sequence"}
        past = dict.fromkeys(("past_key", "past_value"), {2: "past"})  # noqa: RUF024
        return {"Q": {tokens: "sequence"}, "position_ids": {1: "sequence"}, **past}.get(name, {})

    def add_node(
        self, graph: GraphBuilder, case: Case, call: Call, inputs: dict[str, str], outputs: dict[str, str]
    ) -> None:
        nodes.add_block(graph, call, inputs, outputs)

    def draw(self, rng: random.Random) -> dict[str, Any]:
        return RandomAttentionCase(rng).case()

    def case_of(self, node: NodeProto, scope: Scope, hints: Hints) -> dict[str, Any]:
        return AttentionNodeReader(self, node, scope, hints).case()

    def step_of(self, call: Call) -> dict[str, Any]:
        (batch, *_, rows, _), keys = call.inputs["Q"].shape, call.inputs["K"].shape[-2]
        held = call.inputs["past_key"].shape[2] if "past_key" in call.inputs else 0
        past, new = [held] * batch, [keys] * batch
        if "nonpad_kv_seqlen" in call.inputs:
            lengths = call.inputs["nonpad_kv_seqlen"].tolist()
            past, new = [max(n - rows, 0) for n in lengths], [min(n, rows) for n in lengths]
        step = {"new": new, "rows": None if rows == max(new) else rows}
        return {"past": past if any(past) else None, "steps": [step]}


def _changing_mask_axes(case: Case) -> dict[int, str]:
    """The last two, unless the case states their sizes."""
    given = case.inputs.get("attn_mask")
    if not given or given.values is not None:
        return {}
    shape = (None,) * 4 if given.shape is None else given.shape
    fixed_width = case.cache.mode == "static" and not case.data.mask.short
    axes = {len(shape) - 2: "sequence"} | ({} if fixed_width else {len(shape) - 1: "mask_columns"})
    return {axis: name for axis, name in axes.items() if axis >= 0 and shape[axis] is None}


OPERATOR = Attention()
