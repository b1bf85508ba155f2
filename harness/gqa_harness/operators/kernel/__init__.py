"""`op: Kernel`: problems that no ONNX operator can state. Only kernel providers run them."""

import random
from collections.abc import Mapping
from typing import Any, ClassVar

from gqa_references.problem import Array, Lowering

from ...cases.document import At
from ...cases.plan import Plan
from ...cases.schema import Case
from ...judge.expected import Expectations
from ..base import Call, Operator, Output
from ..solved import PARTS
from . import lowering, planning
from .random_cases import RandomKernelCase
from .tensors import KernelInputs


class KernelOperator(Operator):
    name, domain, marker = "Kernel", "gqa_harness", "kernel"
    inputs = (
        "query", "key", "value", "key_cache", "value_cache", *planning.DERIVED,
        "q_scale", "k_scale", "v_scale", "tree_mask", *planning.TENSORS,
        "cos_cache", "sin_cache", "positions", "key_indices", "dout",
    )  # fmt: skip
    outputs: ClassVar[dict[str, Output]] = lowering.OUTPUTS
    attributes: ClassVar[dict[str, type]] = {
        **dict.fromkeys(("causal", "top_left", "latent", "lse", "replanned", "top_k"), int),
        **dict.fromkeys((*planning.ROTARY, *planning.BACKWARD), int),
        **{name: int if kind == "keys" else float for name, kind in planning.NUMBERS.items()},
        "scale": float,
        "layout": str,
        "broadcast": str,
    }
    step_inputs = KernelInputs
    kernels_only = True
    own_settings = frozenset({"heads.value"})
    setting_groups = (
        "cache.dtype cache.scales inputs.q_scale inputs.k_scale inputs.v_scale",
        "attributes.backward attributes.dsink attributes.dbias",
        "attributes.dsink inputs.sink",
        "attributes.dbias inputs.bias",
        "attributes.latent heads.value",
        "attributes.causal attributes.window_right",
        "attributes.do_rotary attributes.rotary_interleaved attributes.rotary_offset heads.rotary",
    )
    plain_features = frozenset({"append"})
    size_attributes: ClassVar[dict[str, int]] = {
        name: 1 for name, kind in planning.NUMBERS.items() if kind == "keys"
    }

    def lower(self, call: Call) -> Lowering[Expectations]:
        return lowering.lower(call)

    def plan(self, case: Case) -> Plan:
        return planning.plan(case)

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        return planning.features(case, plan)

    def idle_settings(self, case: Case) -> list[At]:
        return planning.idle_settings(case)

    def call(self, case: Case, inputs: Mapping[str, Array], traits: frozenset[str]) -> Call:
        attributes = self.attributes_of(case) | {"value_size": case.heads.value or case.heads.size}
        attributes |= {"codes": case.cache.dtype} if planning.is_requantised(case) else {}
        return Call(self, inputs, attributes, traits | ({"returns_lse"} if attributes.get("lse") else set()))

    def outputs_of(self, call: Call) -> dict[str, Output]:
        gradients = {name: Output(*PARTS[name]) for name in lowering.gradients_of(call)}
        return {
            name: each for name, each in self.outputs.items() if each.continues in ("", *call.inputs)
        } | gradients

    def cache_rows(self, case: Case, plan: Plan) -> int:
        return plan.capacity

    def draw(self, rng: random.Random) -> dict[str, Any]:
        return RandomKernelCase(rng).case()


OPERATOR = KernelOperator()
