import pytest
from handmade import results, verdicts

from gqa_harness.errors import UserError
from gqa_harness.kernel import kernel

CASES = """
op: GroupQueryAttention
dtype: float32
heads: {query: 4, kv: 2, size: 16}
cases:
  - id: ragged
    steps: [{new: [6, 3]}, {new: [1, 1]}]
  - id: window
    attributes: {local_window_size: 3, do_rotary: 1}
    past: [6]
    steps: [{new: [1]}]
  - id: paged
    op: PagedAttention
    dtype: float16
    cache: {block_size: 16}
    past: [20, 7, 3]
    steps: [{new: [2, 0, 5]}]
  - id: quantised
    cache: {mode: static, capacity: 8, dtype: int8, scales: per_channel}
    steps: [{new: [5]}, {new: [1]}]
  - id: bidirectional-bias
    attributes: {causal: 0}
    inputs: {attention_bias: {}}
    steps: [{new: [4, 2]}]
  - id: softcap-sink
    attributes: {softcap: 2.0}
    inputs: {head_sink: {}}
    steps: [{new: [4]}]
"""
# A paged kernel for batches. `fault` comes from --provider-option.
PAGED = """
import numpy as np
from gqa_harness.kernel import kernel

@kernel("float32", "float16", "batch", "paged", "window", device="numpy")
def attention(q, k, v, *, scale, query_lengths, key_lengths, block_table, window, fault=""):
    output, rows = np.zeros_like(q), k.shape[2]
    for b, (new, length) in enumerate(zip(query_lengths, key_lengths)):
        at = np.arange(length)
        blocks = block_table[0 if fault == "table" else b, at // rows]
        keys, values = (
            x[blocks, :, at % rows].repeat(q.shape[1] // x.shape[1], 1).astype(float) for x in (k, v)
        )
        behind = at[length - new :, None] - at
        seen = (behind >= 0) & (behind < (length if fault == "window" else window or length))
        logits = np.where(seen, scale * np.einsum("hsc,thc->hst", q[b, :, :new], keys), -np.inf)
        weights = np.exp(logits - logits.max(-1, keepdims=True))
        output[b, :, :new] = np.einsum("hst,thc->hsc", weights / weights.sum(-1, keepdims=True), values)
    if fault == "input":
        q[...] = 1
    return output
"""


@pytest.mark.parametrize(
    ("fault", "due"),
    [
        ("", ["pass", "pass", "pass", "pass"]),
        ("window", ["pass", "wrong", "pass", "pass"]),
        ("table", ["wrong", "pass", "wrong", "pass"]),
        ("input", ["wrong"] * 4),
    ],
)
def test_a_paged_kernel(provider, module, fault, due):
    module("mine", PAGED)
    mine = provider("kernel:mine:attention", options={"fault": fault})
    assert verdicts(mine, CASES) == [*due, "unsupported", "unsupported"]


def test_results_say_what_the_harness_computed(provider, module):
    module("mine", PAGED)
    mine = provider("kernel:mine:attention")
    assert [result.kernel.removeprefix("attention; harness: ") for result in results(mine, CASES)[:4]] == [
        "cache writes",
        "cache writes, rotary",
        "cache writes",
        "cache writes, quantisation",
    ]
    computed = mine.start().details["computed by the harness"].split(", ")
    assert "rotary" in computed
    assert not {"window", "paged", "softcap"} & set(computed)


@pytest.mark.parametrize(("name", "last"), [("torch-sdpa", "unsupported"), ("torch-flex", "pass")])
def test_the_pytorch_kernels(provider, name, last):
    pytest.importorskip("torch")
    assert verdicts(provider(name, options={"device": "cpu"}), CASES) == ["pass"] * 5 + [last]


@pytest.mark.parametrize(
    ("features", "text"),
    [
        (["float16", "rope"], "cannot declare 'rope'"),
        (["window"], "at least one"),
        (["float16", "append"], "must declare 'paged' too"),
        (["float16", "top_left", "query_offsets"], "only one"),
    ],
)
def test_a_bad_declaration(features, text):
    with pytest.raises(ValueError, match=text):
        kernel(*features)


def test_a_function_without_a_declaration(provider):
    with pytest.raises(UserError, match="no declared kernel dumps"):
        provider("kernel:json:dumps").start()
