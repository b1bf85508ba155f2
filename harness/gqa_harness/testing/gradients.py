"""The gradients that `assert_attention_close` is given, in the layout of the problem's solution."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gqa_references import Problem
from gqa_references.problem import GRADIENTS, Array
from gqa_references.solving import FLOATS, checked

from .lowering import Lowered, require

OF = {"dout": "out", **{name: name[1:] for name in GRADIENTS}}  # the tensor whose gradient each is


def with_gradients(lowered: Lowered) -> tuple[Problem, dict[str, Array]]:
    """The problem with `dout`, and the gradients by name."""
    given, problem = lowered.given, lowered.problem
    names = tuple(name for name in GRADIENTS if getattr(given, name) is not None)
    if given.dout is None:
        require(not names, f"{' and '.join(names)} cannot be judged without dout, the gradient of out")
        return problem, {}
    require(names, f"dout needs a gradient to judge: give any of {', '.join(GRADIENTS)}")
    for name in ("dout", *names):
        _check(lowered, name)
    problem = checked(replace(problem, dout=lowered.by_token("dout"), gradients=names))
    return problem, dict(_laid_out(lowered, problem))


def _check(lowered: Lowered, name: str) -> None:
    require(getattr(lowered.given, OF[name]) is not None, f"{name} needs {OF[name]}")
    gradient, tensor = lowered.array(name), lowered.array(OF[name])
    shapes = list(gradient.shape), list(tensor.shape)
    require(
        shapes[0] == shapes[1], f"{name} has the shape {shapes[0]}, and must have {OF[name]}'s, {shapes[1]}"
    )
    dtype = lowered.problem.activation_type
    assert dtype
    # A coarser gradient has errors that the limits do not allow for.
    fits = gradient.dtype in FLOATS and (
        name == "dout" or gradient.dtype == dtype or gradient.itemsize > dtype.itemsize
    )
    require(fits, f"{name} is {gradient.dtype}, and must be of the inputs' type {dtype}, or wider")


def _laid_out(lowered: Lowered, problem: Problem) -> Iterator[tuple[str, Array]]:
    for name in problem.gradients:
        if name == "dq":
            yield name, lowered.by_token(name)
        elif name == "dsink":
            yield name, lowered.array(name)
        elif name == "dbias":
            x = lowered.array(name)
            x = x[(None,) * (4 - x.ndim)].swapaxes(1, 2)
            require(
                x.shape[3] == problem.gradient_shapes[name][2],
                "dbias needs a bias with a column for each key",
            )
            yield name, _without_padding(problem, x.reshape(problem.gradient_shapes[name]))
        else:
            yield name, _by_key(problem, name, lowered.rows_first(name))


def _by_key(problem: Problem, name: str, pool: Array) -> Array:
    """Keys under a block id of -1 have no gradient to judge, and count as 0."""
    sequence = np.repeat(np.arange(len(problem.key_lengths)), problem.key_lengths)
    column, row = np.divmod(np.arange(len(sequence)) - problem.key_starts[sequence], problem.block_size)
    block = problem.block_table[sequence, column]
    slots = (block * problem.block_size + row)[block >= 0]
    require(len(np.unique(slots)) == len(slots), f"{name} cannot be judged where sequences share blocks")
    keys: Array = (pool[:, None] if pool.ndim == 3 else pool)[block, row]
    keys[block < 0] = 0
    return keys


def _without_padding(problem: Problem, dbias: Array) -> Array:
    """The rows and columns that only padding has are not judged, and count as 0."""
    lengths = np.zeros(len(dbias), int)
    np.maximum.at(lengths, problem.bias_rows, np.repeat(problem.key_lengths, problem.query_lengths))  # type: ignore[arg-type]
    return np.where(np.arange(dbias.shape[2]) < lengths[:, None, None], dbias, np.zeros((), dbias.dtype))
