"""What the bundled catalogue covers."""

import itertools

import pytest
from onnxruntime.capi import _pybind_state as native

from gqa_harness.case_files.coverage import PHASES
from gqa_harness.case_files.entry import MEMORY_LIMIT_GIB
from gqa_harness.faults import FAULTS
from gqa_harness.features import FEATURES
from gqa_harness.operators import OPERATORS
from gqa_harness.providers import NAMES
from gqa_harness.trials import known
from gqa_harness.trials.audit import Audit
from gqa_harness.trials.runner import Trial

CONTRIB = "GroupQueryAttention", "PagedAttention"
CODES = {"int8_cache", "int4_cache", "float8_cache"}
BOTH = {
    *CODES,
    "bfloat16",
    "packed_qkv",
    "rotary",
    "interleaved_rotary",
    "partial_rotary",
    "qk_norm",
    "scale",
}
BOTH |= {"softcap", "window", "bidirectional", "sink"}
PAIRED = {
    "gqa": BOTH
    | {"float32", "position_ids", "bias", "windowed_cache", "smooth_softmax", "query_seqlens", "output_qk"},
    "paged": BOTH | {"latent", "rotary_offset", "slot_mapping", "metadata"},
}
CLASHES = {
    "gqa": [
        CODES,
        {"float32", "bfloat16"},
        {"bidirectional", "window", "windowed_cache"},
        {"bidirectional", "query_seqlens"},
        {"windowed_cache", "output_qk"},
    ],
    "paged": [CODES, *({"latent", other} for other in ("packed_qkv", "qk_norm", "sink", "int4_cache"))],
}


def valid(entries):
    return [entry for entry in entries if not entry.case.expect and "long" not in entry.case.tags]


def test_size_and_smoke_tier(bundled):
    assert len(valid(bundled)) >= 1000
    smoke = [entry for entry in bundled if "smoke" in entry.case.tags]
    assert set().union(*(entry.features for entry in smoke)) == set(FEATURES)
    assert len(smoke) < 140
    assert sum("bfloat16" in entry.features for entry in smoke) >= len(smoke) / 5
    assert all(entry.case.why for entry in bundled)


@pytest.mark.parametrize("op", ["gqa", "paged"])
@pytest.mark.parametrize("kind", ["prompt", "chunk", "decode"])
@pytest.mark.parametrize("ragged", [False, True])
def test_every_pair_of_compatible_features_occurs(bundled, op, kind, ragged):
    seen = {
        pair
        for entry in valid(bundled)
        if {op, kind} <= entry.features and (len(set(entry.plan.steps[0].after)) > 1) == ragged
        for pair in itertools.combinations(sorted(entry.features), 2)
    }
    # A ragged chunk of GroupQueryAttention needs query_seqlens, which needs causal=1.
    features = PAIRED[op] - ({"bidirectional"} if (op, kind, ragged) == ("gqa", "chunk", True) else set())
    due = {
        pair
        for pair in itertools.combinations(sorted(features), 2)
        if not any({*pair} <= clash for clash in CLASHES[op])
    }
    assert due - seen == set()


@pytest.mark.parametrize("op", ["GroupQueryAttention", "PagedAttention"])
def test_every_part_of_the_installed_schema_is_used(bundled, op):
    (schema,) = [each for each in native.get_all_operator_schema() if each.name == op]
    assert tuple(each.name for each in schema.inputs) == OPERATORS[op].inputs
    assert tuple(each.name for each in schema.outputs) == tuple(OPERATORS[op].outputs)
    entries = [entry for entry in valid(bundled) if entry.case.op == op]
    assert set(schema.attributes) <= set().union(
        *(OPERATORS[op].attributes_of(entry.case) for entry in entries)
    )
    jobs = [Trial(entry).step(0, None, frozenset()).job for entry in entries if "smoke" in entry.case.tags]
    assert set().union(*(job.call.inputs for job in jobs)) == set(OPERATORS[op].inputs)


