"""`solve` on every engine, against answers worked out on paper."""

import math

import numpy as np
import pytest
from reference_problems import dense_problem, dtype_named

from gqa_references import Norm, Pool, solve

pytestmark = pytest.mark.filterwarnings("error")


def column(*numbers):
    """Tokens of one head with one channel."""
    return np.array(numbers, float).reshape(1, 1, -1, 1)


def three_keys(queries=3, **fields):
    """The exponentials of the logits are 1, 2 and 5, and the values are 8, 2 and 4."""
    return dense_problem(column(*[1] * queries), np.log(column(1, 2, 5)), column(8, 2, 4), **fields)


def assert_close(actual, expected):
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=0, atol=1e-12)


MASK = np.array([[1, 0, 1], [0, 1, 1], [0, 0, 0]], bool)[:, None]
# The fields, and for each query the numerator and the denominator of its output
FRACTIONS = {
    "bottom-right": ({}, [(12, 3), (32, 8)]),
    "top-left": ({"query_offsets": [0]}, [(8, 1), (12, 3)]),
    "more queries than keys": ({}, [(0, 0), (8, 1), (12, 3), (32, 8)]),
    "negative offset": ({"query_offsets": [-2]}, [(0, 0), (0, 0), (8, 1)]),
    "beyond the keys": ({"query_offsets": [7]}, [(32, 8)]),
    "a window that leaves the keys": ({"query_offsets": [2], "window": 2}, [(24, 7), (20, 5), (0, 0)]),
    "right window": ({"causal": False, "window_right": 1}, [(12, 3), (32, 8), (32, 8)]),
    "right window of 0": ({"causal": False, "window_right": 0}, [(8, 1), (12, 3), (32, 8)]),
    "both windows": ({"causal": False, "window": 1, "window_right": 1}, [(12, 3), (24, 7), (20, 5)]),
    "chunks": ({"chunk": 2}, [(8, 1), (12, 3), (20, 5)]),
    "chunks on both sides": ({"chunk": 2, "causal": False}, [(12, 3), (12, 3), (20, 5)]),
    "chunks before and beyond": (
        {"chunk": 3, "causal": False, "query_offsets": [-1]},
        [(0, 0), *[(32, 8)] * 3, (0, 0)],
    ),
    "mask": ({"causal": False, "mask": MASK}, [(28, 6), (24, 7), (0, 0)]),
    "causal mask": ({"mask": MASK}, [(8, 1), (4, 2), (0, 0)]),
    # Each step of distance halves a key's weight.
    "alibi": ({"alibi": [math.log(2)]}, [(8, 1), (8, 2.5), (24, 6.25)]),
    "alibi on both sides": ({"alibi": [math.log(2)], "causal": False, "query_offsets": [1]}, [(18, 5)]),
    "sink": ({"sink": [math.log(2)], "query_offsets": [-1]}, [(0, 2), (8, 3)]),
    "no keys": ({"key_lengths": [0]}, [(0, 0)]),
    "unmapped": ({"block_table": [[-1]]}, [(0, 0)]),
}


@pytest.mark.parametrize("name", FRACTIONS)
def test_output_and_lse(engine, name):
    fields, fractions = FRACTIONS[name]
    solution = solve(three_keys(len(fractions), lse=True, **fields), engine=engine)
    assert_close(solution.output.expected, [top / bottom if bottom else 0 for top, bottom in fractions])
    assert_close(np.exp(solution.lse.expected), [bottom for _, bottom in fractions])
    sees_nothing = [top == 0 for top, _ in fractions]
    assert np.isinf(solution.lse.bound).ravel().tolist() == sees_nothing
    assert np.isfinite(solution.output.bound).all()


def test_alibi_comes_after_the_cap(engine):
    problem = dense_problem(column(1), column(1000, 0), column(6, 0), softcap=2.0, alibi=[2], scores="logits")
    solution = solve(problem, engine=engine)
    assert_close(solution.scores.expected, [0, 0])
    assert_close(solution.output.expected, [3])


def test_blocks_of_one_row_and_values_wider_than_keys(engine):
    keys, values = np.log([5.0, 1, 2]), np.outer([4.0, 8, 2], [1, 10, 100])
    pools = {"key_pool": Pool(keys.reshape(3, 1, 1, 1)), "value_pool": Pool(values.reshape(3, 1, 1, 3))}
    solution = solve(three_keys(block_table=[[1, 2, 0]], **pools), engine=engine)
    assert_close(solution.output.expected, [8, 80, 800, 4, 40, 400, 4, 40, 400])


def test_the_norm_of_an_odd_head_is_over_its_own_channels(engine):
    query, key = np.reshape([3.0, 3, 3], (1, 1, 1, 3)), np.reshape([1.0, 2, 4], (1, 1, 1, 3))
    problem = dense_problem(query, key, key, query_norm=Norm(np.ones(3), 0), scale=1, lse=True)
    assert_close(solve(problem, engine=engine).lse.expected, [7])


def test_two_new_keys_for_one_query(engine):
    new = {"new_key": np.zeros((2, 1, 1)), "new_value": column(1, 3)[0, 0, :, None], "slots": [1, 2]}
    solution = solve(three_keys(1, **new), engine=engine)
    assert_close(solution.value_pool.cells, [8, 1, 3])
    assert_close(solution.output.expected, [4])


@pytest.mark.parametrize(("name", "unit"), [("float16", 2**-11), ("bfloat16", 2**-8)])
def test_the_activation_type_sets_the_bound(engine, name, unit):
    """With a logit of 0, the roundings of the weight, of a split and of the output remain."""
    problem = dense_problem(column(0), column(0), column(4), activation_type=dtype_named(name))
    assert solve(problem, engine=engine).output.bound.item() == pytest.approx(5.25 * unit * 4, rel=1e-3)
