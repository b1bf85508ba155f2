"""`check` on folders as onnxruntime-genai's builder writes them, and beside the source's configuration."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from tiny_decoders import HEADS, KV_HEADS, LAYERS, SIZE, WIDTH, decoder

from gqa_harness.case_files import catalogue

LLAMA = {"model_type": "llama", "num_hidden_layers": LAYERS, "hidden_size": WIDTH, "rope_theta": 1e4}
LLAMA |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "max_position_embeddings": 2048}
GEMMA = LLAMA | {"model_type": "gemma2", "head_dim": SIZE, "sliding_window": 24}
GEMMA |= {"query_pre_attn_scalar": 25, "attn_logit_softcapping": 50}
SLIDING = {"local_window_size": 24, "sliding_window_cache": 1}
AS_GEMMA = {n: {"scale": 0.2, "softcap": 50.0} | (SLIDING if n % 2 == 0 else {}) for n in range(LAYERS)}


def export(source=None, window=None, sliding=(), kind="", context=2048, **form):
    Path("export").mkdir(exist_ok=True)
    onnx.save(decoder(theta=1e4, **form), "export/model.onnx")
    names = {"past_key_names": "past_key_values.%d.key", "past_value_names": "past_key_values.%d.value"}
    names["past_conv_names"] = "past.%d.conv"
    outputs = {
        key.replace("past", "present"): "present.%d" + name.partition("%d")[2] for key, name in names.items()
    }
    own = {
        "filename": "model.onnx",
        "head_size": SIZE,
        "hidden_size": WIDTH,
        "inputs": names,
        "outputs": outputs,
    }
    if window:
        own["sliding_window"] = {"window_size": window, "layers": [*sliding]}
        own["sliding_window"] |= {"slide_key_value_cache": False, "slide_inputs": False}
    model = {"type": kind, "decoder": own, "context_length": context}
    genai = {"model": model, "search": {"past_present_share_buffer": True}}
    Path("export/genai_config.json").write_text(json.dumps(genai))
    if source:
        Path("export/config.json").write_text(json.dumps(source), "utf-8-sig")  # as Notepad may save it
    return "export"


def features(done, layer=0):
    return {*done.run["cases"][f"/layers.{layer}/attn"]["features"]}


@pytest.mark.parametrize("form", [{}, {"embeddings": True}, {"state": True}], ids=str)
def test_a_folder_needs_no_option(check, form):
    done = check(export(LLAMA, kind="llama", **form))
    assert (done.status, done.verdicts) == (0, ["pass"] * LAYERS), done.text + done.errors
    assert {"prompt", "decode"} <= features(done)
    assert "compared with config.json: window, heads, KV heads, head size, scale, cap, sinks" in done.text


def test_the_steps_reach_a_window_and_an_eviction_or_prove_nothing(check):
    done = check(export(GEMMA, 24, [0, 2], attributes=AS_GEMMA))
    assert (done.status, done.verdicts) == (0, ["pass"] * LAYERS), done.text
    assert "windowed_cache" in features(done)
    assert "no key" not in done.text
    short = check(export(GEMMA, 24, [0, 2], context=30, attributes=AS_GEMMA))
    assert (short.status, short.verdicts) == (5, ["pass"] * LAYERS), short.text
    assert "the sliding cache of 2 layers evicted no key" in short.text


def test_a_long_window_is_reached_in_several_steps(check):
    done = check(export(attributes={1: {"local_window_size": 600}}))
    assert (done.status, len(done.results[0]["step_ratios"])) == (0, 5), done.text
    assert "step 5 of 5" in done.errors


def test_a_dropped_window_is_wrong_even_though_the_model_stops(check):
    done = check(export(LLAMA | {"model_type": "mistral", "sliding_window": 8}, window=8))
    assert (done.status, done.verdicts) == (1, ["wrong"] * LAYERS)
    assert "layers 0-2: window: none in the model, 8 in config.json" in done.text
    assert "the model stopped at step 1" in done.text
    Path("export/config.json").unlink()
    assert "window: none in the model, 8 in genai_config.json" in check("export").text


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"sliding_window": 25}, "layers 0, 2: window: 24 in the model, 25 in"),
        ({"layer_types": ["full_attention"] * 3}, "layers 0, 2: window: 24 in the model, none in"),
        ({"num_attention_heads": 8}, "heads: 4 in the model, 8 in"),
        ({"num_key_value_heads": 1}, "KV heads: 2 in the model, 1 in"),
        ({"head_dim": 32}, "head size: 16 in the model, 32 in"),
        ({"query_pre_attn_scalar": 16}, "scale: 0.2 in the model, 0.25 in"),
        ({"attn_logit_softcapping": None}, "cap: 50 in the model, none in"),
        ({"model_type": "gpt_oss"}, "sinks: no in the model, yes in"),
        ({"rope_theta": 5e5}, "rope_theta: 10000 in the model, 500000 in"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "(linear): "),
    ],
    ids=lambda x: next(iter(x)) if isinstance(x, dict) else "",
)
def test_each_setting_is_held_to_the_source(check, change, said):
    Path("source.json").write_text(json.dumps(GEMMA | change))
    done = check(export(attributes=AS_GEMMA), "--config", "source.json", "--length", 3, "--decodes", 0)
    assert (done.status, said in done.text) == (1, True), done.text


def test_what_the_source_leaves_open_is_not_guessed(check):
    done = check(export(LLAMA | {"model_type": "novel", "sliding_window": 8}, attributes={0: {"scale": 0.2}}))
    assert done.status == 0, done.text
    assert "leaves them open: window, head size, scale, cap, sinks, rotary" in done.text


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (
            "config.json",
            json.dumps(LLAMA | {"num_hidden_layers": 5}),
            "it has 5 attention layers, and the model 3",
        ),
        ("config.json", json.dumps(LLAMA | {"hidden_size": 96}), "its hidden size is 96"),
        ("config.json", json.dumps(LLAMA | {"model_type": "gpt_oss"}), "it is of gpt_oss, and genai_config"),
        ("config.json", json.dumps(LLAMA | {"head_dim": "wide"}), "head_dim: Input should be"),
        ("config.json", "{", "config.json is no JSON"),
        ("genai_config.json", "[]", "it holds no object"),
        ("genai_config.json", "{}", "has no model.decoder.filename"),
        ("genai_config.json", '{"model": {"decoder": {"filename": "gone.onnx"}}}', "gone.onnx: No such file"),
    ],
    ids=range(8),
)
def test_a_bad_folder_gets_one_line(check, file, text, cause):
    Path(export(kind="llama"), file).write_text(text)
    done = check("export")
    assert (done.status, cause in done.errors, done.errors.count("\n")) == (4, True, 1), done.errors


def test_a_folder_without_a_model_is_named(check):
    assert ". holds no .onnx file" in check(".").errors


def test_import_takes_a_folder(cli):
    assert cli("import", export(attributes=AS_GEMMA), "-o", "cases.yaml").status == 0
    sliding, whole = catalogue.load(Path("cases.yaml"))
    assert sliding.case.id.startswith("export-")
    assert "windowed_cache" in sliding.features
    assert "shared_buffer" in whole.features


@pytest.mark.parametrize(("step", "status", "saturated"), [(0.05, 0, "0.0% of K's"), (0.0005, 5, "9")])
def test_saturated_codes_are_told_for_each_layer(check, step, status, saturated):
    done = check(export(step=step))
    assert (done.status, done.verdicts) == (status, ["pass"] * LAYERS), done.text
    assert all(result["message"].startswith(saturated) for result in done.results)
    moved = float(done.results[0]["message"].rpartition("moves the output by ")[2].removesuffix("%"))
    assert moved > 50 if status else moved < 5


def test_a_batch_that_is_padded_on_the_left_fails(check):
    mask = np.array([[1, 1, 1, 1], [0, 0, 1, 1]])
    np.savez("left.npz", input_ids=mask * [5, 6, 7, 8], attention_mask=mask)
    done = check(export(), "--inputs", "left.npz")
    assert (done.status, done.verdicts) == (1, ["wrong"] * LAYERS)
    assert "batch entry 1 is padded on the left" in done.text
