"""The Python call catches and names each seeded fault that its arguments can express."""

import contextlib
import inspect
import re

import ml_dtypes
import numpy as np
import pytest

from gqa_harness.faults import FAULTS
from gqa_harness.testing import assert_attention_close, make_inputs
from gqa_harness.testing.cause import features_for_faults
from gqa_harness.testing.lowering import Arguments, Lowered
from gqa_references.engines.numpy_engine import NumpyEngine

rng = np.random.default_rng(0)
PARAMETERS = inspect.signature(assert_attention_close).parameters
DEFAULTS = {name: PARAMETERS[name].default for name in PARAMETERS}


def call(sizes=(), gain=1, **keywords):
    """The arguments but `out`, with packed queries: a solution then has the layout of `out`."""
    sizes = {"batch": 2, "heads": 4, "queries": 6, "keys": 40, "head_size": 16, **dict(sizes)}
    q, k, v = make_inputs(layout="bshd", **sizes)
    starts = np.arange(len(q) + 1) * q.shape[1]
    return {
        "q": np.concatenate(q) * gain,
        "k": k * gain,
        "v": v,
        "query_starts": starts,
        "layout": "bshd",
    } | keywords


def paged(holes=False):
    arguments = call({"keys": 96}, key_lengths=[90, 70])
    table = 256 + rng.permutation(6).reshape(2, 3)
    for name in "kv":
        pool = rng.normal(size=(262, 32, 2, 16)).astype(np.float16)
        pool[table] = arguments[name].reshape(2, 3, 32, 2, 16)
        arguments[name] = pool
    table[:, 1] = -1 if holes else table[:, 1]
    return arguments | {"block_table": table}


def quantised(dtype):
    arguments = call()
    for name in "kv":
        scale = arguments[f"{name}_scale"] = rng.uniform(0.03, 0.06, (2, 16))
        arguments[name] = (arguments[name] / scale).astype(dtype)
    return arguments


SINK, BIAS = rng.normal(3, 1, 4), rng.normal(size=(2, 4, 6, 40))
CALLS = [
    call(key_lengths=[30, 39]),
    call(window=9),
    call(chunk=9),
    call(causal=False, window=3),
    call(causal=False, window_right=2),
    call(query_offsets=-2),
    call(mask=rng.random((2, 4, 6, 40)) < 0.6),
    call(scale=-0.4),
    call(softcap=2.0, bias=BIAS),
    call(softcap=2.0, sink=SINK, lse=True),
    call(alibi=2.0 ** -np.arange(1, 5)),
    call({"heads": 24, "head_size": 200, "queries": 2}),
    call({"keys": 300}),
    call({"keys": 5000, "queries": 1, "batch": 1, "head_size": 64}),
    call({"keys": 5000, "queries": 1, "batch": 1, "values": "positive"}, scale=0.4),
    call({"dtype": "float32"}),
    call({"dtype": "float64"}),
    call({"value_size": 8}),
    call({"queries": 1}, query_offsets=3),
    *(call({"keys": 600, "logits": shape}) for shape in ("peaked", "high", "low", "rising", "falling")),
    call({"keys": 600, "logits": "deep"}, arithmetic="float32_logits"),
    call({"keys": 259, "logits": "deep"}, arithmetic="float32_logits"),
    call({"keys": 259, "logits": "low"}),
    call({"keys": 600}, sink=SINK + 3),
    call(gain=8),
    paged(),
    paged(holes=True),
    quantised(np.int8),
    quantised(ml_dtypes.float8_e4m3fn),
]


def problem_of(arguments):
    out = np.zeros((*arguments["q"].shape[:2], arguments["v"].shape[3]), arguments["q"].dtype)
    lse = np.zeros(out.shape[:2]) if "lse" in arguments else None
    own = {name: x for name, x in arguments.items() if name != "arithmetic"}
    return Lowered(Arguments(**DEFAULTS | own | {"out": out, "lse": lse})).problem


PROBLEMS = [problem_of(arguments) for arguments in CALLS]
# The other faults misread an operator's own inputs.
IN_ATTENTION = [fault for fault in FAULTS if isinstance(fault.how, NumpyEngine)]
NAMED = [
    fault for fault in IN_ATTENTION if any(fault.applies(features_for_faults(each)) for each in PROBLEMS)
]
TRUTHS = [NumpyEngine().run(problem).output.expected for problem in PROBLEMS]


def complaint(engine, arguments, problem):
    with np.errstate(all="ignore"):
        solution = engine.run(problem)
        out = solution.output.expected.astype(problem.query.dtype)
    try:
        assert_attention_close(out, **arguments | {"lse": solution.lse and solution.lse.expected})
    except AssertionError as error:
        return str(error)
    return ""


def test_every_call_passes_without_a_fault():
    assert not any(complaint(NumpyEngine(), *each) for each in zip(CALLS, PROBLEMS, strict=True))


@pytest.mark.parametrize("fault", NAMED, ids=lambda fault: fault.says)
def test_a_fault_is_caught_and_named(fault):
    complaints = []
    for arguments, problem in zip(CALLS, PROBLEMS, strict=True):
        if fault.applies(features_for_faults(problem)):
            complaints.append(complaint(fault.how, arguments, problem))
            if fault.says in complaints[-1]:
                return
    assert any(complaints), "not caught"
    blank = re.compile(
        "seen -?(nan|inf)|zeros|would pass in float32"
    )  # many faults end so, and none is named
    assert [text for text in complaints if text and not blank.search(text)] == []


@pytest.mark.parametrize("fault", [f for f in IN_ATTENTION if f not in NAMED], ids=lambda fault: fault.says)
def test_another_fault_is_caught_unless_it_changes_nothing(fault):
    """These are worded for one operator, or need what the call lacks: rotary, a norm, a write or int4."""
    changes_something = False
    for arguments, problem, truth in zip(CALLS, PROBLEMS, TRUTHS, strict=True):
        with contextlib.suppress(IndexError, ValueError), np.errstate(all="ignore"):
            if not np.allclose(fault.how.run(problem).output.expected, truth, rtol=0, atol=1e-12):
                changes_something = True
                if complaint(fault.how, arguments, problem):
                    return
    assert not changes_something
