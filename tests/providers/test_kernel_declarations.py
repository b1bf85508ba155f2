"""What a kernel declares, it does itself and is judged on."""

import functools

import pytest
from handmade import results, verdicts

from gqa_harness.case_files import catalogue
from gqa_harness.report.features import by_feature
from gqa_harness.report.table import tabulate
from gqa_harness.trials import requiring
from gqa_harness.trials.results import CaseInfo, ProviderInfo, Run
from gqa_harness.trials.runner import Trial

OPERATORS = """
heads: {query: 4, kv: 2, size: 16}
cases:
  - id: growing
    dtype: float32
    attributes: {do_rotary: 1, local_window_size: 5}
    inputs: {q_norm_weight: {}, k_norm_weight: {}, attention_bias: {}, head_sink: {}}
    steps: [{new: [19, 3]}, {new: [1, 1]}]
  - id: fp8
    cache: {mode: static, capacity: 21, dtype: float8, scales: per_channel}
    steps: [{new: [18]}, {new: [1]}]
  - id: int4
    cache: {mode: static, capacity: 21, dtype: int4, scales: per_channel}
    steps: [{new: [18]}, {new: [1]}]
  - id: no-append
    past: [6]
    steps: [{new: [2], append: false}]
  - id: paged
    op: PagedAttention
    heads: {size: 32, rotary: 16}
    attributes: {do_rotary: 1, rotary_offset: 8, rotary_interleaved: 1}
    inputs: {slot_mapping: {}}
    past: [20, 7, 3]
    steps: [{new: [2, 0, 5]}]
  - id: latent
    op: PagedAttention
    heads: {kv: 1}
    attributes: {kv_cache_layout: LATENT, v_head_size: 8, scale: 0.3}
    cache: {dtype: int8}
    past: [20, 7]
    steps: [{new: [2, 1]}]
  - id: standard
    op: Attention
    heads: {value: 8}
    inputs: {attn_mask: {dtype: bool}}
    data: {mask: {empty_rows: true}}
    steps: [{new: [5, 5]}, {new: [2, 2]}]
"""
PLAIN = "heads: {size: 16}\ncases: [{id: plain, past: [3, 6], steps: [{new: [1, 1]}]}]"
FP8 = "cases: [{id: fp8, cache: {mode: static, dtype: float8}, steps: [{new: [5]}]}]"


@functools.cache
def bundled():
    return catalogue.load_all([catalogue.BUNDLED / "kernel"])


def result_of(provider, case):
    (entry,) = catalogue.named(case, bundled())
    provider.start()
    return Trial(entry).run(provider)


@pytest.mark.parametrize("function", ["everything", "in_pages_of_16"])
def test_a_kernel_that_does_all_itself_passes_under_every_operator(provider, function):
    seen = results(provider(f"kernel:serving:{function}"), OPERATORS)
    assert [(result.verdict, result.message) for result in seen] == [("pass", "")] * 7
    assert [result.kernel for result in seen] == [f"{function}; harness: norm", *[function] * 6]
    assert [result.shown_verdict for result in seen[:2]] == ["pass (assisted)", "pass"]


def test_it_passes_every_kernel_case(provider):
    mine = provider("kernel:serving:everything")
    mine.start()
    entries = [entry for entry in bundled() if entry.case.dtype == "float16" or "smoke" in entry.case.tags]
    entries = [entry for entry in entries if entry.features.isdisjoint(("backward", "float4_cache"))]
    seen = [Trial(entry).run(mine) for entry in entries]
    assert {result.case: result.message for result in seen if result.shown_verdict != "pass"} == {}


def test_a_broken_append_is_wrong(provider):
    (result,) = results(provider("kernel:serving:appends", options={"fault": "append"}), PLAIN)
    assert result.verdict == "wrong"
    assert "present_key: " in result.message
    assert "changed k outside its slots" in result.message


def test_a_write_to_a_row_that_the_operator_leaves_unspecified_is_wrong(provider):
    static = "cases: [{id: static, cache: {mode: static}, steps: [{new: [5]}]}]"
    (result,) = results(provider("kernel:serving:appends", options={"fault": "spare row"}), static)
    assert (result.verdict, result.message.splitlines()[0]) == (
        "wrong",
        "the provider changed k outside its slots, first in slot 9",
    )


def test_a_log_sum_exp_in_base_2_is_wrong_under_any_operator(provider):
    (result,) = results(provider("kernel:serving:everything", options={"fault": "base 2"}), PLAIN)
    assert (result.verdict, result.message[:4]) == ("wrong", "lse:")


