"""The shipped adapters. Those of JAX, MLX and ggml run here, on each way in which they call their library."""

import os
import re
import shutil
from importlib.util import find_spec

import pytest
from handmade import results

from gqa_harness import providers
from gqa_harness.case_files import catalogue
from gqa_harness.commands.doctor import has_own_needs
from gqa_harness.errors import UserError
from gqa_harness.trials import known
from gqa_harness.trials.runner import Trial

CASES = """
op: Kernel
dtype: float32
heads: {query: 4, kv: 2, size: 16}
cases:
  - {id: ragged-window, attributes: {window: 3}, steps: [{new: [6, 4]}]}
  - {id: masked-chunk, dtype: bfloat16, inputs: {mask: {}}, past: [7], steps: [{new: [3]}]}
  - {id: two-sided, attributes: {causal: 0, window: 2, window_right: 1}, steps: [{new: [6]}]}
  - {id: bias, op: GroupQueryAttention, dtype: float16, inputs: {attention_bias: {}}, steps: [{new: [4]}]}
  - {id: sink, inputs: {sink: {}}, heads: {value: 8}, past: [600], steps: [{new: [1]}]}
  - {id: capped-alibi, attributes: {softcap: 2}, inputs: {alibi: {}}, past: [5], steps: [{new: [2]}]}
"""
needs_ggml = pytest.mark.skipif("GQA_HARNESS_GGML" not in os.environ, reason="needs llama.cpp's libraries")


@pytest.mark.parametrize(
    ("name", "offered"), [("jax", 4), ("mlx", 5), pytest.param("ggml", 6, marks=needs_ggml)]
)
def test_a_library_passes_what_it_offers(provider, name, offered):
    if name != "ggml" and not find_spec(name):
        pytest.skip(f"needs {name}")
    library = provider(name)
    assert next(iter(library.start().versions)) == name
    seen = results(library, CASES)
    assert [result.verdict for result in seen] == ["pass"] * offered + ["unsupported"] * (6 - offered)


@needs_ggml
def test_ggml_declares_its_sums_and_their_overflow_is_still_a_fault(provider):
    ggml = provider("ggml")
    ggml.start()
    (entry,) = catalogue.load(catalogue.BUNDLED / "kernel/findings.yaml", ["kernel-sum-overflows"])
    result = Trial(entry, diagnose=False).run(ggml, known.shipped("ggml"))
    assert "float16_output_sum" in ggml.traits
    assert (result.verdict, result.known) == ("wrong", True)


def test_a_missing_library_comes_with_its_remedy(provider, monkeypatch, tmp_path):
    monkeypatch.setenv("GQA_HARNESS_GGML", str(tmp_path))
    with pytest.raises(UserError, match=r"libggml-cpu.*set GQA_HARNESS_GGML"):
        provider("ggml").start()


@pytest.mark.parametrize("name", ["flash-attn", "flash-attn:4", "flashinfer", "vllm-triton", "jax:cudnn"])
def test_a_gpu_library_is_in_the_doctors_list_and_does_not_start_without_one(provider, name):
    assert has_own_needs(name)
    if shutil.which("nvidia-smi"):
        pytest.skip("there may be a GPU")
    with pytest.raises(UserError, match=r"cannot start.*GPU.*pip install"):
        provider(name).start()


def test_a_name_stands_for_its_options_and_its_time_to_compile():
    library = providers.create("flashinfer:fa3", providers.Settings(timeout=10))
    assert (library.client.config["options"], library.client.timeout) == ({"backend": "fa3"}, 1810)
    assert not has_own_needs("flashinfer:fa3")


@pytest.mark.parametrize(
    ("name", "words", "is_a_limit"),
    [
        ("flash-attn", "FlashAttention forward only supports head dimension at most 256", True),
        ("flash-attn", "q must have shape (total_q, num_heads, head_size)", False),
        ("flash-attn:4", "AssertionError: Paged KV does not support irregular head dim", True),
        ("flashinfer", "so paged_k_cache and paged_v_cache must have identical strides; NVFP4", True),
        ("flashinfer", "MissingJITCacheError: Unequal K/V data strides require", True),
        ("flashinfer", "RuntimeError: Ninja build failed", False),
        ("jax:cudnn", "Sliding window attention is only supported with max_s_q <= max_s_kv.", True),
    ],
)
def test_only_a_librarys_own_limits_are_unsupported(name, words, is_a_limit):
    patterns = providers.create(name, providers.Settings()).gap_patterns(frozenset())
    assert any(re.search(pattern, words) for pattern in patterns) == is_a_limit