def test_every_shipped_known_failure_names_cases(bundled):
    listings = [
        listing for family in {name.partition(":")[0] for name in NAMES} for listing in known.shipped(family)
    ]
    assert listings
    assert known.unmatched(listings, bundled) == []


def test_every_seeded_fault_is_caught_in_every_dtype(bundled):
    audit = Audit(enough=1)
    audit.add_all([entry for entry in bundled if "long" not in entry.case.tags], seed=3, check_idle=False)
    assert audit.missed == []
    # The other faults need a feature that no case can have. test_python_call.py catches those.
    expressible = {fault.says for fault in FAULTS if any(fault.applies(entry.features) for entry in bundled)}
    assert {says for says, _ in audit.catches} == expressible
    assert len(expressible) >= 117


def test_audit_warns_of_a_feature_that_moves_nothing(harness, write):
    done = harness("audit", write("""
        steps: [{new: [9]}]
        cases:
          - {id: idle, attributes: {softcap: 5000}}
          - {id: busy, attributes: {softcap: 2}}
    """))  # fmt: skip
    assert "softcap ignored\n  float16  caught by busy\n" in done.text
    assert "cases.yaml:3: idle: softcap is on, but does not move the result" in done.text
    assert "busy: softcap" not in done.text


@pytest.mark.parametrize("op", ["GroupQueryAttention", "PagedAttention", "Attention"])
def test_every_optional_input_is_a_constant_in_some_case(bundled, op):
    entries = [entry for entry in valid(bundled) if entry.case.op == op and "initializer" in entry.features]
    constant = {
        name for entry in entries for name in entry.case.inputs if entry.case.source_of(name) == "initializer"
    }
    always_fed = {
        "query",
        "Q",
        "K",
        "V",
        "key_cache",
        "value_cache",
        "cumulative_sequence_length",
        "past_seqlens",
    }
    assert set(OPERATORS[op].inputs) - constant - always_fed == set()


@pytest.mark.parametrize("op", ["GroupQueryAttention", "PagedAttention", "Kernel"])
def test_nan_padding_meets_every_feature_in_every_phase(bundled, op):
    entries = [entry for entry in valid(bundled) if entry.case.op == op and entry.case.level == "required"]
    due = {
        (name, phase)
        for entry in entries
        for name in entry.fitted
        for phase in PHASES
        if f"-{phase}[" in entry.case.id
    }
    padded = [entry.features for entry in entries if "nan_padding" in entry.features]
    missing = {name for name, phase in due if not any({name, phase} <= each | {"plain"} for each in padded)}
    # Integer codes hold no NaN, a write to another slot leaves a row that is read, and a growing cache that
    # takes a chunk has no spare row. Gradients cannot go with such padding.
    codes = {"int8_cache", "int4_cache", "float4_cache", "per_channel_scales", "block_scales"}
    assert missing <= codes | {"slot_mapping", "growing_cache", "backward", "dsink", "dbias"}


def test_a_replay_crosses_the_edge_of_a_window_and_of_a_page(bundled):
    replays = [entry for entry in bundled if "graph_capture" in entry.features]
    spans = [(entry, entry.plan.steps[0].after[0], entry.plan.steps[-1].after[0]) for entry in replays]
    assert {entry.case.op for entry, first, last in spans if first <= entry.plan.window < last} >= set(
        CONTRIB
    )
    for edge in (16, 256, 4096):
        assert {entry.case.op for entry, first, last in spans if first <= edge < last} == {
            *CONTRIB,
            "Attention",
        }


def test_the_long_tier_has_masks_past_2_to_the_31_within_the_memory_limit(bundled):
    masked = [entry for entry in bundled if "long" in entry.case.tags and entry.features & {"mask", "bias"}]
    large = [e for e in masked if e.case.heads.query * e.plan.steps[0].rows * e.plan.longest > 2**31 + 2**26]
    assert {entry.case.op for entry in large} == {"GroupQueryAttention", "Attention", "Kernel"}
    assert all(entry.gib(MEMORY_LIMIT_GIB) <= MEMORY_LIMIT_GIB for entry in large)
