import sys

from gqa_harness import cli
from gqa_harness.commands import bisect
from gqa_harness.trials.results import CaseResult

CASE = "cases: [{id: one, op: GroupQueryAttention, dtype: float32, heads: {query: 2, kv: 1, size: 8}, "
CASE += "steps: [{new: [3]}]}]"


def test_bisect_shows_a_fault_that_came_and_went():
    seen = {"1.0": "unsupported", "1.1": "pass", "1.2": "pass", "1.3": "wrong", "1.10": "pass"}
    history = {name: CaseResult(case="one", provider="p", verdict=verdict) for name, verdict in seen.items()}
    assert [" ".join(line.split()) for line in bisect.report([history]).splitlines()[1:]] == [
        "one",
        "1.0 unsupported",
        "1.1 to 1.2 pass",
        "1.3 wrong",
        "1.10 pass",
        "The verdict changes at 1.1, 1.3, 1.10.",
    ]


def test_bisect_names_what_it_could_not_test(tmp_path, capsys):
    (tmp_path / "case.yaml").write_text(CASE)
    assert cli.main(["bisect", str(tmp_path / "case.yaml"), "--releases", f"nonsense,{sys.executable}"]) == 0
    printed = capsys.readouterr().out
    assert " pass" in printed
    assert "could not start: nonsense" in printed


def test_bisect_needs_releases(tmp_path, capsys):
    (tmp_path / "case.yaml").write_text(CASE)
    assert cli.main(["bisect", str(tmp_path / "case.yaml"), "--provider", "torch-sdpa"]) == 4
    assert "has releases" in capsys.readouterr().err


def test_doctor(capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert cli.main(["doctor", "ort-cpu", "ort-cuda"]) == 1
    _, cpu, cuda = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines())
    assert cpu.startswith("ort-cpu ready onnxruntime 1.")
    assert cuda.startswith("ort-cuda NOT READY")
    assert "pip install" in cuda
