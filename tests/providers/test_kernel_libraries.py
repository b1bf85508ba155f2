"""The shipped adapters of JAX, MLX and ggml, on each way in which they call their library."""

import os
from importlib.util import find_spec

import pytest
from handmade import results

from gqa_harness.errors import UserError
from gqa_harness.loading import catalogue
from gqa_harness.running import known
from gqa_harness.running.runner import Trial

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
