"""What loads and runs, but does not test what it seems to, draws a warning."""

import pytest
from stand_ins import entry_of

from gqa_harness.case_files import catalogue
from gqa_harness.diagnosing.dullness import MEAN, ZEROS
from gqa_harness.trials.runner import Trial

PAGED = "op: PagedAttention, "


def warnings_of(path, *patterns):
    found = []
    assert catalogue.load(path, patterns, found.append)
    return found


@pytest.mark.parametrize(
    ("settings", "idle"),
    [
        ("cache: {block_size: 256}", "cache.block_size"),
        ("cache: {blocks: 4}", "cache.blocks"),
        ("cache: {columns: 4}", "cache.columns"),
        ("cache: {scales: per_channel}", "cache.scales"),
        ("inputs: {k_scale: {}}", "inputs.k_scale"),
        ("heads: {rotary: 32}", "heads.rotary"),
        ("attributes: {rotary_interleaved: 1}", "attributes.rotary_interleaved"),
        ("attributes: {do_rotary: 2}", "attributes.do_rotary"),
        ("inputs: {position_ids: {}}", "inputs.position_ids"),
        ("inputs: {cos_cache: {}}", "inputs.cos_cache"),
        ("attributes: {k_norm_epsilon: 0.1}", "attributes.k_norm_epsilon"),
        ("attributes: {softcap: -2}", "attributes.softcap"),
        ("attributes: {smooth_softmax: 1}, inputs: {head_sink: {}}", "attributes.smooth_softmax"),
        ("cache: {mode: none}, data: {unused: nan}", "data.unused"),
        ("cache: {dtype: int8}, data: {unused: nan}", "data.unused"),
        ("graph: {omit: [output_qk]}", "graph.omit"),
        (PAGED + "cache: {mode: static}", "cache.mode"),
        (PAGED + "cache: {capacity: 64}", "cache.capacity"),
        (PAGED + "cache: {shared: true}", "cache.shared"),
        (PAGED + "cache: {unmapped: evicted}", "cache.unmapped"),
        (PAGED + "past: [16], cache: {prefix: 1}", "cache.prefix"),
        (PAGED + "attributes: {rotary_offset: 16}", "attributes.rotary_offset"),
        (PAGED + "cache: {block_size: 256, dtype: int8, scales: per_channel}", None),
        ("attributes: {do_rotary: 0, rotary_interleaved: 0, softcap: 0.0, smooth_softmax: -1}", None),
        ("inputs: {position_ids: {}}, idle: [rotary]", None),
    ],
)
def test_an_idle_setting_is_named_by_file_and_line(write, settings, idle):
    path = write(f"cases:\n- {{id: mine, steps: [{{new: [4]}}],\n   {settings}}}")
    found = [warning.partition(" does nothing: ")[0] for warning in warnings_of(path)]
    assert found == ([f"{path}:3: warning: {idle}"] if idle else [])


def test_a_shared_setting_is_idle_only_if_no_case_uses_it(write):
    text = """
        heads: {rotary: 32}
        steps: [{new: [4]}]
        cases:
          - {id: plain, cache: {scales: per_channel}, matrix: {cache.dtype: [null, int8]}}
          - {id: turned, matrix: {dtype: [float16, float32]}, attributes: {do_rotary: 1}}
    """
    assert warnings_of(write(text)) == warnings_of(write(text), "plain[no_dtype]") == []
    (once,) = warnings_of(write(text.replace("do_rotary: 1", "softcap: 1")))
    assert "cases.yaml:1: warning: heads.rotary does nothing" in once


@pytest.mark.parametrize(
    ("typed", "read"), [("1.10", "1.1"), ("007", "7"), ("1e3", "1000.0"), ("'1.10'", None), ("12", None)]
)
def test_an_id_that_yaml_changes(write, typed, read):
    path = write(f"cases:\n- steps: [{{new: [1]}}]\n  id: {typed}\n  matrix: {{dtype: [float16, float32]}}")
    said = f"{path}:3: warning: YAML reads the id {typed} as the number {read}; put it in quotes"
    assert warnings_of(path) == ([said] if read else [])


def test_the_catalogue_draws_no_warning():
    assert [warning for file in catalogue.BUNDLED.rglob("*.yaml") for warning in warnings_of(file)] == []


@pytest.mark.parametrize(
    ("settings", "dull"),
    [
        ("steps: [{new: [4]}]", ""),
        ("steps: [{new: [1]}]", ""),
        ("steps: [{new: [4]}], inputs: {value: {fill: 0}}", ""),
        ("steps: [{new: [4]}], inputs: {query: {fill: 0}}", ""),
        ("steps: [{new: [4]}], inputs: {query: {std: 0.0003}}", MEAN),
        ("steps: [{new: [4], inputs: {query: {std: 0.0003}}}, {new: [1]}]", ""),
        ("steps: [{new: [4]}], dtype: bfloat16, inputs: {query: {mean: 40}, key: {mean: 40}}", MEAN),
        (
            "past: [99], steps: [{new: [4]}], dtype: bfloat16, inputs: {query: {fill: 9}, key: {fill: 9}}",
            ZEROS,
        ),
    ],
)
def test_a_case_is_weak_if_a_dull_output_passes_every_step(settings, dull):
    assert Trial(entry_of(settings)).weakness() == dull
