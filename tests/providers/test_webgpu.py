"""The WebGPU plugin, as `ort-webgpu` and through `ort:NAME`. A new shader costs seconds, so cases are few."""

import pytest
import slices

from gqa_harness.errors import UserError

DECODE = "  - {id: decode}\n"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    cases = """
  - {id: decode}
  - {id: shared, cache: {mode: static, shared: true}}
  - {id: computed, inputs: {total_sequence_length: {source: computed}}}
  - {id: paged, op: PagedAttention, dtype: float16, heads: {size: 64}}
  - {id: softcap, attributes: {softcap: 1}}
  - {id: bidirectional, attributes: {causal: 0}}
  - {id: invalid, heads: {query: 3, kv: 2}, expect: {error: must be a multiple of kv_num_heads}}
"""
    return slices.run(tmp_path_factory.mktemp("webgpu"), "ort-webgpu", cases)


def test_both_operators_are_judged(report):
    assert slices.verdicts(report[1]) == {
        "decode": "pass",
        "shared": "pass",
        "computed": "pass",
        "paged": "pass",
        "softcap": "wrong",  # release 0.4.0 ignores it
        "bidirectional": "unsupported",
        "invalid": "pass",
    }


def test_the_plugin_is_identified_and_holds_the_buffers(report):
    assert list(report[0]["versions"]) == ["onnxruntime-ep-webgpu", "onnxruntime"]
    assert report[0]["details"]["buffers"] == "WebGPU_Buf"


@pytest.mark.usefixtures("report")
def test_a_plugin_by_name_and_file(tmp_path):
    from onnxruntime_ep_webgpu import get_library_path

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
        entry, results = slices.run(tmp_path, "ort:WebGpu", DECODE, [f"library={get_library_path()}"])
    assert slices.verdicts(results) == {"decode": "pass"}
    assert "WebGpuExecutionProvider" in entry["versions"]


def test_an_option_that_moves_the_node_to_the_cpu_gives_no_pass(tmp_path):
    _, results = slices.run(tmp_path, "ort-webgpu", DECODE, ["forceCpuNodeNames=attention"])
    assert results["decode"]["verdict"] == "unsupported"
    assert "placed on CPUExecutionProvider" in results["decode"]["message"]


def test_a_refusal_by_the_cpu_kernel_gives_no_pass(tmp_path):
    case = "  - {id: invalid, attributes: {causal: 2}, expect: {error: causal must be 0 or 1}}\n"
    assert slices.verdicts(slices.run(tmp_path, "ort-webgpu", case)[1]) == {"invalid": "pass"}
    _, results = slices.run(tmp_path, "ort-webgpu", case, ["forceCpuNodeNames=attention"])
    assert results["invalid"]["verdict"] == "unsupported"
    assert "refused by CPUExecutionProvider" in results["invalid"]["message"]


def test_a_built_in_provider_by_name(tmp_path):
    assert slices.verdicts(slices.run(tmp_path, "ort:CPUExecutionProvider", DECODE)[1]) == {"decode": "pass"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ort:Dml", {}, "DmlExecutionProvider has no device here.*CPUExecutionProvider"),
        ("ort:Mine", {"library": "build/mine.so"}, "there is no file build/mine.so"),
        ("ort:Mine", {"library": "mine"}, "No module named 'mine'"),
        ("ort:CPU", {"device": "NPU"}, r"no device NPU. Its devices are: 0 \(CPU\)"),
    ],
)
def test_a_provider_that_cannot_be_had(provider, name, options, message):
    with pytest.raises(UserError, match=message):
        provider(name, options=options).start()
