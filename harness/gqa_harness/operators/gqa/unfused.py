"""GroupQueryAttention with `graph.rotary`: RotaryEmbedding nodes do the work of `do_rotary`.

The outputs must be the same. With `graph.projections` it is the pattern that ONNX Runtime fuses.
"""

from dataclasses import replace

import numpy as np

from ...cases.document import At
from ...cases.schema import Case
from ...models.graph import GraphBuilder
from ..base import Call

ROTARY_INPUTS = ("cos_cache", "sin_cache", "position_ids")


def check(case: Case) -> None:
    graph = case.graph
    if graph.opset and not graph.rotary:
        raise At("here `opset` only chooses the standard RotaryEmbedding for `rotary`", "graph", "opset")
    if not (graph.rotary or graph.projections):
        return
    if graph.packed_qkv or not all(step.append for step in case.steps):
        raise At("`rotary` and `projections` need Q, K and V apart, and of one length", "graph")
    if graph.rotary and (case.attributes.get("do_rotary") != 1 or case.expect):
        raise At("the nodes stand in for `do_rotary: 1` in a valid case", "graph", "rotary")
    if graph.rotary and (case.names("q_norm_weight") or case.names("k_norm_weight")):
        raise At("the node's norm cannot come before a rotation outside it", "graph", "rotary")


def rotate_outside(
    graph: GraphBuilder, case: Case, call: Call, inputs: dict[str, str]
) -> tuple[Call, dict[str, str]]:
    """Adds the two nodes. Returns the call and the inputs that are left for the attention node."""
    positions = inputs.get("position_ids") or _feed_positions(graph, case, call)
    tables = inputs["cos_cache"], inputs["sin_cache"]
    attributes = {"interleaved": call.attributes.get("rotary_interleaved", 0)}
    if case.heads.rotary:
        attributes["rotary_embedding_dim"] = case.heads.rotary
    if case.graph.opset:
        graph.opsets[""] = case.graph.opset
    # The standard operator and the contrib one take their inputs in different orders.
    domain, others = (
        ("", (*tables, positions)) if case.graph.opset else (call.operator.domain, (positions, *tables))
    )
    left = {name: wire for name, wire in inputs.items() if name not in ROTARY_INPUTS}
    for name, heads in ("query", case.heads.query), ("key", case.heads.kv):
        own = attributes | {"num_heads": heads, "domain": domain}
        left[name] = graph.tested_node(
            "RotaryEmbedding", (inputs[name], *others), f"{name}_rotated", f"rotate_{name}", **own
        )
    plain = {
        name: x for name, x in call.attributes.items() if name not in ("do_rotary", "rotary_interleaved")
    }
    return replace(call, attributes=plain), left


def _feed_positions(graph: GraphBuilder, case: Case, call: Call) -> str:
    """Those that `do_rotary` takes from the lengths."""
    (problem, *_), (batch, rows, _) = call.operator.lower(call).problems, call.inputs["query"].shape
    assert problem.rotary
    positions = np.zeros((batch, rows), np.int64)
    positions[np.arange(rows) < problem.query_lengths[:, None]] = problem.rotary.positions
    fixed = case.graph.dims == "literal" or case.graph.capture
    return graph.feed("position_ids", positions, (batch, rows if fixed else "positions"))