def test_a_kernel_without_fp8_code_gets_no_credit_for_fp8(provider):
    assert verdicts(provider("kernel:serving:appends"), FP8) == ["unsupported"]
    # One that declares nothing about its cache is given numbers, and every part of the report says so.
    mine = provider("kernel:serving:reads")
    assert result_of(mine, "kernel-scales[float16-float8-per_tensor]").verdict == "unsupported"
    (result,) = results(mine, FP8)
    assert result.shown_verdict == "pass (assisted)"
    run = Run(
        providers=[ProviderInfo(name=mine.name, details=mine.start().details)],
        cases={"fp8": CaseInfo(features=["float8_cache", "float16"])},
        results=[result],
    )
    assert requiring.unmet(run, [mine.name], ["float16", "float8_cache"]) == [
        f"--require: {mine.name} judged no case with float8_cache; the harness computes it"
    ]
    rows = by_feature(tabulate(run)).rows
    assert [(rows[name][0].state, rows[name][0].assisted) for name in ("float16", "float8_cache")] == [
        ("right", False),
        ("assisted", True),
    ]


def test_a_kernels_own_rotary_is_judged(provider):
    seen = verdicts(provider("kernel:serving:everything", options={"fault": "pairs"}), OPERATORS)
    assert seen == ["wrong", "pass", "pass", "pass", "wrong", "pass", "pass"]


@pytest.mark.parametrize(
    ("fault", "case", "says"),
    [
        ("base 2", "kernel-plain[float16]", "the log-sum-exp in base 2"),
        ("tree", "kernel-tree[float16-window]", "the tree mask ignored"),
        ("v_scale", "kernel-scales[float16-float8-per_tensor]", "V's scale ignored"),
        (
            "whole page",
            "kernel-nan-padding[float16-block_size_16]",
            "NaN from the unused rows of the last page",
        ),
    ],
)
def test_a_fault_is_named(provider, fault, case, says):
    result = result_of(provider("kernel:serving:everything", options={"fault": fault}), case)
    assert (result.verdict, result.diagnosis) == ("wrong", f"matches the reference with {says}")


def test_a_failure_on_views_names_their_layout(provider):
    mine = provider("kernel:serving:everything", options={"fault": "strides"})
    assert result_of(mine, "kernel-plain[float16]").verdict == "pass"
    for layout in ("rows_first", "packed", "sliced", "spaced", "transposed"):
        (entry,) = catalogue.named(f"kernel-views[float16-{layout}]", bundled())
        result = Trial(entry, diagnose=False).run(mine)
        assert result.verdict == "wrong"
        assert f"views, in the layout {layout}" in result.message


def test_what_is_not_declared_is_unsupported(provider):
    mine = provider("kernel:serving:appends")
    for case, says in {
        "kernel-pages[float16-block_size_1]": "any_block_size",
        "kernel-views[float16-packed]": "strided",
        "kernel-lse[float16-plain]": "lse",
        "kernel-no-keys[float16]": "empty_rows",
        "kernel-tree[float16-plain]": "mask",
        "kernel-alibi[float16-plain]": "alibi",
        "kernel-top-left[float16-plain]": "query_offsets",
        "kernel-mla-prefill[float16]": "value_size",
        "kernel-nan-padding[float16-block_size_16]": "finite_padding",
    }.items():
        result = result_of(mine, case)
        assert (result.verdict, says in result.message) == ("unsupported", True), result.message


def test_top_left_gets_only_calls_whose_first_query_is_at_the_first_key(provider, module):
    module("mine", """
        import numpy as np
        import serving
        from gqa_harness.kernel import kernel

        @kernel(*serving.BASE, "top_left", device="numpy")
        def attention(q, k, v, **keywords):
            return serving.plain(q, k, v, query_offsets=np.zeros(9, int), **keywords)
    """)  # fmt: skip
    mine = provider("kernel:mine:attention")
    assert result_of(mine, "kernel-top-left[float16-plain]").verdict == "pass"
    assert result_of(mine, "kernel-plain[float16]").verdict == "unsupported"


def test_append_without_batches_gets_the_rows_of_one_sequence(provider, module):
    module("mine", """
        import serving
        from gqa_harness.kernel import kernel

        @kernel("float16", "paged", "append", "lse", device="numpy")
        def attention(q, k, v, **keywords):
            assert len(q) == 1 and len(keywords["slots"]) == q.shape[2]
            out, lse = serving.serve(q[0].swapaxes(0, 1), k, v, query_starts=[0, q.shape[2]], **keywords)
            return out.swapaxes(0, 1)[None], lse.T[None]
    """)  # fmt: skip
    result = result_of(provider("kernel:mine:attention"), "kernel-no-queries[float16]")
    assert (result.verdict, result.kernel) == ("pass", "attention; harness: batching")
