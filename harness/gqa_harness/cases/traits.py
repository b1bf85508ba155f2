"""Points on which right implementations differ. A provider declares those that hold for it.

One that declares nothing is held to the operator's schema, and to no more.
"""

from collections.abc import Iterable

from gqa_references.arithmetic import KINDS

TRAITS = {
    "fresh_prompt": "a first prompt attends to its keys and values before they are quantised",
    "prompt_base_position": "a first prompt counts up from position_ids[0, 0] in every entry",
    "reads_prompt_positions": "a first prompt reads every element of position_ids, as later steps do",
    "checks_values": "lengths and positions are read on the host, and refused when out of range",
    "checks_attributes": "a window of 0 and a norm's epsilon that is not positive are refused",
    "sanitises": "block ids, slots and lengths that are out of range are made harmless",
    "masks_unmapped": "keys under a block id of -1 are masked, and a write there is dropped",
    "ort_checks": "where the schema does not ask it, ONNX Runtime's limits and leniencies are kept",
    "takes_query_seqlens": "query_seqlens is taken, which the schema lets all but CPU and CUDA refuse",
    "takes_qk_norm": "the norm weights are taken, which the schema lets all but CUDA and WebGPU refuse",
    "returns_lse": "the log-sum-exp is returned too, in every case",
    "merges": "the log-sum-exp of a row that sees no key is minus infinity",
    "finite_padding": "rows of a cache that are not in use must hold finite numbers",
    "own_wording": "refusals are not in ONNX Runtime's words, so a case's error text cannot be matched",
    **KINDS,  # declared arithmetic
    "contrib_float32_logits": "float32_logits holds, but only for the operators of com.microsoft",
}
# A case that needs one of these runs without it too, since a crash or a wrong value is a fault anywhere.
# Only these verdicts are then no fault.
WAIVED = {
    "ort_checks": ("accepted", "refused"),
    "takes_query_seqlens": ("refused",),
    "takes_qk_norm": ("refused",),
}


def in_domain(declared: frozenset[str], domain: str) -> frozenset[str]:
    """The traits that hold for an operator of this ONNX domain."""
    contrib = domain == "com.microsoft" and "contrib_float32_logits" in declared
    return declared | {"float32_logits"} if contrib else declared


def lacking(needed: Iterable[str], declared: frozenset[str]) -> list[str]:
    """`prompt_base_position` is the schema's rule, so it holds unless the other one is declared."""
    held = declared if "reads_prompt_positions" in declared else declared | {"prompt_base_position"}
    return [trait for trait in needed if trait not in held]
