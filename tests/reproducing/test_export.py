"""An exported script fails exactly when its case does."""

import json
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from agreement import both_outcomes, run_script, sample
from onnx import numpy_helper
from onnx.backend.test.runner import Runner

from gqa_harness.case_files import catalogue
from gqa_harness.exporting import replay
from gqa_harness.exporting.export import SCRIPT, SCRIPT_TEXT, folder_name
from gqa_harness.judge.numbers import decode
from gqa_references import codes

STEPS = "id: a, cache: {mode: static, shared: true}, past: [3, 1], steps: [{new: [1, 1], repeat: 3}]"
PADDED = "id: a, cache: {mode: static}, steps: [{new: [4, 2]}]"
TWICE = """id: a, graph: {same_as_plain: true}, inputs: {total_sequence_length: {source: computed}},
    data: {values: positive}, steps: [{new: [4]}, {new: [1]}]"""
INVALID = "id: a, attributes: {causal: 0, local_window_size: 2}, steps: [{new: [4]}], expect: {error: %s}"


def test_scripts_agree_with_a_sample_of_the_catalogue(cpu, tmp_path):
    entries = catalogue.load_all([catalogue.BUNDLED / "regressions", catalogue.BUNDLED / "models"])
    outcomes = set()
    for entry in sample(entries, cpu, count=12, seed=0):
        due, said, text = both_outcomes(cpu, entry, tmp_path / folder_name(entry.case.id))
        assert said == due, f"{entry.case.id}: {text}"
        outcomes.add(due)
    assert outcomes == {"pass", "fails", "unsupported"}


@pytest.mark.parametrize(
    ("case", "due", "words"),
    [
        (
            STEPS.replace("static", "static, dtype: int4") + ", attributes: {do_rotary: 1}",
            "pass",
            "step 3 of 3",
        ),
        ("id: a, graph: {dims: literal}, past: [2], steps: [{new: [2]}, {new: [1]}]", "pass", "step 2 of 2"),
        (TWICE, "pass", "step 4 of 4"),
        (INVALID % "local_window_size must be -1", "pass", "refused"),
        (INVALID % "other words", "fails", "for another reason"),
        ("id: a, steps: [{new: [4]}], expect: {error: true}", "fails", "accepted"),
        ("id: a, dtype: bfloat16, steps: [{new: [4]}]", "unsupported", "bfloat16"),
    ],
)
def test_the_script_gives_the_verdict_of_the_case(cpu, case_file, tmp_path, case, due, words):
    (entry,) = catalogue.load(case_file(case))
    *outcomes, text = both_outcomes(cpu, entry, tmp_path / "out")
    assert outcomes == [due, due], text
    assert words in text


@pytest.mark.parametrize(
    ("case", "fault", "verdict", "words"),
    [
        (PADDED, "outputs[0][1, 2:] = outputs[1][1, :, 2:] = np.nan", "pass", "within its bound"),
        (PADDED, "outputs[0][1, 1, 5] += 0.02", "wrong", "worst at batch 1, token 1, head 0, channel 5"),
        (PADDED, "outputs[0][0, 0, 0] = np.nan", "wrong", "seen nan"),
        (PADDED, "outputs[2][1, 0, 1, 7] += 0.01", "wrong", "present_value: 1 of"),
        (PADDED, "outputs[0] = outputs[0].astype('f4')", "wrong", "is due"),
        (
            STEPS,
            "outputs[1].view('u2')[0, 1, 2, 9] ^= self.runs == 3",
            "wrong",
            "step 3 of 3\nwrong: present_key",
        ),
        (
            TWICE,
            "outputs[0].view('u2')[0, 0, 0] ^= self.runs == 2 and 'total_sequence_length' in feeds",
            "wrong",
            "step 4 of 4\nwrong: the plain model (seen) differs",
        ),
        (STEPS, "feeds['query'][0] = 0", "wrong", "changed its input query"),
        (STEPS, "raise ValueError('no thanks')", "refused", "no thanks"),
        (STEPS, "raise ValueError('CUDA failure 700')", "crash", "CUDA failure"),
        (STEPS, "import time; time.sleep(60)", "timeout", "no answer within 1 s"),
    ],
)
def test_the_script_sees_what_the_harness_sees(cli, faulty, case_file, case, fault, verdict, words):
    options = ["--provider", faulty(fault), "--step-timeout", 1 if verdict == "timeout" else 60]
    status, _, said = cli("export", case_file(case), "-o", "out", *options)
    assert (status, f"a: {verdict} on" in said) == (0, True)
    done = run_script(Path("out"), ["gqa_harness", "gqa_references"])
    assert done.returncode == (verdict != "pass")
    assert words in done.stdout + done.stderr


def test_a_broken_backend_is_no_clean_refusal(cli, case_file):
    Path("broken.py").write_text("def prepare(model): return undefined_name")
    status, _, said = cli("export", case_file(INVALID % "true"), "-o", "out", "--provider", "backend:broken")
    assert (status, "a: crash on" in said) == (0, True)
    done = run_script(Path("out"), ["gqa_harness", "gqa_references"])
    assert (done.returncode, "crash: NameError" in done.stdout) == (1, True)


