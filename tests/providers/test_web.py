"""onnxruntime-web in Node and in Chromium."""

from types import SimpleNamespace

import pytest
import slices

from gqa_harness.errors import UserError
from gqa_harness.worker.runtimes.ort_web import placed_nodes

CASES = """
  - {id: steps, steps: [{new: [3]}, {new: [1]}]}
  - {id: mask, inputs: {seqlens_k: {source: mask_sum}, total_sequence_length: {source: mask_shape}}}
  - {id: window, attributes: {local_window_size: 2}}
  - {id: softcap, attributes: {softcap: 1}}
  - {id: bfloat16, dtype: bfloat16}
"""


def test_wasm_in_node(tmp_path):
    more = "  - {id: float16, dtype: float16}\n  - {id: paged, op: PagedAttention, dtype: float16}\n"
    entry, results = slices.run(tmp_path, "ort-web:wasm", CASES + more)
    assert list(entry["versions"]) == ["onnxruntime-web", "Node.js"]
    assert slices.verdicts(results) == {
        **dict.fromkeys(("steps", "mask", "window", "softcap", "float16"), "pass"),
        **dict.fromkeys(("bfloat16", "paged"), "unsupported"),
    }


def test_jsep_in_chromium(tmp_path):
    large = "  - {id: many-pieces, heads: {size: 64}, past: [4000], steps: [{new: [1]}]}\n"
    entry, results = slices.run(tmp_path, "ort-web:jsep", CASES + large)
    assert list(entry["versions"]) == ["onnxruntime-web", "Chromium"]
    assert slices.verdicts(results) == {
        "steps": "pass",
        "many-pieces": "pass",
        "mask": "pass",  # some of its nodes stay on the CPU
        "window": "wrong",  # release 1.31.1 ignores it, which the CPU kernel does not
        "softcap": "unsupported",
        "bfloat16": "unsupported",
    }


def test_placement_is_read_from_the_log():
    lines = [
        " Node(s) placed on [CPUExecutionProvider]. Number of nodes: 1",
        "  GroupQueryAttention (attention)",
        " Node(s) placed on [JsExecutionProvider]. Number of nodes: 1",
        "  Neg (make_query)",
        "  Softmax ()",
    ]
    log = "\n".join(f"[V:onnxruntime:, session_state.cc:1 VerifyEachNodeIsAssignedToAnEp] {x}" for x in lines)
    request = SimpleNamespace(placed=["attention"], has_body=False)
    assert placed_nodes(log, request) == [
        ("attention", "GroupQueryAttention", "CPUExecutionProvider"),
        ("make_query", "Neg", "JsExecutionProvider"),
        ("", "Softmax", "JsExecutionProvider"),
    ]
    assert placed_nodes("", request) == []


def test_a_missing_package_gives_the_remedy(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NODE_PATH", raising=False)
    with pytest.raises(UserError, match="npm install onnxruntime-web"):
        provider("ort-web:wasm").start()
