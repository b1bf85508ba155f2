"""The catalogue as one provider gets it: what it covers, what it leaves out, and what its ids mean."""

import contextlib
import itertools
import json
import re
from collections import defaultdict

import pytest

from gqa_harness import providers
from gqa_harness.case_files import catalogue, index
from gqa_harness.case_files.abilities import EVERYTHING, NO_ARRAYS
from gqa_harness.features import DTYPES
from gqa_harness.kernel import kernel
from gqa_harness.providers.kernels.scope import abilities_of

# The classes of docs/catalogue.md, written out anew so that the proof owes nothing to the code under test
LENGTHS = {"rows": (2, 8, 17, 65, 129, 257), "past": (1, 129, 1025, 8193), "batch": (1, 2, 9, 33)}
SIZES, GROUPS = (64, 80, 96, 128, 160, 192, 256, 512), (1, 5, 6, 8, 12, 16, 32)
KERNEL = """
import numpy as np
from gqa_harness.kernel import kernel

@kernel("bfloat16", device="numpy", {limits})
def attention(q, k, v, *, scale):
    if q.shape[3] != 128:
        raise NotImplementedError("heads of 128 only")
    at = np.arange(k.shape[2])
    grouped = q.astype("f4").reshape(k.shape[1], -1, *q.shape[2:])
    logits = scale * grouped @ k.astype("f4").swapaxes(0, 1).swapaxes(2, 3)
    logits = np.where(at <= at[-q.shape[2] :, None], logits, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    out = (weights / weights.sum(-1, keepdims=True) @ v.astype("f4").swapaxes(0, 1)).reshape(q.shape)
    out[:, :, 128:] *= {second_tile}
    return out.astype(q.dtype)
"""


def arrays(abilities):
    files = catalogue.files_in(catalogue.BUNDLED / "sizes")
    return [entry for file in files for entry in catalogue.from_catalogue(file, (), abilities)]


def declaring(*features, **limits):
    declared = kernel(*features, **limits)(None)
    return abilities_of(declared.features, declared.limits, declared.without)


def met(entries):
    """By operator, feature, type and phase: the pairs of classes. No window may hide the longest past."""
    found = defaultdict(set)
    for entry in entries:
        heads, past, rows = entry.case.heads, entry.case.past[-1], entry.case.steps[0].new[-1]
        past -= rows * (not entry.case.steps[0].append)
        lengths = {"rows": rows, "past": past, "batch": entry.case.batch}
        classes = {
            (axis, max(n for n in LENGTHS[axis] if n <= x))
            for axis, x in lengths.items()
            if x >= LENGTHS[axis][0]
        }
        group = heads.query // heads.kv
        classes |= {("size", heads.size), ("group", group if group > 4 else 1)}
        phase = "prompt" if not past else "decode" if rows == 1 else "chunk"
        for feature in entry.features:
            hidden = {("past", 8193)} if entry.plan.window and "window" not in feature else set()
            found[entry.case.op, feature, entry.case.dtype, phase] |= {
                *itertools.combinations(sorted(classes - hidden), 2)
            }
    return found


def due(phase, **axes):
    axes = LENGTHS | {"size": SIZES, "group": GROUPS} | axes
    absent = {"prompt": "past", "decode": "rows"}.get(phase)
    classes = sorted((axis, n) for axis, values in axes.items() if axis != absent for n in values)
    return {(a, b) for a, b in itertools.combinations(classes, 2) if a[0] != b[0]}


def assert_covers(entries, op, features, dtypes, **axes):
    found = met(entries)
    for feature, dtype, phase in itertools.product(features.split(), dtypes, ("prompt", "chunk", "decode")):
        pairs = due(phase, **axes)
        if "window" in feature:  # it must hide keys
            pairs = {pair for pair in pairs if phase != "prompt" or not {("rows", 2), ("rows", 8)} & {*pair}}
        assert sorted(pairs - found[op, feature, dtype, phase]) == [], (feature, dtype, phase)


CONTRIB = "window softcap scale rotary interleaved_rotary partial_rotary sink int8_cache"
CONTRIB += " int4_cache per_channel_scales"
GQA = f"gqa {CONTRIB} windowed_cache growing_cache bias position_ids smooth_softmax output_qk query_seqlens"
KERNELS = "kernel window softcap scale rotary rotary_offset sink bias mask alibi chunked_local"


