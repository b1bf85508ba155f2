"""What `solve` promises beside its numbers, and the examples of docs/references.md."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reference_problems import make_problem

from gqa_references import Norm, Pool, solve

PAGE = (Path(__file__).parents[2] / "docs" / "references.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("number", range(max(2, len(EXAMPLES))))
def test_the_manuals_example_runs(number):
    exec(EXAMPLES[number], {})


def everything(**more):
    """24 tokens, 40 and 21 keys, 6 heads on 2 KV heads of 64 channels, and 6 blocks of 16."""
    features = {"norm": True, "rotary": (8, 0, False), "bias": "shared", "mask": "shared", "block": 16}
    return make_problem(alibi=True, sink=True, lse=True, scores="weights", **features | more)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("appends", [True, None])
def test_the_inputs_are_left_alone(engine, dtype, appends):
    problem = everything(dtype=dtype, appends=appends)
    before = pickle.dumps(problem)
    solve(problem, engine=engine)
    assert pickle.dumps(problem) == before


def test_read_only_pools_come_back_with_the_new_rows(engine):
    problem = make_problem(block=16)
    problem.key_pool.cells.flags.writeable = problem.value_pool.cells.flags.writeable = False
    solution = solve(problem, engine=engine)
    places = np.divmod(problem.slots, 16)
    np.testing.assert_array_equal(solution.key_pool.cells[places], problem.new_key)
    np.testing.assert_array_equal(solution.value_pool.cells[places], problem.new_value)


def test_lists_will_do_for_the_short_vectors(engine):
    problem = everything(query_offsets=(3, -1))
    names = "query_starts", "key_lengths", "block_table", "query_offsets", "slots", "alibi", "sink"
    with_lists = replace(problem, **{name: getattr(problem, name).tolist() for name in names})
    actual, expected = (solve(p, engine=engine).output.expected for p in (with_lists, problem))
    np.testing.assert_array_equal(actual, expected)


GOOD = everything()
CELLS = GOOD.key_pool.cells
WRONG = [
    ("query", GOOD.query[0]),
    ("query", GOOD.query.astype(int)),
    ("query_starts", [0, 24]),
    ("query_starts", [0, 25, 24]),
    ("query_starts", [0, 2.5, 24]),
    ("key_pool", Pool(CELLS[0])),
    ("key_pool", Pool(CELLS[..., :32])),
    ("key_pool", Pool(np.zeros(CELLS.shape, np.int8))),
    ("key_pool", Pool(np.zeros(CELLS.shape, np.int8), np.ones(64, np.float32))),
    ("key_pool", Pool(np.zeros(CELLS.shape, np.int8), np.ones((2, 64)))),
    ("value_pool", Pool(CELLS[1:])),
    ("value_pool", None),
    ("latent_size", 8),
    ("key_lengths", [49, 21]),
    ("key_lengths", [-1, 21]),
    ("block_table", GOOD.block_table + 6),
    ("block_table", GOOD.block_table[0]),
    ("query_offsets", [0]),
    ("query_offsets", [0, 2**31]),
    ("window", 0),
    ("window_right", -1),
    ("window_right", 3),
    ("mask", GOOD.mask.astype(np.float32)),
    ("mask", GOOD.mask[..., :39]),
    ("scale", np.nan),
    ("softcap", -1.0),
    ("bias", GOOD.mask),
    ("bias", GOOD.bias.repeat(2, axis=1)),
    ("alibi", [1.0]),
    ("sink", [1.0]),
    ("query_norm", Norm(np.ones(3), 1e-6)),
    ("rotary", replace(GOOD.rotary, positions=GOOD.rotary.positions + 50)),
    ("rotary", replace(GOOD.rotary, offset=60)),
    ("new_key", GOOD.new_key[:, :1]),
    ("new_value", None),
    ("slots", None),
    ("slots", [0] * 24),
    ("slots", GOOD.slots + 96),
    ("scores", "probabilities"),
    ("activation_type", np.dtype(np.int8)),
]


@pytest.mark.parametrize(("field", "value"), WRONG, ids=[field for field, _ in WRONG])
def test_an_error_names_the_field(field, value):
    with pytest.raises(ValueError, match=rf"\b{field}\b"):
        solve(replace(GOOD, **{field: value}))


def test_an_unknown_engine_gets_the_choices():
    with pytest.raises(ValueError, match="numpy, torch, cuda"):
        solve(GOOD, engine="jax")