def test_the_script_passes_once_the_fault_is_mended(cli, faulty, case_file):
    cli("export", case_file(STEPS), "-o", "out", "--provider", faulty("outputs[1] += 1"))
    faulty("pass  # mended")
    done = run_script(Path("out"), [])
    assert (done.returncode, "step 3 of 3" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("case", "sets"),
    [
        ("dtype: float32, steps: [{new: [40]}, {new: [1]}]", 2),
        ("dtype: float32, graph: {dims: literal}, steps: [{new: [4]}, {new: [1]}]", 2),
        ("op: Attention, dtype: float32, steps: [{new: [4]}]", 1),
        (
            "dtype: float32, cache: {mode: static, capacity: 5}, steps: [{new: [4]}, {new: [1]}]",
            1,
        ),  # once full
        ("dtype: float32, cache: {mode: static, shared: true}, steps: [{new: [4]}]", 0),
        ("dtype: float32, steps: [{new: [4, 2]}]", 0),  # padding
        ("dtype: float16, steps: [{new: [40]}]", 0),
        ("dtype: float32, attributes: {causal: 2}, steps: [{new: [4]}], expect: {error: true}", 0),
    ],
)
def test_a_right_runtime_passes_every_data_set_under_onnxs_own_comparison(cli, case_file, case, sets):
    assert cli("export", case_file(f"id: a, {case}"), "-o", "out", "--no-run")[0] == 0
    found = list(Path("out").rglob("test_data_set*"))
    assert len(found) == sets

    def load(folder, kind):
        files = (folder / f"{kind}_{index}.pb" for index in range(len(list(folder.glob(f"{kind}_*.pb")))))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    for folder in found:
        tolerance = json.loads((folder.parent / "data.json").read_text())
        session = onnxruntime.InferenceSession(folder.parent / "model.onnx")
        names = [each.name for each in session.get_inputs()]
        seen = session.run(None, dict(zip(names, load(folder, "input"), strict=True)))
        Runner.assert_similar_outputs(load(folder, "output"), seen, **tolerance)
        with pytest.raises(AssertionError):
            Runner.assert_similar_outputs(load(folder, "output"), [x * 1.01 for x in seen], **tolerance)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.uint8, np.int8, np.float16]
)
def test_the_script_reads_every_bit_pattern(tmp_path, dtype):
    size = np.dtype(dtype).itemsize
    cells = np.arange(256**size, dtype=f"u{size}").view(dtype).reshape(2, -1)
    onnx.save_tensor(numpy_helper.from_array(cells, "x"), tmp_path / "x.pb")
    read = replay.read_tensor(tmp_path / "x.pb", cells.dtype.name, cells.shape).array()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(decode(read), codes.unpack(cells))


def test_text_becomes_neither_code_nor_a_path(cli, case_file, tmp_path):
    code = '"""\'\'\'; open("ran", "w") #'
    ids = ["../../up", "/root", "C:\\x", "..", "nul", "A", "a", "é", code]
    text = json.dumps(f"{code}\n{code}")
    cases = [
        f"id: {json.dumps(name)}, why: {text}, steps: [{{new: [1]}}], expect: {{error: {text}}}"
        for name in ids
    ]
    assert cli("export", case_file(*cases), "-o", "deep/er/out", "--no-run")[0] == 0
    scripts = list(tmp_path.rglob(SCRIPT))
    assert len({script.parent.name.lower() for script in scripts}) == len(ids)
    assert {script.parent.parent for script in scripts} == {tmp_path / "deep/er/out"}
    assert {script.read_text() for script in scripts} == {SCRIPT_TEXT}
    assert run_script(tmp_path / "deep/er/out" / folder_name(code)).returncode == 1
    assert not list(tmp_path.rglob("ran"))


def test_a_case_can_be_exported_for_another_machine(cli, case_file):
    assert cli("export", case_file(STEPS), "-o", "out", "--provider", "ort-cuda:flash", "--no-run")[0] == 0
    settings = json.loads(Path("out/case.json").read_text())
    assert settings["backend"] == "FLASH_ATTENTION"
    assert settings["options"] == {"sdpa_kernel": "1"}
    assert all(name.startswith("ORT_") for name in settings["environment"])
    on_gpu = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    assert run_script(Path("out")).returncode == (0 if on_gpu else 125)


@pytest.mark.parametrize(
    ("served", "fault", "status"),
    [(["A", "B", "B"], 0, 0), (["B", "B", "B"], 0, 125), (["B", "B", "A"], 1, 1), (["A", "A", "B"], 1, 125)],
)
def test_only_the_pinned_backend_is_praised_or_blamed(cli, cpu, case_file, served, fault, status):
    cli("export", case_file(STEPS), "-o", "out", "--no-run")
    settings = json.loads(Path("out/case.json").read_text())
    backends = list(served)

    class Dispatching:
        def run(self, request, gaps):
            ran = cpu.client.run(request, gaps)
            backend, output = backends.pop(0), ran.outputs["output"]
            return replace(
                ran, backend=backend, outputs=ran.outputs | {"output": output + fault * (not backends)}
            )

    judgement = replay.replay(Path("out"), settings | {"backend": "A"}, Dispatching())
    assert replay.STATUS.get(judgement.verdict, 1) == status
