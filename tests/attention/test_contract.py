"""The lowering against answers worked out by hand, and against onnx's function body."""

import math

import function_body
import numpy as np
import onnx
import pytest

from gqa_harness.judge.compare import compare
from gqa_harness.operators import OPERATORS
from gqa_harness.operators.attention import names
from gqa_harness.operators.base import exact_outputs
from gqa_harness.trials.runner import Trial

FLAT = "dtype: float32, heads: {query: 1, kv: 1, size: 1}"
ONE_COLUMN = "attributes: {}, inputs: {attn_mask: {values: [[true], [false]]}}, steps: [{new: 2}]"
INF = math.inf


def first_step(entry):
    return Trial(entry, reference="numpy").step(0, None, frozenset())


def visible_keys(load, keys):
    """Each query's row of the weights, as text."""
    entry = load(f"{FLAT}, {keys}".replace("attributes: {", "attributes: {qk_matmul_output_mode: 3, "))
    weights = exact_outputs(first_step(entry).expected)["qk_matmul_output"]
    return " ".join("".join("x" if weight else "." for weight in row) for row in weights[0, 0])


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ("attributes: {is_causal: 1}, cache: {mode: none}, steps: [{new: 4, rows: 2}]", "x... xx.."),
        ("attributes: {is_causal: 1}, past: 1, steps: [{new: 3, rows: 2}]", "xx.. xxx."),
        (
            "attributes: {is_causal: 1}, cache: {mode: static, capacity: 5}, past: 2, steps: [{new: 2}]",
            "xxx.. xxxx.",
        ),
        (
            "attributes: {is_causal: 1}, cache: {mode: static, capacity: 3}, steps: [{new: 2, rows: 3}]",
            "... x.. xx.",
        ),
        ("attributes: {left_window_size: 1, right_window_size: 1}, steps: [{new: 4}]", "xx.. xxx. .xxx ..xx"),
        ("attributes: {is_causal: 1, right_window_size: 2}, steps: [{new: 2}]", "x. xx"),
        ("attributes: {right_window_size: 0}, steps: [{new: 2}]", "x. xx"),
        (f"{ONE_COLUMN}, graph: {{opset: 23}}", "xx .."),
        (f"{ONE_COLUMN}, graph: {{opset: 24}}", "x. .."),
    ],
)
def test_which_keys_a_query_sees(load, keys, rows):
    assert visible_keys(load, keys) == rows


@pytest.mark.parametrize(
    ("mode", "scores"),
    [
        (0, [3, 6, 9]),
        (1, [2 * math.tanh(x) for x in (1.5, 3, 4.5)]),
        (2, [2 * math.tanh(1.5) + 1, -INF, -INF]),
        (3, [1, 0, 0]),
    ],
)
def test_score_modes(load, mode, scores):
    entry = load(f"""{FLAT}, cache: {{mode: none}}, steps: [{{new: 3, rows: 1}}],
        attributes: {{is_causal: 1, scale: 1.5, softcap: 2, qk_matmul_output_mode: {mode}}},
        inputs: {{Q: {{fill: 2}}, K: {{values: [[[[1], [2], [3]]]]}},
                 attn_mask: {{values: [1, 0, -.inf]}}}}""")
    np.testing.assert_allclose(first_step(entry).expected["qk_matmul_output"].values.ravel(), scores)


def test_a_ring_wraps_its_rows(load):
    entry = load(f"""{FLAT}, cache: {{mode: static, scatter: circular, capacity: 3}}, past: 5,
        steps: [{{new: 2}}],
        inputs: {{K: {{values: [[[[7], [8]]]]}}, key_cache: {{values: [[[[1], [2], [3]]]]}}}}""")
    assert exact_outputs(first_step(entry).expected)["updated_key_cache"].ravel().tolist() == [8, 2, 7]


def test_float64_is_held_to_more_than_float32_if_the_root_of_the_scale_is_exact(load):
    def passes_in_float32(scale):
        expected = first_step(
            load(f"dtype: float64, attributes: {{scale: {scale}}}, steps: [{{new: 5}}]")
        ).expected
        outputs = exact_outputs(expected)
        return (
            compare(expected, outputs | {"Y": outputs["Y"].astype(np.float32).astype(np.float64)}).ratio <= 1
        )

    assert not passes_in_float32(0.25)
    assert passes_in_float32(0.125)


def test_the_function_body_passes(attention_cases):
    """One case in twelve, and every small written case."""
    required = [
        entry for entry in attention_cases if not entry.case.expect and entry.case.level == "required"
    ]
    small = [entry for entry in required if entry.footprint < 2**20]
    chosen = {
        entry.case.id: entry for entry in (*small[::12], *{(e.path, e.line): e for e in small}.values())
    }
    assert len(chosen) > 150
    for entry in chosen.values():
        step = first_step(entry)
        assert compare(step.expected, function_body.run(step.job)).ratio <= 1, entry.case.id


def test_valid_cases_are_valid_models(attention_cases):
    for entry in attention_cases:
        if "smoke" in entry.case.tags and "rejection" not in entry.features:
            onnx.checker.check_model(first_step(entry).job.model, full_check=True)


def test_every_rejection_breaks_a_rule_that_the_reference_knows(attention_cases):
    rules = {
        entry.case.id: first_step(entry).invalid for entry in attention_cases if "rejection" in entry.features
    }
    assert [case for case, rule in rules.items() if rule in ("", "the case expects a refusal")] == []
    assert len(set(rules.values())) >= 55


def test_every_part_of_the_installed_schemas_is_used(attention_cases):
    attention, rotary, scatter = map(onnx.defs.get_schema, ("Attention", "RotaryEmbedding", "TensorScatter"))
    assert attention.since_version == names.OPSETS[-1]
    assert tuple(each.name for each in attention.inputs) == names.NODE_INPUTS
    assert tuple(each.name for each in attention.outputs) == names.NODE_OUTPUTS
    valid = [entry for entry in attention_cases if "rejection" not in entry.features]
    operator = OPERATORS["Attention"]
    used = set().union(*(operator.attributes_of(entry.case) for entry in valid))
    assert used == {*attention.attributes, *rotary.attributes, *scatter.attributes}
    smoke = [entry for entry in valid if "smoke" in entry.case.tags]
    assert set().union(*(first_step(entry).call.inputs for entry in smoke)) == set(operator.inputs)