@pytest.mark.parametrize(
    ("op", "features", "dtypes"),
    [
        ("GroupQueryAttention", f"{GQA} qk_norm float8_cache", DTYPES),
        (
            "PagedAttention",
            f"paged {CONTRIB} qk_norm float8_cache slot_mapping metadata packed_qkv",
            DTYPES[1:],
        ),
        ("Attention", "attention window growing_cache softcap scale bias mask value_size", DTYPES),
        ("Kernel", f"{KERNELS} strided any_block_size int8_cache float8_cache float8_query", DTYPES),
    ],
)
def test_each_feature_meets_any_two_classes_in_each_type_and_phase(bundled, op, features, dtypes):
    assert_covers([entry for entry in bundled if entry.fitted and entry.case.op == op], op, features, dtypes)


def test_so_it_does_on_the_cpu_provider_which_is_given_nothing_that_it_lacks():
    with contextlib.closing(providers.create("ort-cpu", providers.Settings())) as provider:
        provider.start()
        entries = arrays(provider.abilities)
    assert_covers(entries, "GroupQueryAttention", GQA, ("float16", "float32"))
    assert not any(
        entry.features & {"bfloat16", "paged", "kernel", "qk_norm", "float8_cache"} for entry in entries
    )


def test_each_rank_of_attention_meets_each_class_with_each_feature(bundled):
    for rank in (3, 4):
        found = met(
            entry
            for entry in bundled
            if entry.fitted and entry.case.graph.rank == rank and entry.case.op == "Attention"
        )
        for feature, dtype in itertools.product(("softcap", "mask", "window"), DTYPES):
            classes = {each for pair in found["Attention", feature, dtype, "chunk"] for each in pair}
            assert classes == {each for pair in due("chunk") for each in pair}


def test_a_kernel_meets_every_pair_at_its_own_sizes_and_no_other_size():
    abilities = declaring(
        "bfloat16", "batch", "softcap", "sink", head_sizes=[32, 128], without=[("sink", "softcap")]
    )
    entries = arrays(abilities)
    assert_covers(entries, "Kernel", "kernel softcap sink", ["bfloat16"], size=(32, 128))
    assert [entry.case.id for entry in entries if abilities.declines(entry)] == []


@pytest.mark.parametrize(
    ("features", "limits", "longest"),
    [
        (("batch",), {"query_lengths": range(128, 2**20, 128), "without": ["chunk", "decode"]}, (384, 384)),
        (
            ("batch",),
            {"query_lengths": [1], "key_lengths": range(64, 2**20, 64), "batch_sizes": [4]},
            (1, 8256),
        ),
        (("varlen", "paged"), {"block_sizes": [32], "groups": [1, 2], "kv_heads": [8]}, (257, 8193)),
        (
            ("latent", "sink"),
            {"head_sizes": [(576, 512)], "kv_heads": [1], "query_lengths": range(1, 5)},
            (2, 8193),
        ),
    ],
)
def test_the_arrays_keep_to_any_limits_and_reach_their_ends(features, limits, longest):
    abilities = declaring("float16", *features, **limits)
    entries = arrays(abilities)
    assert [entry.case.id for entry in entries if abilities.declines(entry)] == []
    assert max(entry.plan.steps[0].rows for entry in entries) >= longest[0]
    assert max(entry.plan.longest for entry in entries) >= longest[1]
    assert all(any(name in entry.features for entry in entries) for name in {"latent", "sink"} & {*features})


def test_latent_heads_have_their_arrays():
    entries = arrays(declaring("bfloat16", "varlen", "latent"))
    latent = [entry for entry in entries if entry.head_size == (576, 512)]
    assert {"prompt", "chunk", "decode"} <= set().union(*(entry.features for entry in latent))
    assert max(entry.plan.longest for entry in latent) > 8192
    assert max(entry.case.heads.query for entry in latent) == 128


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"head_sizes": []}, "head_sizes must be a list or a range"),
        ({"head_sizes": "128"}, "head_sizes must be"),
        ({"groups": [0, 4]}, "whole numbers from 1"),
        ({"groups": [(4, 2)]}, "groups must be"),
        ({"block_sizes": [16]}, "'block_sizes' must declare 'paged'"),
        ({"without": ["decoding"]}, "no feature is called 'decoding'"),
    ],
)
def test_a_limit_that_makes_no_sense_is_named(limits, cause):
    with pytest.raises(ValueError, match=cause):
        kernel("float16", **limits)


