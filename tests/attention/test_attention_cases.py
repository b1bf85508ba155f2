"""What the keys of an Attention case do, and what a user is told when they do not fit."""

import itertools

import onnx
import pytest

from gqa_harness.errors import UserError
from gqa_harness.operators.base import exact_outputs
from gqa_harness.trials.runner import Trial

STEP = "steps: [{new: [3]}]"


def model_of(entry):
    return onnx.load_from_string(Trial(entry).step(0, None, frozenset()).job.model)


@pytest.mark.parametrize(
    ("keys", "opset"),
    [
        ("", 23),
        ("cache: {mode: static},", 24),
        ("inputs: {attn_mask: {}}, data: {mask: {short: true}},", 24),
        ("attributes: {left_window_size: 1},", 25),
        ("graph: {opset: 25},", 25),
    ],
)
def test_the_opset_is_the_oldest_that_will_do(load, keys, opset):
    assert [(each.domain, each.version) for each in model_of(load(keys + STEP)).opset_import] == [("", opset)]


def test_the_block_has_the_nodes_of_an_export(load):
    entry = load(f"graph: {{rotary: true}}, cache: {{mode: static, scatter: linear}}, {STEP}")
    job = Trial(entry).step(0, None, frozenset()).job
    nodes = model_of(entry).graph.node
    assert [node.op_type for node in nodes] == [*["RotaryEmbedding"] * 2, *["TensorScatter"] * 2, "Attention"]
    assert set(job.placed) == {node.name for node in nodes}
    assert list(job.outputs) == ["Y", "updated_key_cache", "updated_value_cache"]


@pytest.mark.parametrize(("opset", "domain"), [("null", "com.microsoft"), (23, "")])
def test_the_fusable_pattern_rotates_outside_the_node(load, cpu, opset, domain):
    entry = load(
        f"""attributes: {{do_rotary: 1, rotary_interleaved: 1}}, steps: [{{new: [5, 2]}}, {{new: [1, 1]}}],
        graph: {{rotary: true, projections: true, opset: {opset}}}""",
        op="GroupQueryAttention",
    )
    *before, node = model_of(entry).graph.node
    assert [(each.op_type, each.domain) for each in before] == [("MatMul", "")] * 3 + [
        ("RotaryEmbedding", domain)
    ] * 2
    assert {each.name for each in node.attribute} == {"num_heads", "kv_num_heads"}
    assert Trial(entry).run(cpu).verdict == "pass"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (f"cache: {{mode: windowed}}, {STEP}", "`mode: static` with `scatter: circular`"),
        (f"cache: {{dtype: int8}}, {STEP}", "no quantised or paged cache"),
        (f"cache: {{scatter: linear}}, {STEP}", "need `mode: static`"),
        (f"cache: {{mode: static, shared: true}}, {STEP}", "`shared` needs `scatter`"),
        (f"cache: {{mode: static, capacity: 2}}, {STEP}", "3 rows, which do not fit"),
        (f"cache: {{mode: none}}, past: 2, {STEP}", "`rows` gives Q another length"),
        ("steps: [{new: [3, 2]}]", "only a static cache can have entries of different lengths"),
        ("steps: [{new: [0]}]", "a step needs a query"),
        ("graph: {rotary: true}, steps: [{new: 3, rows: 2}]", "need the same length"),
        (f"graph: {{opset: 22}}, {STEP}", "graph.opset"),
        (f"graph: {{outputs: [present]}}, {STEP}", "present_key"),
        (f"attributes: {{causal: 1}}, {STEP}", "is_causal"),
        (f"graph: {{projections: true}}, inputs: {{Q: {{source: computed}}}}, {STEP}", "with `projections`"),
        (
            f"graph: {{opset: 24}}, attributes: {{left_window_size: 1}}, {STEP}",
            "needs opset 25. If it is meant to",
        ),
        (
            f"inputs: {{attn_mask: {{shape: [3, 2]}}}}, {STEP}",
            "does not broadcast to [1, 4, 3, 3] at opset 23",
        ),
    ],
)
def test_a_mistake_is_named(load, keys, cause):
    with pytest.raises(UserError, match=r"mine\.yaml:3") as error:
        model_of(load(keys))
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("dtype: float64", "takes only float32, float16, bfloat16"),
        ("heads: {value: 8}", "has no such setting"),
        ("data: {mask: {short: true}}", "has no such setting"),
        ("inputs: {value: {dtype: float32}}", "fixed types"),
        ("graph: {rotary: true}", "stand in for `do_rotary: 1`"),
    ],
)
def test_other_operators_refuse_what_they_lack(load, keys, cause):
    with pytest.raises(UserError, match=cause):
        load(f"{keys}, {STEP}", op="GroupQueryAttention")


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ("heads: {rotary: 8}", ("heads", "rotary")),
        ("attributes: {interleaved: 1}", ("attributes", "interleaved")),
        ("attributes: {axis: 1}", ("attributes", "axis")),
        ("data: {mask: {empty_rows: true}}", ("data", "mask")),
        ("data: {mask: {lowest: true}}, inputs: {attn_mask: {dtype: bool}}", ("data", "mask", "lowest")),
        ("cache: {block_size: 32}", ("cache", "block_size")),
    ],
)
def test_an_idle_setting_is_reported(load, keys, place):
    entry = load(f"{keys}, {STEP}")
    assert [tuple(each.path) for each in entry.operator.idle_settings(entry.case)] == [place]


def test_a_case_has_the_feature_empty_rows_just_if_a_row_is_empty(attention_cases):
    small = [entry for entry in attention_cases if entry.work < 50_000 and "rejection" not in entry.features]
    seen = set()
    for entry in small[::3]:
        trial, caches, empty = Trial(entry), None, False
        for index in range(len(entry.plan.steps)):
            step = trial.step(index, caches, frozenset())
            empty |= not step.expected["Y"].values.any(axis=-1).all()
            caches = step.carry(exact_outputs(step.expected))
        spelled_values = entry.case.spelled_out("V")  # which may be zeros
        assert spelled_values or empty == ("empty_rows" in entry.features), entry.case.id
        seen.add(empty)
    assert seen == {True, False}


PAIRED = (
    "bfloat16", "rank_3", "bidirectional", "mask", "bias", "short_mask", "empty_rows", "window",
    "window_right", "scale", "softcap", "value_size", "output_qk", "softmax_precision", "rotary",
)  # fmt: skip


@pytest.mark.parametrize("phase", ["prompt", "chunk", "decode"])
def test_every_pair_of_features_occurs(attention_cases, phase):
    kinds = {entry.features for entry in attention_cases if phase in entry.features and not entry.case.expect}
    missing = {
        pair for pair in itertools.combinations(PAIRED, 2) if not any(each >= {*pair} for each in kinds)
    }
    assert missing <= {("mask", "bias"), ("short_mask", "empty_rows")}  # one input, and one design of it
