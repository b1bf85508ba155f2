"""From a call of Attention to problems, and from their solutions to what each output must hold."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from gqa_references import Bounded, Pool, Problem, Solution
from gqa_references.problem import UNLIMITED, Array, Lowering

from ...judge.expected import MERGED, Expectations, Expected
from ..base import Call, Output
from . import reading
from .names import PRESENT, SCORES, UPDATED

RAW, CAPPED, BIASED, WEIGHTS = range(4)  # qk_matmul_output_mode
SCORE_KINDS: dict[int, Literal["logits", "weights"]] = {BIASED: "logits", WEIGHTS: "weights"}


def lower(call: Call) -> Lowering[Expectations]:
    query, key, value = reading.qkv(call)
    keys = reading.keys_of(call, query.shape[1], key, value)
    problem = _problem(call, query, key, value, keys)
    types = {call.dtype, value.dtype, reading.softmax_type(call)}
    attending = [replace(problem, activation_type=dtype) for dtype in _coarsest(types, problem.scale)]
    mode = reading.score_mode(call)
    # The first two modes hold the logits of hidden keys too.
    needs_unmasked = SCORES in call.outputs and mode in (RAW, CAPPED)
    unmasked = [_unmasked(attending[0], keys.total, mode)] if needs_unmasked else []

    def expectations(*solutions: Solution) -> Expectations:
        outputs, attended = call.operator.outputs_of(call), solutions[: len(attending)]
        output = _loosest([each.output for each in attended])
        expected = {"Y": _computed(call, outputs["Y"], output)}
        sides = (keys.old_key, attended[0].new_key), (keys.old_value, attended[0].new_value)
        for name, (cells, new) in zip((*PRESENT, *UPDATED), sides * 2, strict=True):
            if name in outputs:
                assert new is not None and keys.new_rows is not None  # noqa: PT018
                expected[name] = expected_cache(outputs[name], cells, keys.new_rows, new)
        if SCORES in outputs:
            scored = solutions[-1:] if unmasked else attended
            scores = _loosest([each.scores for each in scored if each.scores])
            scores = _all_columns(scores, keys.total, hidden=-np.inf if mode == BIASED else 0)
            expected[SCORES] = _computed(call, outputs[SCORES], scores)
        return {name: expected[name] for name in outputs}

    return Lowering((*attending, *unmasked), expectations)


def _problem(call: Call, query: Array, key: Array, value: Array, keys: reading.Keys) -> Problem:
    batch, rows, _, size = query.shape
    causal, (left, right) = reading.is_causal(call), reading.window_of(call)
    mask = reading.mask_of(call, query, keys)
    problem = Problem(
        query=_tokens(query),
        query_starts=np.arange(batch + 1) * rows,
        key_pool=Pool(keys.old_key),
        value_pool=Pool(keys.old_value),
        key_lengths=keys.lengths,
        block_table=np.arange(batch)[:, None],
        query_offsets=keys.offsets,
        causal=causal or right == 0,
        window=None if left is None else min(left + 1, UNLIMITED),
        window_right=None if causal or not right else min(right, UNLIMITED),
        mask=mask if mask is not None and mask.dtype == bool else None,
        bias=mask if mask is not None and mask.dtype != bool else None,
        scale=reading.scale_of(call, size),
        softcap=reading.softcap_of(call),
        rotary=reading.rotary_of(call, query, key),
        scores=SCORE_KINDS.get(reading.score_mode(call)) if SCORES in call.outputs else None,
    )
    if keys.new_rows is None:
        return problem
    slots = np.arange(batch)[:, None] * keys.total + keys.new_rows
    return replace(problem, new_key=_tokens(key), new_value=_tokens(value), slots=slots.ravel())


def _tokens(x: Array) -> Array:
    return x.reshape(len(x) * x.shape[1], *x.shape[2:])


def _unmasked(problem: Problem, total: int, mode: int) -> Problem:
    return replace(
        problem,
        key_lengths=np.full_like(problem.key_lengths, total),
        causal=False,
        window=None,
        window_right=None,
        mask=None,
        bias=None,
        softcap=problem.softcap if mode == CAPPED else None,
        scores="logits",
    )


def _coarsest(types: set[np.dtype[Any]], scale: float) -> list[np.dtype[Any]]:
    """Those whose rounding the bound must allow. bfloat16 has fewer digits than float16, and more range."""
    if types == {np.dtype(np.float64)} and _has_exact_root(scale):
        return list(types)
    return sorted((dtype for dtype in types if dtype.itemsize == 2), key=str) or [np.dtype(np.float32)]


def _has_exact_root(scale: float) -> bool:
    """The function body takes the scale's square root in float32, whatever the type of Q."""
    return float(np.float32(math.sqrt(abs(scale)))) ** 2 == scale


def _loosest(solved: list[Bounded]) -> Bounded:
    """The same values, with the largest of their bounds and of their noise."""
    if len(solved) == 1:
        return solved[0]
    _, *errors = zip(*(each.arrays for each in solved), strict=True)
    return Bounded(solved[0].expected, *(np.maximum.reduce(arrays) for arrays in errors))


def _all_columns(scores: Bounded, total: int, hidden: float) -> Bounded:
    """A solution's scores end at the longest length. Their bound is 0 just where a key is not visible."""
    padding = (0, 0), (0, 0), (0, total - scores.bound.shape[2])
    expected, bound = np.pad(scores.expected, padding), np.pad(scores.bound, padding)
    return Bounded(np.where(bound == 0, hidden, expected), bound)


def _computed(call: Call, output: Output, tokens: Bounded) -> Expected:
    batch, heads = len(call.inputs["Q"]), tokens.expected.shape[1]
    values, bound, *noise = (
        laid_out(x.reshape(batch, len(x) // batch, *x.shape[1:]), output) for x in tokens.arrays
    )
    return Expected.computed(
        output.role, output.axes, call.dtype.name, values, bound, heads, True, None, *noise
    )


def expected_cache(output: Output, cells: Array, new_rows: Array, new: Bounded) -> Expected:
    address = np.repeat(np.arange(len(cells)), new_rows.shape[1]), new_rows.ravel()
    kept = np.ones(cells.shape[:2], bool)
    kept[address] = False
    stored = laid_out(cells, output)
    return Expected(
        role="cache",
        axes=output.axes,
        dtype=stored.dtype.name,
        shape=stored.shape,
        address=address,
        values=new.expected,
        bound=new.bound,
        stored=stored,
        kept=kept,
    )


def laid_out(x: Array, output: Output) -> Array:
    """From (batch, token, head, column) to the output's own axes."""
    if output.axes[-1] == MERGED:
        return x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])
    return np.moveaxis(x, 2, output.axes.index("head"))
