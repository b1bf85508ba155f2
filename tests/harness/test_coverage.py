"""The catalogue at real sizes: what it covers, and the means by which it is derived."""

import itertools
import os
import random

import pytest

from gqa_harness import providers
from gqa_harness.case_files import catalogue, coverage, grid
from gqa_harness.case_files.coverage import Coverage
from gqa_harness.errors import UserError
from gqa_harness.faults.corners import CORNERS
from gqa_harness.fuzzing import generate
from gqa_harness.operators import OPERATORS
from gqa_harness.trials.audit import Audit, Seeded
from gqa_harness.trials.runner import Trial


def default_tier(entries, op):
    return [entry for entry in entries if entry.case.op == op and "long" not in entry.case.tags]


def test_a_provider_with_float32_alone_meets_the_pairs_of_the_others(bundled):
    entries = [entry for entry in default_tier(bundled, "GroupQueryAttention") if not entry.case.expect]
    sized = {name for entry in entries for name in entry.fitted}

    def pairs(dtype):
        kinds = {entry.features & sized for entry in entries if entry.case.dtype == dtype}
        return {pair for features in kinds for pair in itertools.combinations(sorted(features), 2)}

    assert pairs("float16") - pairs("float32") == set()


def combinations(entries):
    return list(Coverage(map(coverage.sizes_of, entries)).missing_in(Coverage([])))


def test_a_combination_is_read_from_the_steps(write):
    entries = catalogue.load(write("""
        heads: {query: 12, kv: 2, size: 96}
        attributes: {softcap: 2}
        cases:
          - {id: far, past: [9000], steps: [{new: [1]}]}
          - {id: hidden, past: [9000], steps: [{new: [5]}], attributes: {local_window_size: 200}}
          - {id: idle, heads: {kv: 1}, steps: [{new: [130]}], attributes: {local_window_size: 130}}
    """))  # fmt: skip
    found = {str(each).replace(" of GroupQueryAttention", "") for each in combinations(entries)}
    assert "softcap in a float16 decode with past 8193+ and size 96" in found
    assert "softcap in a float16 chunk with rows 2-7 and group 6" in found
    assert "window in a float16 chunk with past 8193+ and size 96" in found
    assert "softcap in a float16 chunk with past 8193+ and size 96" not in found
    assert {each for each in found if "prompt" in each and "window" in each} == set()


def test_audit_counts_what_a_provider_judged(harness, write):
    path = write("""
        attributes: {softcap: 2}
        cases:
          - {id: judged, dtype: float16, steps: [{new: [9]}]}
          - {id: rotary, dtype: float16, steps: [{new: [9]}], attributes: {do_rotary: 1, softcap: 0}}
          - {id: skipped, dtype: bfloat16, steps: [{new: [70]}], attributes: {do_rotary: 1}}
    """)
    # Each feature meets 6 pairs of the 4 axes: plain, growing_cache, softcap and rotary in each type.
    assert "3 cases cover 48 of" in harness("audit", path, "--coverage").text
    harness("run", path)
    text = harness("audit", path, "--judged", "reports/latest").text
    assert "ort-cpu has judged 2 of 3 valid cases\nGroupQueryAttention: 2 cases cover 24 of" in text
    assert "never together: rotary with softcap\n" in text


@pytest.mark.parametrize("op", OPERATORS)
def test_every_fault_is_caught_in_every_corner(bundled, op, monkeypatch):
    """The operators share the corners out between them, unless the variable is set."""
    step = 1 if os.environ.get("GQA_HARNESS_EVERY_SIZE") else 2
    corners = CORNERS[list(OPERATORS).index(op) % step :: step]
    monkeypatch.setattr("gqa_harness.trials.audit.CORNERS", corners)
    audit, entries = Audit(enough=1), default_tier(bundled, op)
    audit.add_corners(entries, [entry for entry in entries if entry.fitted], seed=3)
    # MultiHeadAttention has no groups, windows or wide heads, and so reaches few corners.
    assert len(audit.corners) >= (1 if op == "MultiHeadAttention" else 6) * len(corners)
    assert [key for key, case in audit.corners.items() if not case] == []