def test_an_id_means_the_same_case_whichever_arrays_hold_it():
    for entry in arrays(declaring("float16", "batch", "window", head_sizes=[48]))[::40]:
        (named,) = catalogue.select(entry.case.id)
        assert named.case == entry.case


def test_the_ids_of_earlier_releases_can_be_named_and_are_not_run_otherwise(bundled, harness):
    old = "sized-prompt[sink-size_96-group_32-batch_1-unlimited-rows_65-rotary]"
    assert old not in {entry.case.id for entry in bundled}
    assert harness("run", "--case", old).results[old]["verdict"] == "pass"


def test_a_lost_second_tile_is_wrong_and_the_kernel_is_told_what_to_declare(harness, write):
    write(KERNEL.format(limits="", second_tile=0), "mine.py")
    done = harness(
        "run", "--provider", "kernel:mine:attention", "--case", "kernel-sized-prompt[bfloat16-plain-*"
    )
    assert done.status == 1
    assert "declare head_sizes=[128] to get more" in done.text


def test_a_run_says_what_it_covered_and_lists_only_what_was_taken(harness, write):
    write(KERNEL.format(limits="head_sizes=[128], without=['decode']", second_tile=1), "mine.py")
    done = harness("run", "--provider", "kernel:mine:attention", "-m", "kernel", "-n", 0)
    assert {result["verdict"] for result in done.results.values()} == {"pass"}
    assert re.search(
        r"covered: bfloat16; heads of 128; prompts up to 2\d\d, pasts up to 8,\d+.*; all \d+ comb", done.text
    )
    assert re.search(r"not covered: any decode; \d+ cases left out", done.text)


def test_what_is_left_out_is_no_item_and_no_proof(harness, tmp_path):
    done = harness("run", "-m", "paged")
    assert (done.status, done.results) == (5, {})
    assert "is unsupported: the CPU provider has no PagedAttention kernel" in done.text
    assert "no PagedAttention kernel for float16" in (tmp_path / "reports/latest/index.html").read_text(
        "utf-8"
    )
    case = done.run["providers"][0]["left_out"][0]["cases"][0]
    assert harness("run", "--case", case).results[case]["verdict"] == "unsupported"
    assert "such a case is unsupported" in harness("run", "-m", "paged and smoke", "--require", "paged").text


def test_a_pass_that_is_now_left_out_fails_a_comparison(harness, write, tmp_path):
    for limits, folder in ("head_sizes=[128]", "old"), ("head_sizes=[128], without=['float8_cache']", "new"):
        write(KERNEL.format(limits=limits, second_tile=1), "mine.py")
        words = "-m", "gqa and not sizes and not pairs and not logits", "--report-dir", folder
        assert harness("run", "--provider", "kernel:mine:attention", *words).status == 0
    done = harness("report", "new", "--baseline", "old", "-o", "both")
    assert done.status == 1
    assert "Passed, now unsupported" in (tmp_path / "both/summary.md").read_text("utf-8")
    assert json.loads((tmp_path / "both/results.json").read_text("utf-8"))["providers"][0]["left_out"]


def test_the_index_is_made_once_and_again_after_a_change(write, monkeypatch, tmp_path):
    monkeypatch.setenv("GQA_HARNESS_CACHE", str(tmp_path / "cache"))
    path, counter = write("one"), itertools.count()

    def made(key=EVERYTHING.key):
        return index.cached(path, key, lambda: next(counter))

    assert (made(), made(), made("another provider")) == (0, 0, 1)
    write("two")
    assert (made(), made()) == (2, 2)
    monkeypatch.setattr(index, "_code", lambda: b"changed")
    assert made() == 3
    for file in (tmp_path / "cache/catalogue").iterdir():
        file.write_bytes(file.read_bytes()[:-2])
    assert made() == 4
    monkeypatch.setenv("GQA_HARNESS_CACHE", str(path))  # where nothing can be written
    assert (made(), made()) == (5, 6)


def test_a_look_without_the_arrays_does_not_take_them_from_the_index():
    assert NO_ARRAYS.key != EVERYTHING.key
