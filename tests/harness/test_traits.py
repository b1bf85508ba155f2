"""A provider is held to the schema, and to no more unless it declares so."""

import numpy as np
import pytest
from stand_ins import StandIn, entry_of, refuse

from gqa_harness.case_files import catalogue
from gqa_harness.cases.traits import TRAITS
from gqa_harness.judge.outcome import Ran, Stopped
from gqa_harness.trials.runner import Trial
from gqa_references import ContractError, Conventions, group_query_attention, paged_attention

PAGED = "op: PagedAttention, cache: {blocks: 4, columns: 3}, past: [36], steps: [{new: [2]}]"


def verdict(entry, provider):
    return Trial(entry, diagnose=False).run(provider).verdict


def shipped(file, case):
    (entry,) = catalogue.load(catalogue.BUNDLED / file, [case])
    return entry


def crash(job, outputs):
    raise Stopped("crash", "SIGSEGV")


@pytest.mark.parametrize(
    ("inputs", "trait"),
    [
        ("block_table: {values: [[3, 4, 2]]}", "sanitises"),
        ("block_table: {values: [[3, -2, 2]]}", "sanitises"),
        ("block_table: {values: [[3, 1]]}", "sanitises"),
        ("past_seqlens: {fill: -1}", "sanitises"),
        ("past_seqlens: {values: [47]}", "sanitises"),
        ("slot_mapping: {values: [0, 64]}", "sanitises"),
        ("cumulative_sequence_length: {values: [1, 2]}", "sanitises"),
        ("block_table: {values: [[3, -1, 2]]}", "masks_unmapped"),
        ("block_table: {values: [[3, 1, -1]]}", "masks_unmapped"),
    ],
)
def test_bad_indices_are_tried_only_where_their_repair_is_declared(inputs, trait):
    entry = entry_of(f"{PAGED}, inputs: {{{inputs}}}")
    assert verdict(entry, StandIn(crash, TRAITS.keys() - {trait})) == "unsupported"
    assert verdict(entry, StandIn(crash, {trait})) == "crash"


@pytest.mark.parametrize(
    "settings",
    [
        "inputs: {block_table: {values: [[3, 1, 2, -1]]}}",
        "inputs: {block_table: {values: [[-1, -1, 2]]}}, attributes: {local_window_size: 5}",
        "inputs: {slot_mapping: {values: [-1, 63]}, past_seqlens: {values: [46]}}",
    ],
)
def test_a_legal_minus_1_binds_every_provider(settings):
    assert verdict(entry_of(f"{PAGED}, {settings}"), StandIn(refuse)) == "refused"


@pytest.mark.parametrize(
    ("file", "case", "elsewhere"),
    [
        ("paged/rejections.yaml", "paged-bad-cache[small_blocks]", "unsupported"),
        ("paged/rejections.yaml", "paged-bad-qkv[odd_size]", "unsupported"),
        ("gqa/rejections.yaml", "bad-heads[odd_size]", "unsupported"),
        ("gqa/rejections.yaml", "bad-heads[uneven_groups]", "accepted"),
        ("gqa/rejections.yaml", "bad-query-seqlens[total_below_rows]", "accepted"),
    ],
)
def test_a_limit_of_onnx_runtime_binds_no_other_engine(file, case, elsewhere):
    entry = shipped(file, case)
    assert verdict(entry, StandIn()) == elsewhere
    assert verdict(entry, StandIn(traits={"ort_checks"})) == "accepted"
    assert verdict(entry, StandIn(crash)) == "crash"
    assert (
        verdict(entry, StandIn(lambda job, outputs: Ran({}, damaged=("changed its input key",))))
        == "accepted"
    )


@pytest.mark.parametrize(
    ("inputs", "trait"),
    [
        ("seqlens_k: {shape: [1, 2, 1]}", "ort_checks"),
        ("seqlens_k: {shape: [1, 2]}", "ort_checks"),
        ("query_seqlens: {}", "takes_query_seqlens"),
        ("q_norm_weight: {}", "takes_qk_norm"),
        ("seqlens_k: {shape: [2, 1]}", None),
    ],
)
def test_what_the_schema_lets_a_provider_refuse_must_still_be_right_if_it_runs(inputs, trait):
    entry = entry_of(f"steps: [{{new: [3, 3]}}], inputs: {{{inputs}}}")
    assert verdict(entry, StandIn(refuse)) == ("unsupported" if trait else "refused")
    assert verdict(entry, StandIn(refuse, {trait})) == "refused"
    assert verdict(entry, StandIn()) == "pass"
    assert (
        verdict(entry, StandIn(lambda job, outputs: Ran(outputs | {"output": -outputs["output"]}))) == "wrong"
    )


def rotated_keys(entry, ids, **keywords):
    step = Trial(entry).step(0, None, frozenset())
    inputs = {**step.call.inputs, "position_ids": np.array(ids)}
    return group_query_attention(inputs, step.call.attributes, **keywords).key_cache.stored


def test_a_first_prompt_uses_only_the_first_position_id_unless_declared_otherwise():
    ids, counted = [[5, 1, 9], [2, 7, 3]], [[5, 6, 7], [5, 6, 7]]
    entry = entry_of(
        f"steps: [{{new: [3, 3]}}], attributes: {{do_rotary: 1}}, inputs: {{position_ids: {{values: {ids}}}}}"
    )
    by_schema = rotated_keys(entry, counted, conventions=Conventions(prompt_base_position=False))
    assert np.array_equal(rotated_keys(entry, ids), by_schema)
    follower = lambda job, outputs: Ran(outputs | {"present_key": by_schema})  # noqa: E731
    assert verdict(entry, StandIn(follower)) == "pass"
    assert verdict(entry, StandIn(follower, {"prompt_base_position"})) == "pass"
    assert verdict(entry, StandIn(follower, {"reads_prompt_positions"})) == "wrong"


def test_a_case_may_still_need_the_schemas_rule_by_name():
    entry = entry_of("needs: [prompt_base_position], steps: [{new: [2]}]")
    assert verdict(entry, StandIn()) == "pass"
    assert verdict(entry, StandIn(traits={"reads_prompt_positions"})) == "unsupported"


@pytest.mark.parametrize(
    ("op", "reference", "attribute"),
    [
        ("GroupQueryAttention", group_query_attention, "rotary_offset"),
        ("PagedAttention", paged_attention, "q_norm_epsilon"),
        ("PagedAttention", paged_attention, "k_norm_epsilon"),
    ],
)
def test_a_reference_takes_no_attribute_of_the_other_operator(op, reference, attribute):
    call = Trial(entry_of(f"op: {op}, steps: [{{new: [2]}}]")).step(0, None, frozenset()).call
    with pytest.raises(ContractError, match=f"has no attribute {attribute}"):
        reference(call.inputs, {**call.attributes, attribute: 8})