def test_a_fault_in_a_corner_acts_nowhere_else(write):
    short, long = catalogue.load(write("""
        attributes: {softcap: 2}
        cases: [{id: short, steps: [{new: [128]}]}, {id: long, steps: [{new: [129]}]}]
    """))  # fmt: skip
    (fault,) = [fault for fault in CORNERS[0].faults if fault.ignores == "softcap"]
    assert Trial(short).run(Seeded(fault)).verdict == "pass"
    result = Trial(long).run(Seeded(fault))
    assert result.verdict == "wrong"
    assert "token 128," in result.message


def test_the_fuzzer_reaches_every_class_of_sizes():
    rng = random.Random(0)
    everything = {(axis, least) for axis, classes in coverage.CLASSES.items() for least in classes}
    everything |= {(axis, value) for axis, values in grid.USUAL.items() for value in values[1:]}
    for op in ("GroupQueryAttention", "PagedAttention", "Attention"):
        covered = combinations(generate.draw(rng, [OPERATORS[op]]) for _ in range(900))
        assert everything - {size for each in covered for size in each.sizes} == set(), op


def test_cover_brings_every_two_variants_together_and_large_ones_only_in_twos(write):
    entries = catalogue.load(write("""
        cases:
          - id: a
            cover:
              heads.size: [32, 64, 512]
              ragged.batch: [1, 4, 33]
              ragged.past: [10, 100, 9000]
              dtype: [float16, float32]
            exclude: {too large: [size_512, float32]}
    """))  # fmt: skip
    rows = [(each.case.heads.size, each.case.batch, each.case.past[-1], each.case.dtype) for each in entries]
    values = (32, 64, 512), (1, 4, 33), (10, 100, 9000), ("float16", "float32")
    wanted = {pair for axes in itertools.combinations(values, 2) for pair in itertools.product(*axes)}
    assert {pair for row in rows for pair in itertools.combinations(row, 2)} == wanted - {(512, "float32")}
    assert len(rows) <= 15
    assert (512, 33, 9000) not in [row[:3] for row in rows]


def test_ragged_puts_the_longest_sequence_last(write):
    (entry,) = catalogue.load(write("cases: [{id: a, ragged: {batch: 9, past: 700}}]"))
    assert entry.case.steps[0].new == (1,) * 9
    assert (entry.case.past[0], entry.case.past[-1]) == (100, 700)
    assert 3 < len(set(entry.case.past[1:-1])) <= max(entry.case.past[1:-1]) <= 40
    provider = providers.create("ort-cpu", providers.Settings())
    assert Trial(entry).run(provider).verdict == "pass"
    provider.close()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ragged: 9", "write ragged like"),
        ("ragged: {batch: 0}", "batch.*greater than 0"),
        ("ragged: {batch: 1000000}", "batch.*less than or equal to 65536"),
        ("ragged: {rows: 3}", "rows: unknown key"),
        ("ragged: {new: 2}, past: [3]", "cannot list them too"),
        ("ragged: {new: 2}, steps: [{new: [3]}]", "cannot list them too"),
        ("ragged: {}, cover: {heads.size: [8, 16]}", "cover needs two axes"),
        ("ragged: {}, cover: {heads.size: [8, big], dtype: [float16]}", "size.*integer"),
        ("ragged: {}, cover: {" + ", ".join(f"a{n}: [1, 2, 3, 4]" for n in range(10)) + "}", "the limit is"),
    ],
)
def test_a_mistake_in_cover_or_ragged_is_named(write, text, cause):
    with pytest.raises(UserError, match=f"cases.yaml:2: .*{cause}"):
        catalogue.load(write(f"cases:\n  - {{id: a, {text}}}"))
