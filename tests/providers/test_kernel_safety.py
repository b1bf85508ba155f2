"""Guard bands, repeats, and functions that do not fit their declaration."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from handmade import results

from gqa_harness.errors import DeclarationError, UserError
from gqa_harness.providers.kernels.views import views_of
from gqa_harness.worker.runtimes.kernel_memory import Arena, NumpyArrays, TorchArrays
from gqa_harness.worker.wire import Tensor

CASE = "cases: [{id: one, op: Kernel, dtype: float32, past: [3, 6], steps: [{new: [2, 3]}]}]"
MISFITS = """
import itertools
import serving
from gqa_harness.kernel import kernel

calls = itertools.count(1)

def returning(change, *more):
    declare = kernel(*serving.BASE, *more, device="numpy")
    return declare(lambda *qkv, **rest: change(serving.plain(*qkv, **rest)))

nothing = returning(lambda out: None)
pair = returning(lambda out: (out, out))
no_lse = returning(lambda out: out, "lse")
wide = returning(lambda out: out.astype(float))
swapped = returning(lambda out: out.swapaxes(0, 1))
short = returning(lambda out: out[1:])
racing = returning(lambda out: out * (next(calls) != 3))
no_window = kernel("float32", "window", device="numpy")(lambda q, k, v, scale: q)
"""


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def arrays(request):
    if request.param == "numpy":
        return NumpyArrays()
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    with torch.enable_grad():  # which the worker turns off for good
        return TorchArrays(request.param, 0)


def arena_of(arrays, layout):
    shapes = {"q": (3, 4, 8), "k": (2, 2, 5, 8), "v": (2, 2, 5, 4), "new_k": (3, 2, 8), "new_v": (3, 2, 4)}
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(size=shape).astype(np.float16) for name, shape in shapes.items()}
    feeds = {name: Tensor.of(tensor) for name, tensor in tensors.items()}
    return Arena(arrays, feeds, views_of(tensors, layout, latent=False)), tensors


def shifted(x, by):
    """The first element of a tensor's memory, moved by some elements."""
    if not isinstance(x, np.ndarray):
        return x.as_strided((1,), (1,), x.storage_offset() + by)
    return np.lib.stride_tricks.as_strided(x, (2,), (by * x.itemsize,))[1:]


@pytest.mark.parametrize("layout", ["contiguous", "rows_first", "packed", "sliced", "spaced", "transposed"])
def test_every_layout_holds_the_tensors_and_returns_what_was_written(arrays, layout):
    arena, tensors = arena_of(arrays, layout)
    for name, tensor in tensors.items():
        assert np.array_equal(arrays.take(arena.given[name]).array(), tensor)
    arena.given["k"][1, 0, 3] = tensors["k"][1, 0, 3] = 7
    written, damaged = arena.collect(["k"])
    assert np.array_equal(written["k"].array(), tensors["k"])
    assert damaged == ()


@pytest.mark.parametrize(
    ("layout", "by", "says"),
    [
        ("contiguous", -1, "wrote outside the buffer of q"),
        ("contiguous", 96, "wrote outside the buffer of q"),
        ("contiguous", 95, "changed its input q"),
        ("spaced", 1, "wrote outside the buffer of q"),
        ("packed", 32, "changed its input new_k"),
    ],
)
def test_a_stray_write_shows(arrays, layout, by, says):
    arena, _ = arena_of(arrays, layout)
    cell = shifted(arena.given["q"], by)
    assert np.isnan(float(cell[0])) == ("outside" in says)  # so a stray read shows too
    cell[0] = 7
    assert arena.collect(["k", "v"])[1] == (says,)


def test_an_unwritten_output_shows(provider):
    (result,) = results(provider("kernel:serving:everything", options={"fault": "unwritten"}), CASE)
    assert (result.verdict, result.message.splitlines()[0]) == (
        "wrong",
        "the provider left cells of out unwritten",
    )


@pytest.mark.parametrize(("repeats", "verdict"), [("2", "pass"), ("4", "wrong")])
def test_repeats_expose_a_race(provider, module, repeats, verdict):
    module("mine", MISFITS)
    (result,) = results(provider("kernel:mine:racing", options={"repeat_steps": repeats}), CASE)
    assert result.verdict == verdict
    assert ("1 of 3 repeats differed" in result.message) == (verdict == "wrong")


@pytest.mark.parametrize(
    ("function", "fault", "says"),
    [
        ("repeatable", "", ""),
        ("everything", "order", ""),
        ("everything", "batch", ""),
        ("repeatable", "order", "though it declares deterministic"),
        ("repeatable", "batch", "sequence 0 when that ran alone"),
    ],
)
def test_the_last_bit_counts_only_for_a_kernel_that_claims_it(provider, function, fault, says):
    options = {"fault": fault, "repeat_steps": "3"}
    (result,) = results(provider(f"kernel:serving:{function}", options=options), CASE)
    assert (result.verdict, says in result.message) == ("wrong" if says else "pass", True)


def test_repeats_must_be_a_number(provider):
    with pytest.raises(UserError, match="repeat_steps takes a whole number"):
        provider("kernel:serving:reads", options={"repeat_steps": "0"}).start()


@pytest.mark.parametrize(
    ("function", "says"),
    [
        ("nothing", "its output is None, but its device calls for a NumPy array"),
        ("pair", 'a tuple of 2; return the output alone, or declare "lse"'),
        ("no_lse", 'one value, but "lse" calls for'),
        ("wide", "its output is float64"),
        ("swapped", r"float32 \[4, 5, 64\], where float32 \[5, 4, 64\] is due"),
    ],
)
def test_the_wrong_kind_of_result_is_a_mistake_in_the_declaration(provider, module, function, says):
    module("mine", MISFITS)
    with pytest.raises(DeclarationError, match=says):
        results(provider(f"kernel:mine:{function}"), CASE)


def test_missing_rows_are_wrong(provider, module):
    module("mine", MISFITS)
    assert results(provider("kernel:mine:short"), CASE)[0].verdict == "wrong"


def test_a_missing_parameter_is_found_at_the_start(provider, module):
    module("mine", MISFITS)
    with pytest.raises(UserError, match=r"called with \(q, k, v, \*, scale, window\)"):
        provider("kernel:mine:no_window").start()


def test_only_kernels_collect_kernel_cases_and_a_misfit_ends_the_run(module, tmp_path, request, monkeypatch):
    module("mine", MISFITS)
    (tmp_path / "cases.yaml").write_text(CASE.replace("id: one,", "id: one, matrix: {heads.size: [8, 16]},"))
    providers = [f"--provider={name}" for name in ("ort-cpu", "kernel:serving:reads", "kernel:mine:pair")]
    monkeypatch.setenv("PYTHONPATH", str(request.path.parent), prepend=os.pathsep)
    done = subprocess.run(
        [sys.executable, "-m", "gqa_harness", "run", "cases.yaml", *providers], capture_output=True, text=True
    )
    run = json.loads((tmp_path / "reports/latest/results.json").read_text("utf-8"))
    assert (done.returncode, run["complete"]) == (1, False)
    assert [(each["provider"], each["verdict"]) for each in run["results"]] == [
        ("kernel:serving:reads", "pass")
    ]
    assert 'declare "lse"' in done.stdout
