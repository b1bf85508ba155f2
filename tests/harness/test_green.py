"""Ways in which a whole run could look better than it was."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from gqa_harness.errors import UserError
from gqa_harness.running import requiring
from gqa_harness.running.results import CaseInfo, CaseResult, Run
from gqa_harness.worker import messages

ONE = "cases: [{id: one, past: [5], steps: [{new: [1]}]}]"


@pytest.mark.parametrize(
    ("message", "input_bytes", "absurd"),
    [
        ("CUDA out of memory. Tried to allocate 8192.00 GiB. GPU 0 has 79.11 GiB", 5000, True),
        ("CUDA out of memory. Tried to allocate 8192.00 GiB", 2**22, True),
        ("CUDA out of memory. Tried to allocate 64.00 GiB", 2**28, False),
        ("CUDA out of memory. Tried to allocate 20.00 MiB", 5000, False),
        ("CUDA error: out of memory", 5000, True),
        ("CUDA error: out of memory", 2**28, False),
        ("MemoryError: Unable to allocate 8.00 TiB for an array", 2**21, True),
        ("MemoryError: Unable to allocate 128. GiB for an array", 5000, True),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8796093022208 bytes", 5000, True),
        ("RESOURCE_EXHAUSTED: Out of memory allocating 8796093022208 bytes.", 5000, True),
        ("Failed to allocate memory for requested buffer of size 18446744073709551360", 2**28, True),
    ],
)
def test_memory_that_the_step_cannot_need_is_a_crash(message, input_bytes, absurd):
    assert messages.is_out_of_memory(message)
    assert messages.is_absurd_request(message, input_bytes) == absurd


@pytest.mark.parametrize(
    ("result", "features", "required", "met"),
    [
        ({"verdict": "pass"}, ["paged"], "paged", True),
        ({"verdict": "wrong", "known": True}, ["paged"], "any", True),
        ({"verdict": "pass"}, ["gqa"], "gqa, Paged", False),
        ({"verdict": "unsupported"}, ["paged"], "any", False),
        ({"verdict": "pass"}, ["paged", "rejection"], "paged", False),
        ({"verdict": "pass"}, ["paged", "rejection"], "rejection", True),
        ({"verdict": "pass", "advisory": True}, ["paged"], "paged", False),
        ({"verdict": "pass", "kernel": "function body"}, ["attention"], "attention", False),
    ],
)
def test_what_meets_a_requirement(result, features, required, met):
    results = [CaseResult(case="one", provider="a", **result)]
    run = Run(providers=[], cases={"one": CaseInfo(features=features)}, results=results)
    names = requiring.parse([required])
    assert (requiring.unmet(run, ["a"], names) == []) == met
    assert requiring.unmet(run, ["a", "b"], names)


def test_a_misspelt_requirement_is_an_error():
    with pytest.raises(UserError, match="did you mean 'bfloat16'"):
        requiring.parse(["paged,bfloat"])


@pytest.mark.parametrize("workers", [(), ("-n", 1)])
def test_notes_reach_the_terminal_and_the_report(harness, write, tmp_path, workers):
    write(
        """
        steps: [{new: [4]}]
        cases:
          - {id: idle, heads: {rotary: 32}}
          - {id: weak, inputs: {query: {std: 0.0003}}}
          - {id: slow, tags: [long]}
          - {id: unwanted}
        """
    )
    write("- {cases: idle, providers: ort_cpu, verdict: wrong, reason: Misspelt.}", "known.yaml")
    write(ONE, "saved/one.yaml.txt")
    cases = [f"--case={name}" for name in ("idle", "weak", "slo*", "unwanted")]
    options = ("-k", "not unwanted", "--known-failures=known.yaml", "--require=any,paged", *workers)
    done = harness("run", "cases.yaml", "saved", *cases, *options)
    assert (done.status, {result["verdict"] for result in done.results.values()}) == (1, {"pass"})
    page = (tmp_path / "reports/latest/index.html").read_text("utf-8")
    for note in (
        "cases.yaml:3: warning: heads.rotary does nothing",
        "cases.yaml:4: warning: weak: the mean of the visible values would pass too",
        "--case slo* was not run: the long tier needs",
        "--case unwanted was not run: -m, -k",
        "nothing was collected from saved",
        "known.yaml:1: no provider is called",
        "--require: ort-cpu judged no case with paged",
    ):
        assert note in done.text
        assert note in page
    assert len(done.run["notes"]) == 7


def test_the_printed_command_repeats_the_result_and_spares_the_report(harness, write):
    write(ONE)
    write("- {cases: one, verdict: wrong, reason: Long mended.}", "known.yaml")
    first = harness("run", "cases.yaml", "--known-failures", "known.yaml")
    again = harness(*shlex.split(first.results["one"]["command"])[1:])
    assert (first.status, again.status, again.run) == (1, 1, first.run)
    red = harness("run", "--case=past-without-present", "--no-known-failures")
    assert harness(*shlex.split(red.results["past-without-present"]["command"])[1:]).status == 1


def test_a_run_that_ends_early_leaves_no_green_report(harness, write, tmp_path):
    assert harness("run", write(ONE), "--report-dir=main", "--require=any").status == 0
    green, latest = (tmp_path / "main/results.json").read_bytes(), tmp_path / "reports/latest"
    latest.mkdir(parents=True)
    write("cases: [{id: one}]", "bad.yaml")
    for words in (
        ["bad.yaml"],
        ["absent.yaml"],
        ["--provider=ort-cpo"],
        ["--seed=x"],
        ["cases.yaml", "-k=none"],
    ):
        (latest / "results.json").write_bytes(green)
        done = harness("run", *words)
        assert (bool(done.status), done.run) == (True, None)
        assert (latest / "results.json.earlier").read_bytes() == green
    compared = harness("report", latest, "--baseline=main", "--strict", "-o=out")
    assert compared.status == 4
    assert "ended before it could write a report" in compared.text


def test_strict_fails_on_a_run_that_was_cut_short(harness, write):
    run = {"format": 1, "providers": [], "results": [{"case": "one", "provider": "a", "verdict": "pass"}]}
    write(json.dumps(run), "old.json")
    write(json.dumps(run | {"complete": False}), "new.json")
    assert harness("report", "new.json", "--baseline=old.json", "--strict", "-o=out").status == 1


@pytest.mark.skipif(sys.platform != "linux", reason="uses a file name that is no UTF-8")
def test_text_that_is_no_utf_8_does_not_end_the_run(harness, write):
    write(
        """
        import os
        DEVICE = __version__ = os.fsdecode(b"caf\\xe9")

        def prepare(model):
            raise RuntimeError("cannot load " + DEVICE)
        """,
        "latin.py",
    )
    write(ONE, os.fsdecode(b"mine/caf\xe9/one.yaml"))
    done = harness("run", "mine", "--provider=backend:latin")
    assert (done.status, done.results["one"]["verdict"]) == (1, "refused")
    assert "cannot load caf" in done.results["one"]["message"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses signals")
@pytest.mark.parametrize(("workers", "finished"), [((), 0), ((), 1), (("-n", "1"), 1)])
def test_sigterm_leaves_a_report(write, tmp_path, environment, workers, finished):
    write(
        f"""
        import pathlib, time
        calls = []

        def prepare(model):
            calls.append(model)
            if len(calls) <= {finished}:
                raise NotImplementedError
            pathlib.Path("started").touch()
            time.sleep(600)
        """,
        "slow.py",
    )
    write("steps: [{new: [1]}]\ncases: [{id: a}, {id: b}]")
    command = [sys.executable, "-m", "gqa_harness", "run", "cases.yaml", "--provider=backend:slow", *workers]
    child = subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
    while child.poll() is None and not (tmp_path / "started").exists():
        time.sleep(0.1)
    time.sleep(0.5)
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait(60) == 2
    run = json.loads((tmp_path / "reports/latest/results.json").read_text("utf-8"))
    assert (len(run["results"]), run["complete"]) == (finished, False)
