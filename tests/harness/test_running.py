"""Whole runs, as a user starts them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gqa_harness import providers
from gqa_harness.case_files import catalogue
from gqa_harness.trials.runner import Trial

CASES = """
    heads: {query: 2, kv: 1, size: 16}
    cases:
      - id: good
        tags: [mine]
        steps: [{new: [5]}, {new: [1]}]
        matrix: {dtype: [float32, float16, bfloat16]}
      - id: bad
        attributes: {causal: 0}
        steps: [{new: [3]}]
"""
FAULTY = ("--provider", "backend:faulty_backend")


def verdicts(done):
    return {case: result["verdict"] for case, result in done.results.items()}


def timeless(run):
    return [{key: value for key, value in result.items() if key != "seconds"} for result in run["results"]]


def test_a_run_writes_its_report(harness, write, tmp_path):
    done = harness("run", write(CASES, "my cases/fälle.yml"), "--junitxml", "junit.xml")
    assert done.status == 0
    assert verdicts(done) == {
        "good[float32]": "pass",
        "good[float16]": "pass",
        "good[bfloat16]": "unsupported",
        "bad": "pass",
    }
    assert 0 < done.results["good[float16]"]["error_ratio"] < 1
    assert done.run["complete"]
    assert (tmp_path / "reports/latest/index.html").stat().st_size
    assert 'skipped="1"' in (tmp_path / "junit.xml").read_text("utf-8")


def test_order_selection_and_workers_do_not_change_results(harness, write, tmp_path):
    path, providers = write(CASES).name, (*FAULTY, "--provider", "ort-cpu")
    whole = harness("run", path, *providers).run
    assert timeless(harness("run", path, *providers, "-n", 2).run) == timeless(whole)
    one = timeless(harness("run", path, "-m", "mine", "-k", "float32").run)
    assert len(one) == 1
    assert one[0] in timeless(whole)
    other_seed = harness("run", path, "--case", "good[float32]", "--seed", 1).results["good[float32]"]
    assert other_seed["error_ratio"] != one[0]["error_ratio"]


def test_a_second_interpreter_in_its_own_folder_gives_the_same_report(harness):
    here = harness("run", "--case=plain").run
    there = harness(
        "run", "--case=plain", "--dist=load", f"--tx=popen//python={sys.executable}//chdir=elsewhere"
    )
    assert there.status == 0, there.text
    assert (timeless(there.run), there.run["cases"], there.run["providers"]) == (
        timeless(here),
        here["cases"],
        here["providers"],
    )


def test_known_failures_are_strict(harness, write):
    path = write(CASES)
    known = write("- {cases: [bad, gone], verdict: wrong, reason: It is always causal.}", "known.yaml")
    options = ("run", path, *FAULTY, "--known-failures", known)
    covered = harness(*options, FAULT="always-causal")
    assert (covered.status, covered.results["bad"]["verdict"], covered.results["bad"]["known"]) == (
        0,
        "wrong",
        True,
    )
    assert "known.yaml:1: the known failure 'gone' matches no case" in covered.text
    assert harness(*options, "--no-known-failures", FAULT="always-causal").status == 0
    mended = harness(*options)
    assert mended.status == 1
    assert "passes, but known.yaml:1 lists it" in mended.text
    write("- {cases: bad, verdict: refused, reason: Another fault.}", "known.yaml")
    assert harness(*options, FAULT="always-causal").status == 1


def test_last_failed_runs_only_the_failure(harness, write):
    write(CASES, "mine/a.yaml")
    write("cases: [{id: other, steps: [{new: [1]}]}]", "mine/b.yaml")
    options = ("run", "mine", *FAULTY, "--case=good", "--case=bad", "--case=other")
    assert len(harness(*options, FAULT="always-causal").results) == 5
    assert verdicts(harness(*options, "--lf")) == {"bad": "pass"}


def test_an_advisory_case_is_reported_and_fails_nothing(harness, write):
    done = harness("run", write("    level: advisory" + CASES), *FAULTY, FAULT="always-causal")
    assert (done.status, done.results["bad"]["verdict"]) == (0, "wrong")


def test_a_refusal_for_another_reason_is_no_pass(harness, write):
    done = harness("run", write("""
        steps: [{new: [2]}]
        attributes: {causal: 2}
        cases:
          - {id: own, expect: {error: causal must be 0 or 1}}
          - {id: any, expect: {error: true}}
          - {id: other, expect: {error: head_size}}
          - {id: valid, attributes: {causal: 1}, expect: {error: true}}
    """))  # fmt: skip
    assert verdicts(done) == {"own": "pass", "any": "pass", "other": "refused", "valid": "accepted"}


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("heads: {query: 3}, steps: [{new: [1]}]", "breaks the contract: num_heads must be a multiple"),
        ("past: [2000000000], steps: [{new: [1]}]", "--memory-limit raises it"),
        ("inputs: {seqlens_k: {fill: 0.5}}, steps: [{new: [1]}]", "0.5 does not fit the type int32"),
        ("inputs: {total_sequence_length: {fill: .nan}}, steps: [{new: [1]}]", "nan does not fit"),
        ("attributes: {scale: .nan}, steps: [{new: [2]}]", "the reference gives NaN"),
    ],
)
def test_a_faulty_case_is_not_blamed_on_the_provider(harness, write, case, says):
    done = harness("run", write(f"cases:\n- {{id: ok, steps: [{{new: [1]}}]}}\n- {{id: mine, {case}}}"))
    assert done.status == 1
    assert "cases.yaml:3: mine: " in done.text
    assert says in done.text
    assert "Traceback" not in done.text
    assert verdicts(done) == {"ok": "pass"}
    assert not done.run["complete"]


@pytest.mark.parametrize("workers", [(), ("-n", 2)])
def test_cuda_without_a_gpu_is_an_error(harness, write, workers):
    done = harness("run", write(CASES), "--provider", "ort-cuda", *workers, CUDA_VISIBLE_DEVICES="")
    assert (done.status, done.run) == (4, None)
    assert "onnxruntime-gpu" in done.text


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (("--provider", "ort-cpo"), "ort-cpu"),
        (("--reference", "cuda"), "cuda"),
        (("--report-dir", "cases.yaml/out"), "cases.yaml"),
        (("--known-failures", "missing.yaml"), "missing.yaml"),
        (("--case", "god"), "did you mean 'good'"),
    ],
)
def test_a_bad_option_is_found_before_the_run(harness, write, options, says):
    done = harness("run", write(CASES), *options, CUDA_VISIBLE_DEVICES="")
    assert (done.status, done.run) == (4, None)
    assert says in done.text
    assert "Traceback" not in done.text


def test_collecting_leaves_the_last_report_alone(harness, write):
    before = harness("run", write(CASES)).run
    listed = harness("run", "cases.yaml", "--collect-only", "-q")
    assert "cases.yaml::good[float16-ort-cpu]" in listed.text
    assert listed.run == before


def test_an_id_is_unique_across_files(harness, write):
    done = harness("run", write(CASES, "a.yaml"), write(CASES, "b.yaml"))
    assert done.status == 2
    assert "b.yaml:3: good[float32]: the id is repeated from" in done.text


def test_the_long_tier_is_off_by_default(harness):
    assert "every-key-counts" not in harness("run", "--collect-only", "-q", "-m", "not longer").text
    assert "every-key-counts" in harness("run", "--collect-only", "-q", "-m", "long").text


SLOW = """
    import os, pathlib, signal, time
    import faulty_backend

    def prepare(model):
        if any(each.name == "causal" for each in model.graph.node[0].attribute):
            pathlib.Path("pid.part").write_text(str(os.getpid()))
            os.rename("pid.part", "pid")
            if os.environ.get("KILL_PARENT"):
                os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return faulty_backend.prepare(model)
