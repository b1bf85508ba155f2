"""Broken backends, scarce memory and plain terminals give a message, and never a pass."""

import contextlib
import sys
import tracemalloc

import pytest

from gqa_harness import cli, providers
from gqa_harness.case_files import catalogue
from gqa_harness.errors import UserError
from gqa_harness.trials.runner import Trial

SMALL = "cases: [{id: größe, steps: [{new: [2]}]}]"


@pytest.mark.parametrize(
    ("statement", "past", "verdict"),
    [
        ("raise ValueError('no')", 1, "pass"),
        ("import not_installed", 1, "crash"),
        ("mistyped_name", 1, "crash"),
        ("bytearray(2**60)", 1, "crash"),
        ("bytearray(2**60)", 4000, "crash"),
    ],
)
def test_only_a_refusal_passes_for_one(write, tmp_path, monkeypatch, statement, past, verdict):
    write(f"def prepare(model): {statement}", "mine.py")
    monkeypatch.chdir(tmp_path)
    case = f"id: a, attributes: {{causal: 2}}, past: {past}, steps: [{{new: 1}}], expect: {{error: true}}"
    (entry,) = catalogue.load(write(f"cases: [{{{case}}}]"))
    with contextlib.closing(providers.create("backend:mine", providers.Settings())) as provider:
        assert Trial(entry).run(provider).verdict == verdict


def test_a_lack_of_host_memory_is_not_blamed_on_the_provider(write, monkeypatch):
    monkeypatch.setattr("gqa_harness.tensors.numbers.normal", lambda *_, **__: bytearray(2**60))
    (entry,) = catalogue.load(write(SMALL))
    with pytest.raises(UserError, match=r"cases\.yaml:1: größe: this machine has too little memory"):
        Trial(entry).run(providers.create("ort-cpu", providers.Settings()))


@pytest.mark.parametrize("command", ["audit", "export"])
def test_the_memory_limit_is_checked_before_anything_is_written(
    write, tmp_path, monkeypatch, capsys, command
):
    monkeypatch.chdir(tmp_path)
    assert cli.main([command, str(write(SMALL)), "--memory-limit", "1e-9"]) == 4
    assert "--memory-limit raises it" in capsys.readouterr().err
    assert not (tmp_path / "exported").exists()


def test_bisect_names_a_missing_reference(harness, write):
    done = harness(
        "bisect", write(SMALL), "--releases", sys.executable, "--reference", "cuda", CUDA_VISIBLE_DEVICES=""
    )
    assert done.status == 4
    assert "gqa-harness: the cuda reference" in done.text


def test_an_id_survives_a_pipe_that_lacks_its_letters(harness, write):
    done = harness("audit", write(SMALL), "--quick", PYTHONIOENCODING="ascii")
    assert done.status == 0
    assert r"caught by gr\xf6\xdfe" in done.text


@pytest.mark.parametrize(
    "case",
    [
        "op: Attention, cache: {mode: none}, steps: [{new: [1], rows: 1900000000}]",
        "op: Attention, cache: {mode: none}, inputs: {attn_mask: {fill: 0}}, steps: [{new: [900000]}]",
        "op: Kernel, heads: {query: 1, kv: 1, size: 2}, inputs: {tree_mask: {}}, steps: [{new: [250000]}]",
        "op: Kernel, heads: {query: 1, kv: 1, size: 2}, inputs: {mask: {}}, steps: [{new: [250000]}]",
        "op: Kernel, cache: {columns: 1900000000, blocks: 2}, steps: [{new: [1]}]",
        "op: PagedAttention, cache: {blocks: 1900000000}, steps: [{new: [1]}]",
        "op: PagedAttention, past: [1900000000], steps: [{new: [1]}]",
        "steps: [{new: [1], rows: 1900000000}]",
        "inputs: {attention_bias: {}}, steps: [{new: [250000]}]",
    ],
)
def test_an_oversize_case_is_refused_before_it_takes_memory(write, case):
    tracemalloc.start()
    try:
        (entry,) = catalogue.load(write(f"cases: [{{id: a, {case}}}]"), warn=print)
        with pytest.raises(UserError, match="--memory-limit raises it"):
            Trial(entry).run(providers.create("ort-cpu", providers.Settings()))
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("command", [name for name in (*cli.COMMANDS, "unknown") if name != "run"])
def test_a_bad_option_is_not_taken_for_an_interruption(capsys, command):
    assert cli.main([command, "--no-such-option"]) == 4
    assert "usage: " in capsys.readouterr().err


def test_an_error_of_our_own_is_not_taken_for_a_wrong_result(monkeypatch):
    monkeypatch.setattr("gqa_harness.commands.schema.case_file_schema", lambda: 1 / 0)
    assert cli.main(["schema"]) == 3


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_has_help(capsys, command):
    with contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    assert "usage: " in capsys.readouterr().out


def test_the_repeat_command_keeps_the_limits(harness, write):
    done = harness("run", write(SMALL), "--step-timeout", 7.5, "--memory-limit", 0.5)
    assert done.results["größe"]["command"].endswith(
        "--step-timeout 7.5 --memory-limit 0.5 --report-dir reports/repeat"
    )


def test_a_crash_does_not_quote_what_an_earlier_case_printed(write, harness):
    write(
        """
        import itertools, os
        calls = itertools.count()
        def prepare(model):
            if next(calls):
                os.abort()
            print("about the first case")
            raise ValueError("no")
        """,
        "mine.py",
    )
    path = write("cases: [{id: a, steps: [{new: [2]}]}, {id: b, steps: [{new: [2]}]}]")
    results = harness("run", path, "--provider", "backend:mine").results
    assert results["b"]["message"] == "the worker died of SIGABRT"
