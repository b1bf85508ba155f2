"""Kernels with gradients, and kernels in the user's own process."""

import subprocess
import sys
from pathlib import Path

import pytest
import serving
import training

from gqa_harness.case_files import catalogue
from gqa_harness.errors import DeclarationError
from gqa_harness.kernel import kernel
from gqa_harness.providers.kernels.provider import in_this_process
from gqa_harness.testing import cases_for
from gqa_harness.trials import known
from gqa_harness.trials.runner import Trial

HERE = Path(__file__).parent


def result(provider, name, case, **options):
    mine = provider(f"kernel:{name}", in_process=True, options=options)
    mine.start()
    return Trial(*catalogue.select(case)).run(mine)


@pytest.mark.parametrize(
    "function", [training.eager, training.paged, training.fused], ids=["eager", "paged", "fused"]
)
def test_honest_gradients_pass_in_every_layout(function):
    cases = [case for case in cases_for(function, "backward and not sizes") if "bfloat16" in case.features]
    cases = [case for case in cases if "-prompt" not in case.id]
    assert {"dsink", "dbias", "empty_rows", "key_indices"} <= {
        name for case in cases for name in case.features
    }
    for case in cases:
        case.check()


@pytest.mark.parametrize(
    ("name", "fault", "verdict", "says"),
    [
        ("fused", "dk", "wrong", "matches the reference with the scale left out of dk"),
        ("fused", "dsink", "wrong", "matches the reference with the wrong sign of dsink"),
        ("fused", "no dsink", "unsupported", "gives no dsink; declare without=['dsink']"),
        ("faulty", "dq", "wrong", "dq is 1.03 times the true one"),
        ("faulty", "no dk", "wrong", "dk: "),
    ],
)
def test_a_wrong_gradient_is_told(provider, name, fault, verdict, says):
    seen = result(provider, f"training:{name}", "backward-smoke[dsink]", fault=fault)
    assert seen.verdict == verdict
    assert says in seen.told()


@pytest.mark.parametrize(("dtype", "overflows"), [("float16", True), ("bfloat16", False)])
def test_a_spare_weight_overflows_where_its_type_does(provider, dtype, overflows):
    seen = result(provider, "training:fused", f"backward-logits[{dtype}-low-one_query]", fault="nan")
    assert seen.verdict == "wrong"
    assert ("logits are all very low" in seen.diagnosis) == overflows


def test_a_known_fault_of_the_forward_pass_excuses_its_gradients_too(tmp_path):
    @kernel(*training.eager.features)
    def too_wide(q, k, v, *, window, **more):
        return training.padded(q, k, v, window=window + 1, **more)

    file = tmp_path / "known.yaml"
    file.write_text("- {features: window, verdict: wrong, fault: a window one key too wide, reason: so}")
    mine, trial = in_this_process(too_wide), Trial(*catalogue.select("backward-smoke[window]"))
    mine.start()
    assert "matches the reference with a window one key too wide" in trial.run(mine).diagnosis
    assert trial.run(mine, known.load(file)).known


def test_a_hidden_key_gets_exactly_0(provider):
    seen = result(
        provider, "training:fused", "backward-alignment[float32-top_left-fewer_queries]", fault="hidden"
    )
    assert "token 70, head 0, channel 0: seen 1e-07, due 0, bound 0" in seen.message


@pytest.mark.parametrize(
    ("name", "fault", "says"),
    [
        ("faulty", "no graph", 'declares "autograd", but its output has no graph'),
        ("fused", "list", "must be a dict that holds dq, dk and dv"),
        ("fused", "shape", r"its dq is float16 \[8, 79, 64\], where float16 \[79, 8, 64\] is due"),
    ],
)
def test_a_misfit_ends_the_run(provider, name, fault, says):
    with pytest.raises(DeclarationError, match=says):
        result(provider, f"training:{name}", "backward-smoke[float16]", fault=fault)


@pytest.mark.parametrize(
    ("case", "fault", "says"),
    [
        ("kernel-top-k[float16-chunk-top_k_40-plain]", "minus 1", "an index of -1 taken as key 0"),
        ("kernel-smoke-plan[replanned]", "stale plan", "the values of the plan's first run"),
        ("backward-empty-rows[float16-plain]", "", "the kernel does not declare autograd"),
    ],
)
def test_what_serving_kernels_get_wrong(provider, case, fault, says):
    assert says in result(provider, "serving:everything", case, fault=fault).told()


def test_a_kernel_that_merges_owes_an_lse_of_minus_infinity(provider):
    case = next(
        c
        for c in cases_for(serving.everything, "kernel and not sizes")
        if "empty_rows" in c.features and "sink" not in c.features
    )
    assert (
        "seen inf, due -inf" in result(provider, "serving:everything", case.id, fault="plus infinity").message
    )