"""


def is_gone(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
        if not state.strip() or state.startswith("Z"):
            return True
        time.sleep(0.1)
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="uses signals")
@pytest.mark.parametrize("workers", [(), ("-n", "1")])
def test_ctrl_c_leaves_a_report_and_no_process(write, tmp_path, environment, workers):
    write(SLOW, "slow.py")
    command = [
        sys.executable,
        "-m",
        "gqa_harness",
        "run",
        write(CASES),
        "--provider",
        "backend:slow",
        *workers,
    ]
    child = subprocess.Popen(
        command, cwd=tmp_path, env=environment, start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )  # fmt: skip
    while child.poll() is None and not (tmp_path / "pid").exists():
        time.sleep(0.1)
    time.sleep(0.5)
    os.killpg(child.pid, signal.SIGINT)
    assert child.wait(60) == 2
    run = json.loads((tmp_path / "reports/latest/results.json").read_text("utf-8"))
    assert (len(run["results"]), run["complete"]) == (3, False)
    assert is_gone((tmp_path / "pid").read_text())


@pytest.mark.skipif(sys.platform != "linux", reason="uses signals")
def test_spare_workers_run_none_of_the_users_code_and_are_never_blamed(write, tmp_path, monkeypatch):
    write(
        """
        import os, faulty_backend
        print(os.getpid(), file=open("started", "a"), flush=True)
        def prepare(model):
            return os.abort() if os.path.exists("broken") else faulty_backend.prepare(model)
        """,
        "mine.py",
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    (entry,) = catalogue.load(write("cases: [{id: a, steps: [{new: [2]}]}]"))

    def workers():
        command = ["pgrep", "-P", str(os.getpid()), "-f", "worker/__main__"]
        return set(subprocess.run(command, capture_output=True, text=True).stdout.split())

    others, broken = workers(), write("", "broken")
    with contextlib.closing(providers.create("backend:mine", providers.Settings())) as provider:
        assert [Trial(entry).run(provider).message for _ in range(4)] == ["the worker died of SIGABRT"] * 4
        spares = workers() - others
        assert len(spares) == 2
        assert spares.isdisjoint((tmp_path / "started").read_text().split())
        for pid in spares:
            os.kill(int(pid), signal.SIGKILL)
            os.waitid(os.P_PID, int(pid), os.WEXITED | os.WNOWAIT)
        broken.unlink()
        assert Trial(entry).run(provider).verdict == "pass"
    assert workers() <= others


@pytest.mark.skipif(sys.platform != "linux", reason="uses signals")
def test_a_dead_xdist_worker_leaves_a_report_and_no_process(harness, write, tmp_path):
    write(SLOW, "slow.py")
    done = harness("run", write(CASES), "--provider", "backend:slow", "-n", 1, KILL_PARENT="1")
    assert (done.status, len(done.results), done.run["complete"]) == (1, 3, False)
    assert "bad[backend:slow] was not judged" in done.run["notes"][0]
    assert is_gone((tmp_path / "pid").read_text())
