"""PyTorch and the CUDA pack against NumPy: values to 1e-10, stored cells bit for bit, and bounds."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from reference_steps import CODES, FLOATS, assert_agrees_with_numpy, make_step, random_features

from gqa_references import precision
from gqa_references.step import Pool

torch = pytest.importorskip("torch")

from gqa_references.cuda import launch  # noqa: E402
from gqa_references.engines import torch_engine  # noqa: E402
from gqa_references.engines.cuda_engine import CudaEngine  # noqa: E402

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def as_if(architecture):
    """Flags that compile an older architecture's code path for this GPU."""
    if (own := torch.cuda.get_device_capability()) < divmod(architecture, 10):
        pytest.skip("the GPU is older than that")
    return [f"-gencode=arch=compute_{architecture},code=sm_{own[0]}{own[1]}"]


ENGINES = {
    "torch-cpu": lambda: torch_engine.TorchEngine("cpu"),
    "torch-gpu": lambda: torch_engine.TorchEngine("cuda"),
    "cuda": CudaEngine,
    "cuda-64KB-sm75": lambda: CudaEngine(64 << 10, as_if(75)),
    "cuda-99KB-sm86": lambda: CudaEngine(99 << 10, as_if(86)),
}
STEPS = {
    **{dtype: {"dtype": dtype, "rotary": (32, 0, False)} for dtype in FLOATS},
    **{code: {"caches": (code, code), "rotary": (16, 8, True), "block": 16} for code in CODES},
    **{f"size-{size}": {"size": size, "heads": (1, 5)} for size in (8, 72, 200, 264, 448, 512, 576)},
    "latent": {"size": 576, "latent": 512, "heads": (1, 16), "block": 16, "rotary": (32, 512, False)},
    "latent-fp8": {"size": 576, "latent": 512, "heads": (1, 4), "caches": ("fp8", None), "block": 32},
    "group-71": {"heads": (1, 71), "new": (1, 2)},
    "no-tokens": {"new": (0, 0), "rotary": (32, 0, False), "scores": 1},
    "no-keys": {"appends": False, "rotary": (32, 0, False), "norm": True, "caches": ("int8", "int8")},
    "decode-split": {"past": (5000, 3, 700), "new": (1, 1, 1), "heads": (2, 4), "size": 128, "sink": True},
    "weights-split": {"past": (1500, 0), "scores": 2, "block": 16, "holes": True, "bias": "per head"},
    "window-split": {"past": (2000, 10), "window": 600, "causal": False, "scores": 1},
    "prefill": {"past": (0,), "new": (700,), "heads": (2, 4), "size": 128},
    "prefill-blocks-of-40": {"past": (90, 0), "new": (60, 130), "block": 40, "holes": True},
    "decode-blocks-of-40": {"past": (900, 33), "new": (1, 1), "block": 40, "holes": True},
    "decode-int4-holes": {"new": (1, 1), "caches": ("int4", "int4"), "block": 16, "holes": True},
    "idle-between": {"past": (70, 300, 20), "new": (9, 0, 5), "window": 25},
    "sharp": {"gain": 300, "past": (600, 0)},
}


@functools.cache
def engine_named(name):
    return ENGINES[name]()


@pytest.fixture(params=[pytest.param(n, marks=[] if n == "torch-cpu" else needs_gpu) for n in ENGINES])
def check(request):
    # The pack works out the bound from factors of 8 bits.
    tolerance = 1e-9 if request.param.startswith("torch") else 0.01
    return lambda step: assert_agrees_with_numpy(engine_named(request.param), step, tolerance)


@pytest.mark.parametrize("name", STEPS)
def test_chosen_step(check, name):
    check(make_step(**STEPS[name]))


@pytest.mark.parametrize("seed", range(120))
def test_random_step(check, seed):
    check(make_step(seed, **random_features(seed)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_bound_stays_finite_beside_huge_cells_that_a_bias_hides(check, dtype):
    step = make_step(dtype=dtype, past=(40,), new=(2,), bias="shared")
    step.bias[:, :, 5] = -np.inf
    step.bias[0, :, 6] = -3e38
    step.key_pool.cells[0, 5] = step.value_pool.cells[0, 5] = 1e30
    check(step)


@pytest.mark.parametrize("new", [1, 20])
def test_sinks_beyond_the_range_of_exp(check, new):
    step = make_step(past=(40,), new=(new,), sink=True)
    step.sink[:4] = 800, -800, 700, -np.inf
    check(step)


@needs_gpu
def test_scratch_does_not_grow_with_the_query_heads():
    few, many = (make_step(past=(0,), new=(9000,), heads=(1, group), size=8) for group in (2, 64))
    pack = launch.Pack()
    assert launch.Launch(pack, many).scratch_bytes <= launch.Launch(pack, few).scratch_bytes < 1 << 20


def test_doubt_follows_a_new_row_into_another_sequence(check):
    step = make_step(past=(10, 20), new=(4, 1), caches=("int4", "int4"), norm=True, block=16)
    step.block_table[1, 0] = step.block_table[0, 0]
    check(step)


def test_constants_are_read_when_a_step_runs(check, monkeypatch):
    from gqa_references.engines import numpy_engine

    for module in (precision, numpy_engine):
        monkeypatch.setattr(module, "DRIFT", 1e-3)
        monkeypatch.setattr(module, "RECIPROCAL", 1e-2)
        monkeypatch.setattr(module, "FLIPS", 9.0)
    check(make_step(caches=("int8", "int8")))


@pytest.mark.parametrize("seed", range(10))
def test_torch_in_small_blocks(seed, monkeypatch):
    monkeypatch.setitem(torch_engine.BLOCK_CELLS, "cpu", 500)
    assert_agrees_with_numpy(engine_named("torch-cpu"), make_step(seed, **random_features(seed)), 1e-9)


@needs_gpu
def test_pack_reaches_cells_beyond_2_to_the_32():
    if torch.cuda.mem_get_info()[0] < 10 << 30:
        pytest.skip("needs 10 GiB on the GPU")
    small = make_step(caches=("int8", None), latent=64, block=16)
    cells = small.key_pool.cells
    skipped = 2**32 // cells[0].size
    large = np.zeros((skipped + len(cells), *cells.shape[1:]), cells.dtype)
    large[skipped:] = cells
    moved = replace(
        small,
        key_pool=Pool(large, small.key_pool.scale),
        block_table=small.block_table + skipped,
        slots=small.slots + skipped * 16,
    )
    seen, due = engine_named("cuda").run(moved), engine_named("torch-cpu").run(small)
    np.testing.assert_allclose(seen.output.due, due.output.due, rtol=0, atol=1e-10)
    np.testing.assert_array_equal(large[skipped:], cells)


@needs_gpu
def test_pack_at_128k_keys():
    step = make_step(past=(131000,), new=(72,), heads=(1, 4), size=128)
    assert_agrees_with_numpy(engine_named("cuda"), step, 0.01)
