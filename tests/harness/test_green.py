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
from gqa_harness.report import markdown, page
from gqa_harness.trials import requiring
from gqa_harness.trials.results import CaseInfo, CaseResult, ProviderInfo, Run
from gqa_harness.worker.memory import OutOfMemory, is_out_of_memory

ONE = "cases: [{id: one, past: [5], steps: [{new: [1]}]}]"


@pytest.mark.parametrize(
    ("message", "need", "skipped"),
    [
        ("CUDA out of memory. Tried to allocate 20.00 MiB", 5000, False),
        ("CUDA out of memory. Tried to allocate 64.00 GiB", 2**36, True),
        ("CUDA out of memory. Tried to allocate 8192.00 GiB", 2**36, False),
        (
            "CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacity of 4.0 GiB",
            2**31,
            True,
        ),
        (
            "CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacity of 80 GiB",
            2**31,
            False,
        ),
        ("CUDA error: out of memory", 2**28, False),
        ("CUDA error: out of memory", 2**33, True),
        ("MemoryError: Unable to allocate 128. GiB for an array", 2**31, False),
        (
            "DefaultCPUAllocator: can't allocate memory: you tried to allocate 8796093022208 bytes",
            2**31,
            False,
        ),
        ("RESOURCE_EXHAUSTED: Out of memory allocating 8796093022208 bytes.", 2**43, True),
        ("Failed to allocate memory for requested buffer of size 18446744073709551360", 2**43, False),
    ],
)
def test_only_a_large_case_may_run_out_of_memory(message, need, skipped):
    assert is_out_of_memory(message)
    assert OutOfMemory("crash", message).judged(need).verdict == ("unsupported" if skipped else "crash")


def test_the_last_lines_count_the_cases_that_were_too_large(harness, write):
    write("def prepare(model): raise MemoryError('no room')", "mine.py")
    write("heads: {size: 8}\ncases: [{id: small, steps: [{new: [9]}]}, {id: large, steps: [{new: [20000]}]}]")
    done = harness("run", "cases.yaml", "--provider=backend:mine")
    assert [result["verdict"] for result in done.results.values()] == ["unsupported", "crash"]
    assert "backend:mine: 1 case skipped as too large for the device" in done.text


@pytest.mark.parametrize(
    ("results", "proven"),
    [
        ([{"verdict": "unsupported"}], False),
        ([{"kernel": "function body"}, {"warning": "dull"}], False),
        ([{"warning": "dull"}, {"verdict": "wrong", "known": True}], False),
        ([{"verdict": "wrong", "advisory": True}], False),
        ([{"warning": "dull"}, {"verdict": "unsupported"}, {}], True),
        ([{"verdict": "wrong", "known": True}], True),
    ],
)
def test_each_provider_must_prove_something_and_the_page_and_summary_agree(results, proven):
    own = [
        CaseResult(**{"case": str(n), "provider": "a", "verdict": "pass"} | r) for n, r in enumerate(results)
    ]
    run = Run(providers=[], results=[*own, CaseResult(case="0", provider="b", verdict="pass")])
    assert (requiring.unproven(ProviderInfo(name="a"), own) == "") == proven
    for text in page.render(run), markdown.render(run):
        assert ("No new failures (unproven)" not in text) == ("nothing was proved on a" not in text) == proven
    assert ('<h1 class="good">' in page.render(run)) == proven


@pytest.mark.parametrize(
    ("case", "words", "status"),
    [
        ("dtype: float16", ["--provider=ort-cpu", "--provider=onnx-reference", "-n=1"], 5),
        ("op: Attention, graph: {opset: 25}", [], 5),
        ("inputs: {query: {std: 0.0003}}", [], 5),
        ("inputs: {query: {std: 0.0003}}", ["--require=any"], 1),
    ],
)
def test_a_run_that_proves_nothing_does_not_exit_with_0(harness, write, case, words, status):
    done = harness("run", write(f"cases: [{{id: a, steps: [{{new: [4]}}], {case}}}]"), *words)
    assert (done.status, done.run["unproven"], done.text.count("nothing was proved on")) == (status, True, 1)


def test_a_backend_cannot_borrow_the_gaps_of_another_provider(harness, write):
    write("def prepare(model): raise ValueError('must be provided for quantized KV cache')", "mine.py")
    write("cases: [{id: a, graph: {omit: [present_key, present_value]}, steps: [{new: [2]}]}]")
    assert harness("run", "cases.yaml", "--provider=backend:mine").results["a"]["verdict"] == "refused"


@pytest.mark.parametrize(
    ("result", "features", "required", "met"),
    [
        ({"verdict": "pass"}, ["paged"], "paged", True),
        ({"verdict": "wrong", "known": True}, ["paged"], "any", True),
        ({"verdict": "pass"}, ["gqa"], "gqa, Paged", False),
        ({"verdict": "unsupported"}, ["paged"], "any", False),
        ({"verdict": "pass"}, ["paged", "rejection"], "paged", False),
        ({"verdict": "pass"}, ["paged", "rejection"], "rejection", True),
        ({"verdict": "pass", "warning": "dull"}, ["paged"], "any", False),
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
