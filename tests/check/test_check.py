"""`gqa-harness check`, as a user calls it."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from tiny_decoders import OPS, VOCABULARY, decoder
from tokenizers import Tokenizer, models, pre_tokenizers

from gqa_harness.case_files import catalogue
from gqa_harness.cli import main
from gqa_harness.judge.outcome import Executed, Ran
from gqa_harness.model_check import model as tapped_model
from gqa_harness.model_check import recording
from gqa_harness.model_check.tapping import Trace, effect_of
from gqa_harness.trials.runner import Trial
from gqa_harness.worker import messages

ROOT = Path(__file__).parents[2]
CAPPED = {1: {"softcap": 1.0}}


def faulty(fault=""):
    return "--provider", "backend:layered_backend", "--provider-option", f"fault={fault}"


@pytest.mark.parametrize(
    ("op", "dtype", "words"),
    [
        ("GroupQueryAttention", "float16", ["--shared"]),
        ("Attention", "float32", []),
        ("PagedAttention", ml_dtypes.bfloat16, faulty()),
    ],
)
def test_a_right_provider_passes_every_layer_in_every_step(check, op, dtype, words):
    done = check(decoder(op, dtype), *words)
    assert (done.status, done.verdicts) == (0, ["pass"] * 3), done.text
    assert [result["case"] for result in done.results] == [f"/layers.{n}/attn" for n in range(3)]
    assert all(len(r["step_ratios"]) == 4 and 0 < r["error_ratio"] < 1 for r in done.results)
    assert not any("warning" in result for result in done.results)
    assert {"prompt", "decode"} <= {*done.run["cases"]["/layers.0/attn"]["features"]}
    assert "step 4 of 4" in done.errors


@pytest.mark.parametrize("op", OPS)
def test_the_one_wrong_layer_is_named_and_its_case_repeats_it(check, op):
    done = check(decoder(op, attributes=CAPPED), *faulty("no-softcap"), "--save-case", "out/bug.yaml")
    assert (done.status, done.verdicts) == (1, ["pass", "wrong", "pass"])
    assert "first wrong: layer 1 (/layers.1/attn) at step 1" in done.text
    assert "softcap" in done.results[1]["diagnosis"]
    assert "wrong alone too" in done.text
    Path("out").rename("moved")
    (entry,) = catalogue.load(Path("moved/bug.yaml"))
    worst = done.results[1]["worst"][0]
    assert any(
        worst["due"] in each.values for each in Trial(entry).step(0, None, frozenset()).expected.values()
    )


def test_a_fault_that_needs_the_real_numbers_shrinks_and_exports(check, cli):
    words = faulty("large-queries")
    done = check(
        decoder(gains={2: 10}, packed=True),
        *words,
        "--length",
        9,
        "--head-size",
        16,
        "--save-case",
        "bug.yaml",
    )
    assert done.verdicts == ["pass", "pass", "wrong"], done.text
    assert cli("fuzz", "bug.yaml", *words).status == 0
    (small,) = catalogue.load(next(Path("fuzzed").glob("*.yaml")))
    assert [name for name, given in small.case.inputs.items() if given and given.file] == ["query"]
    assert Path(small.case.inputs["query"].file).parent == Path("fuzzed").absolute()
    assert small.case.heads.query * small.case.steps[0].new[0] < 4 * 9
    assert "rotary" not in small.features
    assert "wrong" in cli("export", "bug.yaml", *words, "-o", "exported").errors
    assert cli("run", "exported/case.yaml").status == 0  # ONNX Runtime is right on it


def test_a_cache_spoilt_in_a_later_step_is_found_there(check):
    done = check(decoder(), *faulty("late-cache"))
    assert (done.verdicts, done.results[1]["step"]) == (["pass", "wrong", "pass"], 3)
    assert "present_key: 1 cells that had to stay were changed" in done.text
    assert "Alone, it is right" in done.text
    assert [float(ratio) > 1 for ratio in done.results[1]["step_ratios"]] == [False, False, True, False]


def test_nan_is_blamed_on_the_layer_that_made_it(check):
    done = check(decoder(), *faulty("nan"))
    assert (done.status, done.verdicts) == (1, ["pass", "wrong", "unsupported"])
    assert "layer 2: not judged: its input query already holds NaN" in done.text


def test_nan_from_elsewhere_is_no_pass_and_no_accusation(check):
    done = check(decoder(gains={1: np.nan}))
    assert (done.status, done.verdicts) == (5, ["pass", "unsupported", "unsupported"])


def test_dull_inputs_and_an_idle_window_are_told(check):
    done = check(decoder(gains={0: 0}, attributes={2: {"local_window_size": 64}}), "--length", 37)
    assert (done.status, done.run["unproven"]) == (5, True)
    assert ["too dull" in result.get("warning", "") for result in done.results] == [True, False, False]
    assert "layer 0: its inputs are too dull to judge: the mean" in done.text
    assert "the window of 1 layer hid no key" in done.text
    assert "hid no key" not in check("model.onnx", "--length", 70).text


def test_a_fault_that_the_taps_hide_is_no_clean_bill(check):
    done = check(decoder(), *faulty("fused"))
    assert (done.status, done.verdicts) == (5, ["pass"] * 3)
    assert "without taps, logits differs" in done.results[0]["warning"]
    assert "may not hold" in done.text
    assert '<h1 class="">No new failures (unproven)' in Path("reports/check/index.html").read_text("utf-8")


def test_a_lost_fusion_is_named():
    traces = Trace(["y"]), Trace(["y"])
    graphs = [Executed("a", "Softmax", "CPU"), Executed("b", "MemcpyToHost")], [Executed("a", "Fused")]
    for trace, nodes in zip(traces, graphs, strict=True):
        trace.add(Ran({"y": np.ones(2)}, executed=tuple(nodes)))
    effect = effect_of(*traces)
    assert "took away 1 Fused, and added 1 Softmax on CPU; the model's outputs stayed" in effect.says
    assert not effect.grave


def test_a_crash_keeps_what_was_judged(check):
    done = check(decoder(), *faulty("abort"))
    assert (done.status, done.run["complete"]) == (4, False)
    assert "the model stopped at step 3 (crash): the worker died of SIGABRT" in done.text
    assert [len(result["step_ratios"]) for result in done.results] == [2] * 3


def test_a_node_that_is_not_understood_is_not_judged(check):
    model = decoder("Attention", attributes={0: {"novelty": 1}})
    done = check(model, *faulty())
    assert (done.status, done.verdicts) == (5, ["unsupported", "pass", "pass"])
    assert "does not know its attribute novelty" in done.text


def test_a_node_without_a_reference_leaves_the_model_unproven(check):
    model = decoder()
    inputs = [model.graph.node[0].output[0]] * 3
    stranger = helper.make_node("NovelAttention", inputs[:2], ["unused"], domain="com.microsoft")
    model.graph.node.append(stranger)
    done = check(model, *faulty())
    assert (done.status, done.verdicts) == (5, ["pass"] * 3), done.text
    assert "1 node of com.microsoft.NovelAttention, for which there is no reference" in done.text
    alone = check(one_node("MultiHeadAttention", "x"))
    assert (alone.status, "not judged: 1 node of x.MultiHeadAttention" in alone.text) == (5, True)


def test_a_damaged_archive_is_named(check):
    np.savez_compressed("given.npz", input_ids=np.arange(4000).reshape(1, -1) % 50)
    data = bytearray(Path("given.npz").read_bytes())
    data[63:90] = b"\xff" * 27
    Path("given.npz").write_bytes(data)
    done = check(decoder(), "--inputs", "given.npz")
    assert (done.status, "given.npz is no file of arrays" in done.errors) == (4, True)


@pytest.mark.skipif(sys.platform != "linux", reason="uses signals")
def test_sigterm_leaves_a_report_and_no_temporary_folder(tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    (tmp_path / "temp").mkdir()
    (tmp_path / "ends.py").write_text(
        "import os, time\ndef prepare(model): os.kill(os.getppid(), 15); time.sleep(600)"
    )
    words = "check", "model.onnx", "--provider=ort-cpu", "--provider=backend:ends"
    environment = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    done = subprocess.run([sys.executable, "-m", "gqa_harness", *words], cwd=tmp_path, env=environment)
    run = json.loads((tmp_path / "reports/check/results.json").read_text())
    assert (done.returncode, run["complete"], len(run["results"])) == (2, False, 3)
    assert [path for path in (tmp_path / "temp").iterdir() if path.is_dir()] == []


def test_a_node_that_falls_back_to_the_cpu_is_not_the_providers(check):
    pytest.importorskip("onnxruntime_ep_webgpu")
    forced = "--provider-option", "forceCpuNodeNames=gqa_harness_attention_1"
    done = check(decoder(), "--provider", "ort-webgpu", *forced, "--length", 5, "--decodes", 1)
    if "cannot start" in done.errors and not os.environ.get("CI"):
        pytest.skip(done.errors)
    assert (done.status, done.verdicts) == (5, ["pass", "unsupported", "pass"]), done.text
    assert "placed it on CPUExecutionProvider" in done.text


def test_weights_are_read_through_the_links_of_a_hub_cache_and_nothing_is_changed(check):
    for folder in "blobs", "snapshot":
        Path(folder).mkdir()
    onnx.save(decoder(dtype="float16"), "blobs/model", save_as_external_data=True, location="weights")
    Path("blobs/weights").rename("blobs/123")
    Path("snapshot/model.onnx").symlink_to("../blobs/model")
    Path("snapshot/weights").symlink_to("../blobs/123")

    def contents():
        return {
            path: path.read_bytes() for folder in ("blobs", "snapshot") for path in Path(folder).iterdir()
        }

    before = contents()
    done = check("snapshot/model.onnx", "--provider", "ort-cpu", "--provider", "backend:layered_backend")
    assert (done.status, done.verdicts) == (0, ["pass"] * 6)
    assert contents() == before
    Path("snapshot/model.onnx").unlink()
    Path("snapshot/model.onnx").write_bytes(before[Path("blobs/model")])
    assert "weights lie outside its folder" in check("snapshot/model.onnx").errors
    Path("snapshot/weights").unlink()
    assert "there is no file weights" in check("snapshot/model.onnx").errors


def test_weights_too_large_for_a_message_stay_outside_it(check, monkeypatch):
    monkeypatch.setattr(tapped_model, "LARGEST_MESSAGE", 1000)
    onnx.save(decoder(), "model.onnx", save_as_external_data=True, location="weights")
    model = tapped_model.TappedModel(Path("model.onnx"))
    assert (
        len(model.serialise(model.outputs_with(model.taps), embed=True)) < Path("weights").stat().st_size / 10
    )


def test_text_tokens_and_files_give_the_same_steps(check):
    tokenizer = Tokenizer(models.WordLevel({"a": 3, "b": 7, "c": 1}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    np.savez("ids.npz", input_ids=np.array([[7, 3, 1, 7]], np.int32))
    done = check(decoder(), "--prompt", "b a c b")
    assert "'--prompt=b a c b'" in done.results[0]["command"]
    for words in ["--tokens", "7,3,1,7"], ["--inputs", "ids.npz", "--decodes", 3]:
        other = check("model.onnx", *words)
        assert [r["step_ratios"] for r in other.results] == [r["step_ratios"] for r in done.results]
    assert main(shlex.split(other.results[0]["command"])[1:]) == 0


def test_files_give_a_padded_batch_and_then_a_step_of_their_own(check):
    mask = np.array([[1, 1, 1, 1], [1, 1, 0, 0]])
    np.savez("prompt.npz", input_ids=mask * [5, 6, 7, 8], attention_mask=mask)
    np.savez("next.npz", input_ids=[[9], [4]])
    done = check(decoder(), "--inputs", "prompt.npz", "--inputs", "next.npz")
    assert (done.status, len(done.results[0]["step_ratios"])) == (0, 2)
    assert {"batch", "padding", "decode"} <= {*done.run["cases"]["/layers.0/attn"]["features"]}


def with_input(name):
    model = decoder()
    model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]))
    return model


def one_node(op, domain):
    graph = helper.make_graph([helper.make_node(op, [], ["y"], domain=domain)], "g", [], [])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, 1)])


@pytest.mark.parametrize(
    ("model", "words", "arrays", "cause"),
    [
        (lambda: "absent.onnx", [], {}, "absent.onnx: No such file"),
        (lambda: "given.npz", [], {}, "is no ONNX model"),
        (lambda: one_node("Noise", "x"), [], {}, "model.onnx has no attention"),
        (lambda: with_input("pixels"), [], {}, "step 1 lacks the input pixels"),
        (decoder, ["--tokens", VOCABULARY], {}, "the token 50 is not among the model's 50"),
        (decoder, ["--tokens", ""], {}, "has no token"),
        (decoder, ["--prompt", "a"], {}, "no tokenizer.json beside"),
        (decoder, ["--provider", "torch-sdpa"], {}, "cannot run a model"),
        (decoder, ["--inputs", "model.onnx"], {}, "no file of arrays"),
        (decoder, ["--inputs", "given.npz"], {"ids": [[1]]}, "no input ids"),
        (decoder, ["--inputs", "given.npz"], {"input_ids": [1]}, "shape [1], and the model takes [batch,"),
        (decoder, ["--inputs", "given.npz"], {"input_ids": [[1.5]]}, "must be int64"),
        (decoder, ["--inputs", "given.npz"], {"input_ids": np.ones((0, 4), int)}, "needs a sequence"),
        (decoder, ["--inputs", "given.npz"], {"input_ids": np.ones((1, 0), int)}, "needs a sequence"),
        (decoder, ["--length", 0], {}, "must be a whole number from 1"),
        (decoder, ["--save-case", "bug.txt"], {}, "ends in .yaml"),
    ],
)
def test_bad_input_is_named(check, model, words, arrays, cause):
    np.savez("given.npz", **arrays)
    done = check(model(), *words)
    assert (done.status, done.results) == (4, [])
    assert cause in done.errors


def test_a_file_of_tensors_that_does_not_fit_is_the_cases_mistake(cli):
    np.savez("t.npz", query=np.ones((1, 2, 4, 64)))
    given = {"query": "needs [1, 3, 4, 64]", "key": "has no array key"}
    for name, cause in given.items():
        Path("c.yaml").write_text(
            f"cases: [{{id: c, steps: [{{new: 3}}], inputs: {{{name}: {{file: t.npz}}}}}}]"
        )
        assert cause in cli("export", "c.yaml").errors


def test_each_smoke_case_can_be_recorded_from_its_calls_alone(tmp_path):
    """`record` raises unless the case that it makes has the very same inputs."""
    files = ["gqa/smallest.yaml", "paged/smallest.yaml", "attention/smoke.yaml", "gqa/features.yaml"]
    entries = catalogue.load_all([ROOT / "cases" / file for file in files])
    unseen, count = set().union(*(entry.features for entry in entries)), 0
    for entry in entries:
        case = entry.case
        if case.expect or case.graph.rotary or case.cache.scatter or unseen.isdisjoint(entry.features):
            continue
        unseen -= entry.features
        for step in Trial(entry).true_steps():
            call = replace(step.call, outputs=frozenset(step.job.outputs))
            again = recording.record(call, frozenset(), case.cache.shared, False, tmp_path / "t.npz")
            assert again.operator.attributes_of(again.case).items() >= call.attributes.items()
            count += 1
    assert count > 30


def test_each_node_has_its_own_backend():
    line = "\x1b[36mOperator=GroupQueryAttention Node=%s DataType=fp16 SdpaKernel=%s\x1b[0m\n"
    log = line % ("n_0", "XQA") + line % ("n_1", "FLASH_ATTENTION")
    assert messages.backends_in(log) == {"n_0": ("XQA", ""), "n_1": ("FLASH_ATTENTION", "")}


def test_a_function_body_is_told_from_a_kernel(check):
    model = decoder("Attention")
    for opset, backend, status in (23, "kernel", 0), (25, "function body", 5):
        model.opset_import[0].version = opset
        done = check(model, "--decodes", 0)
        assert (done.status, [result["kernel"] for result in done.results]) == (status, [backend] * 3)
