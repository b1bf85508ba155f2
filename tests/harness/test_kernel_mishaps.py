"""Ways in which a kernel could fail without being called so, or without a command that shows it."""

import contextlib
import shlex
from pathlib import Path

import pytest

from gqa_harness import cli, providers
from gqa_harness.case_files import catalogue
from gqa_harness.exporting import replay
from gqa_harness.plugin import repeating
from gqa_harness.trials.runner import Trial

KERNEL = """
import numpy as np
from gqa_harness.kernel import kernel

calls = []

def decline():
    raise NotImplementedError("not this")

@kernel("float32", {declared} device="numpy")
def mine(q, k, v, *, scale, **rest):
    keys = k.shape[2]
    calls.append(keys)
    logits = scale * q.astype(float) @ k.mT
    weights = np.exp(logits) * np.tri(q.shape[2], keys, keys - q.shape[2])
    out = (weights @ v / weights.sum(-1, keepdims=True)).astype(q.dtype)
    {act}
    return out
"""
HEAD = "dtype: float32\nheads: {query: 1, kv: 1, size: 8}\ncases:\n"
NAME = "kernel:own:mine"


@pytest.fixture
def kernel(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda act, declared="": write(KERNEL.format(act=act, declared=declared), "own.py")


def result_of(write, new="[5, 3]", **options):
    (entry,) = catalogue.load(write(f"{HEAD}- {{id: a, steps: [{{new: {new}}}]}}"))
    with contextlib.closing(providers.create(NAME, providers.Settings(options=options))) as provider:
        provider.start()
        return Trial(entry).run(provider)


@pytest.mark.parametrize(
    ("act", "verdict"),
    [
        ("decline()", "unsupported"),
        ("import helper; helper.decline()", "unsupported"),
        ("import torch; torch.ones(1).half() << 1", "refused"),  # from native code
        ("import numbers; numbers.Complex.conjugate(0)", "refused"),  # from a library's own `raise`
    ],
)
def test_only_the_kernels_own_refusal_declines_a_case(kernel, write, act, verdict):
    kernel(act)
    write("def decline(): raise NotImplementedError", "helper.py")
    result = result_of(write)
    assert (result.verdict, f"at own.py:16: {act}" in result.message) == (verdict, verdict == "refused")


@pytest.mark.parametrize(
    ("act", "verdict"),
    [
        ("out += 1 if keys == 5 else decline()", "wrong"),
        ("out += 1 if keys == 3 else decline()", "wrong"),
        ("out += 0 if keys == 5 else decline()", "unsupported"),
        ("out += 1 if keys == 5 else 1 / 0", "wrong"),
        ("out += 0 if keys == 5 else 1 / 0", "refused"),
    ],
)
def test_a_call_that_stops_hides_no_wrong_one(kernel, write, act, verdict):
    kernel(act)
    assert result_of(write).verdict == verdict
    assert cli.main(["export", "cases.yaml", "--provider", NAME, "-o", "out", "--no-run"]) == 0
    assert replay.main(Path("out")) == replay.STATUS.get(verdict, 1)


@pytest.mark.parametrize(("error", "verdict"), [(1, "wrong"), (0, "unsupported")])
def test_nor_does_a_repeat_that_is_declined(kernel, write, error, verdict):
    kernel(f"out += {error} if len(calls) == 1 else decline()")
    assert result_of(write, "[5]", repeat_steps="2").verdict == verdict


@pytest.mark.parametrize(
    ("act", "cases", "says"),
    [
        ("out += keys == 6 and 5 in calls", "de", repeating.STALE),
        ("out += keys == 6 and calls[0] != keys and 2 in calls", "ae", repeating.STALE),
        ("out += len(calls) == 5", "abcde", repeating.STALE),
        ("out += keys == 6", "e", ""),
    ],
)
def test_the_printed_command_fails_though_it_takes_earlier_cases(kernel, write, harness, act, cases, says):
    kernel(act)
    write(HEAD + "".join(f"- {{id: {name}, steps: [{{new: {n}}}]}}\n" for n, name in enumerate("abcde", 2)))
    done = harness("run", "cases.yaml", "--provider", NAME)
    words = shlex.split(done.results["e"]["command"])
    assert "".join(word for word in words if len(word) == 1) == cases
    assert (says in done.text, repeating.PASSES_ALONE in done.text) == (True, bool(says))
    assert harness(*words[1:]).status == 1


def test_a_failure_that_does_not_come_again_is_told_as_such(kernel, write, harness):
    kernel("out += keys == 3 and open('once', 'a').write('x') and len(open('once').read()) == 1")
    write(HEAD + "- {id: a, steps: [{new: 2}]}\n- {id: b, steps: [{new: 3}]}")
    done = harness("run", "cases.yaml", "--provider", NAME)
    assert (done.status, repeating.ERRATIC in done.text) == (1, True)