def test_broadcast_tensors_arrive_so():
    seen = {}

    @kernel(*training.eager.features)
    def spy(q, k, v, **more):
        seen.update(k=k, bias=more["bias"])
        return training.padded(q, k, v, **more)

    cases = {case.id: case for case in cases_for(spy, "kernel and not sizes")}
    cases["kernel-broadcast[float16-chunk-bias-batch]"].check()
    assert seen["bias"].shape == (1, 8, 9, 159)
    cases["kernel-broadcast[float16-chunk-bias-all]"].check()
    assert seen["bias"].shape == (1, 1, 1, 159)
    cases["kernel-expanded[float16-decode-kv_1]"].check()
    assert (seen["k"].shape, seen["k"].stride()) == ((3, 8, 300, 64), (0, 0, 64, 1))


def test_cases_for_refuses_what_would_test_nothing():
    for markers, says in (
        ("smok", "selects no case"),
        ("smoke and", "no expression"),
        ("backward", "selects no"),
    ):
        with pytest.raises(ValueError, match=says):
            cases_for(serving.reads, markers)
    with pytest.raises(TypeError, match="carries @"):
        cases_for(serving.plain)


@pytest.mark.parametrize(
    "pair", [("autograd", "gradients"), ("autograd", "append"), ("packed_keys", "paged")]
)
def test_declarations_that_contradict(pair):
    with pytest.raises(ValueError, match="cannot declare both"):
        kernel("float16", "varlen", "paged", *pair)


MINE = """
import numpy as np
import pytest
from gqa_harness.kernel import kernel
from gqa_harness.testing import cases_for

def helper(q):
    secret = q.shape[2]
    return q.reshape(secret + 1)

@kernel("float16", device="numpy")
def broken(q, k, v, *, scale):
    print("in my kernel")
    return helper(q)

@kernel("float16", device="numpy")
def stops(q, k, v, *, scale):
    breakpoint()

@kernel("float16", device="numpy")
def wrong(q, k, v, *, scale):
    return q

@pytest.mark.parametrize("case", [cases_for(each, "smoke")[0] for each in (broken, wrong)], ids=str)
def test_attention(case):
    case.check()
"""


def run(*words, typed=""):
    return subprocess.run([sys.executable, "-m", *words], input=typed, capture_output=True, text=True)


def harness(function, *words, typed=""):
    return run(
        "gqa_harness",
        "run",
        "--case=kernel-plain[float16*",
        "-x",
        f"--provider=kernel:mine:{function}",
        *words,
        typed=typed,
    )


def test_an_exception_shows_its_traceback(module):
    module("mine", MINE)
    said = harness("broken").stdout
    assert "at mine.py:9: return q.reshape(secret + 1)\nTraceback (most recent call last):\n" in said
    assert '  File "mine.py", line 14, in broken\n    return helper(q)\n' in said


def test_in_process_print_and_pdb_work(module):
    module("mine", MINE)
    done = harness("broken", "--in-process", "--pdb", typed="up\ndown\np 1000 + secret * 0\ncontinue\n")
    assert done.returncode == 1
    assert "Captured stdout call" in done.stdout or "captured stdout" in done.stdout
    assert "in my kernel" in done.stdout
    assert "(Pdb) 1000" in done.stdout
    done = harness("stops", "--in-process", typed="p q.dtype\nquit\n")
    assert (done.returncode, "dtype('float16')" in done.stdout) == (2, True)


def test_restarts_in_process_leave_the_import_path_as_it_was(provider):
    mine = provider("kernel:serving:reads", in_process=True)
    mine.start()
    before = list(sys.path)
    mine.close()
    mine.start()
    assert sys.path == before


def test_cases_in_the_users_own_suite(module):
    module("test_mine", MINE)
    done = run("pytest", "test_mine.py", "-p", "no:cacheprovider")
    assert "2 failed" in done.stdout
    assert ">       return q.reshape(secret + 1)" in done.stdout
    assert "wrong at step 1 on kernel:test_mine:wrong" in done.stdout
    assert "worst at batch" in done.stdout
    assert not Path("reports").exists()


@pytest.mark.parametrize(("name", "fault"), [("fused", "dk"), ("fused", "dsink"), ("faulty", "dq")])
def test_an_export_repeats_a_wrong_gradient(tmp_path, monkeypatch, name, fault):
    monkeypatch.chdir(HERE)
    words = (
        "export",
        "backward-smoke[dsink]",
        f"--provider=kernel:training:{name}",
        f"--provider-option=fault={fault}",
    )
    done = run("gqa_harness", *words, "-o", tmp_path, *["--short"] * (fault == "dq"))
    (script,) = tmp_path.rglob("short.py" if fault == "dq" else "reproduce.py")
    again = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert again.returncode == 1, done.stdout + done.stderr + again.stderr
    assert fault in again.stdout
