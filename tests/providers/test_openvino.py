"""OpenVINO on its own, and as a plugin of ONNX Runtime."""

import os

import pytest
import slices

CASES = """
  - {id: steps, steps: [{new: [3]}, {new: [1]}]}
  - {id: bfloat16, dtype: bfloat16}
  - {id: int8, cache: {mode: static, dtype: int8}, graph: {dims: literal}}
  - {id: static, cache: {mode: static}}
  - {id: paged, op: PagedAttention, dtype: float16}
"""
WINDOW = "  - {id: window, attributes: {local_window_size: 2}}\n"


def test_free_dimensions(tmp_path):
    assert slices.verdicts(slices.run(tmp_path, "openvino", CASES + WINDOW)[1]) == {
        "steps": "pass",
        "bfloat16": "pass",
        "int8": "pass",
        "static": "pass",  # its present has the schema's length, and not the capacity
        "paged": "unsupported",
        "window": "pass",
    }


def test_fixed_dimensions(tmp_path):
    seen = slices.verdicts(slices.run(tmp_path, "openvino:static", CASES)[1])
    assert (seen["static"], seen["int8"], seen["steps"]) == ("pass", "pass", "unsupported")


@pytest.mark.skipif(not os.environ.get("CI"), reason="downloads a release; set CI=1 to run it")
def test_an_old_release_ignores_the_window(tmp_path):
    entry, results = slices.run(tmp_path, "openvino@2026.3.1", "  - {id: decode}\n" + WINDOW)
    assert entry["versions"] == {"openvino": "2026.3.1"}
    assert slices.verdicts(results) == {"decode": "pass", "window": "wrong"}


def test_the_plugin_never_passes_on_the_cpu_kernel(tmp_path):
    decode = "  - {id: decode}\n"
    done = slices.attempt(tmp_path, "ort-openvino", decode)
    if "OpenVINOExecutionProvider has no device here" in done.stderr:
        assert done.returncode == pytest.ExitCode.USAGE_ERROR
        assert "needs an Intel" in done.stderr
        pytest.skip("the plugin offers Intel's hardware only")
    assert slices.verdicts(slices.run(tmp_path, "ort-openvino", decode)[1]) == {"decode": "pass"}
    _, results = slices.run(tmp_path, "ort-openvino", decode, ["hint_enable_gqa=false"])
    assert results["decode"]["verdict"] == "unsupported"
    assert "placed on CPUExecutionProvider" in results["decode"]["message"]
