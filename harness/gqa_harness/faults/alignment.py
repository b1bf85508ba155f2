"""Faults in where the standard operator puts its queries, and in what hiding a key means."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.arithmetic import Precision
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Problem, Solution

from .fault import Changed, Fault
from .positions import turned
from .weights import BiasBeforeCap

POSITIONED = "is_causal|window|window_right"
MAX_LOGITS = 2**27  # of one head, for the faults that hold them all at once


def _positions(problem: Problem) -> Array:
    """Of each query token."""
    shifts = problem.first_positions - problem.query_starts[:-1]
    return np.asarray(np.arange(len(problem.query)) + np.repeat(shifts, problem.query_lengths))


def _visible(problem: Problem) -> Array:
    """(token, head or 1, row of the cache), for a cache with one block for each sequence."""
    if len(problem.query) * problem.block_size > MAX_LOGITS:
        raise MemoryError
    keys, queries, (before, after) = (
        np.arange(problem.block_size),
        _positions(problem)[:, None],
        problem.reach,
    )
    lengths = np.repeat(problem.key_lengths, problem.query_lengths)[:, None]
    visible = ((keys >= queries - before) & (keys <= queries + after) & (keys < lengths))[:, None]
    if problem.mask is not None:
        return np.asarray(visible & problem.mask)
    return np.asarray(visible if problem.bias is None else visible & (problem.bias != -np.inf))


def _whole_cache(problem: Problem) -> Array:
    return np.full_like(problem.key_lengths, problem.block_size)


def _unmasked(problem: Problem) -> Problem:
    return replace(problem, causal=False, window=None, window_right=None, mask=None, bias=None)


@dataclass
class CapAfterMasks(BiasBeforeCap):
    """The cap turns minus infinity into a finite logit, so hidden keys leak."""

    lengths: Callable[[Problem], Array]

    def run(self, problem: Problem) -> Solution:
        bias = np.where(_visible(problem), 0 if problem.bias is None else problem.bias, -np.inf)
        return super().run(replace(_unmasked(problem), bias=bias, key_lengths=self.lengths(problem)))


class NanWhenEmpty(NumpyEngine):
    def run(self, problem: Problem) -> Solution:
        solution = super().run(problem)
        empty = ~_visible(problem).any(axis=-1, keepdims=True)
        for part in (solution.output, solution.scores if problem.scores == "weights" else None):
            if part:
                part.expected[...] = np.where(empty, np.nan, part.expected)
                # A score with a bound of 0 counts as hidden, and would be set to 0.
                part.bound[...] = np.where(empty, np.finfo(np.float32).tiny, part.bound)
        return solution


@dataclass
class UnmaskedWhenEmpty(NumpyEngine):
    """A row that sees nothing attends to the whole cache."""

    evenly: bool

    def run(self, problem: Problem) -> Solution:
        visible = _visible(problem)
        empty = ~visible.any(axis=-1, keepdims=True)
        bias = None if problem.bias is None else np.where(empty, 0, problem.bias)
        query = np.where(empty & self.evenly, 0, problem.query).astype(problem.query.dtype)
        opened = replace(_unmasked(problem), key_lengths=_whole_cache(problem), query=query)
        return super().run(replace(opened, mask=visible | empty, bias=bias))


class FirstQuerysReach(NumpyEngine):
    def in_reach(self, problem: Problem, sequence: int, queries: Array, keys: Array) -> Array:
        first = np.full_like(queries, problem.first_positions[sequence])
        causal = super().in_reach(problem, sequence, first, keys)
        return np.asarray(super().in_reach(replace(problem, causal=False), sequence, queries, keys) & causal)


class OneQueryUnmasked(NumpyEngine):
    """Right only if the one query lines up with the last key."""

    def run(self, problem: Problem) -> Solution:
        return super().run(replace(problem, causal=problem.causal and problem.query_lengths.max() > 1))


def _offsets(change: Callable[[Problem], Array]) -> Changed:
    return Changed(query_offsets=change)


FROM_THE_FIRST_KEY = _offsets(lambda p: np.zeros_like(p.key_lengths))


@dataclass
class LeastHiddenWhenEmpty(NumpyEngine):
    """Each mask takes one huge number off the logits, so an empty row weighs the least hidden keys alike."""

    by_bias: float  # how many times that number a bias of minus infinity takes off

    def run(self, problem: Problem) -> Solution:
        solution, pool = super().run(problem), problem.value_pool or problem.key_pool
        keys, (before, after) = np.arange(problem.block_size), problem.reach
        heads = problem.query.shape[1]
        zeros = np.asarray(~solution.output.expected.any(axis=-1))
        if self.only_tokens is not None:  # the other rows are left at 0
            zeros[np.setdiff1d(np.arange(len(zeros)), self.only_tokens)] = False
        for token, head in np.argwhere(zeros):
            sequence = problem.query_starts.searchsorted(token, side="right") - 1
            behind = problem.first_positions[sequence] + token - problem.query_starts[sequence] - keys
            times = ((behind > before) | (behind < -after)) + 1.0 * (keys >= problem.key_lengths[sequence])
            if (table := problem.bias if problem.mask is None else problem.mask) is not None:
                row = table[token, head % table.shape[1]]
                hidden = ~row if problem.bias is None else row == -np.inf
                times[: len(row)][hidden] += 1 if problem.bias is None else self.by_bias
            if 0 < times.min(initial=np.inf) < np.inf:
                values = pool.cells[sequence, times == times.min(), head * problem.kv_heads // heads]
                values = values.astype(np.float64)
                solution.output.expected[token, head] = values.mean(axis=0)
                solution.output.bound[token, head] += (
                    3 * Precision.of(problem).rounding * np.abs(values).mean(axis=0)
                )
        return replace(solution, output=replace(solution.output, noise=None))  # it is that of empty rows


FAULTS = [
    Fault(
        "the queries at the first key, despite the past",
        FROM_THE_FIRST_KEY,
        f"attention growing_cache chunk|decode {POSITIONED}",
    ),
    Fault(
        "the queries at the first key, despite nonpad_kv_seqlen",
        FROM_THE_FIRST_KEY,
        f"nonpad_kv_seqlen {POSITIONED}",
    ),
    Fault(
        "the queries at the end of the buffer, despite nonpad_kv_seqlen",
        _offsets(lambda p: p.block_size - p.query_lengths),
        f"nonpad_kv_seqlen {POSITIONED}",
    ),
    Fault(
        "a negative offset raised to 0",
        _offsets(lambda p: np.maximum(p.first_positions, 0)),
        "attention negative_offset",
    ),
    Fault("no causal mask for a single query", OneQueryUnmasked(), "is_causal more_keys"),
    Fault("the first query's causal row for all", FirstQuerysReach(), "is_causal mask_over_queries"),
    Fault(
        "the rows beyond nonpad_kv_seqlen visible",
        Changed(key_lengths=_whole_cache),
        "nonpad_kv_seqlen bidirectional",
    ),
    Fault(
        "a right window one key too narrow",
        Changed(window_right=lambda p: p.reach[1] - 1),
        "attention window_right",
    ),
    Fault(
        "softcap after the masks, so that hidden keys leak",
        CapAfterMasks(lambda p: p.key_lengths),
        "attention softcap",
    ),
    Fault(
        "softcap after the masks, so that padding leaks too",
        CapAfterMasks(_whole_cache),
        "nonpad_kv_seqlen softcap",
    ),
    Fault("NaN in a row that sees nothing", NanWhenEmpty(), "attention empty_rows"),
    Fault(
        "the mean of the whole cache in a row that sees nothing",
        UnmaskedWhenEmpty(True),
        "attention empty_rows",
    ),
    Fault(
        "the masks added as finite numbers, in a row that sees nothing",
        LeastHiddenWhenEmpty(1),
        "attention empty_rows is_causal",
    ),
    Fault(
        "only the causal mask finite, in a row that sees nothing",
        LeastHiddenWhenEmpty(np.inf),
        "attention empty_rows is_causal bias",
    ),
    Fault("no mask on a row that sees nothing", UnmaskedWhenEmpty(False), "attention empty_rows"),
    Fault(
        "each token's own position in place of position_ids",
        turned(positions=lambda rotary, problem: _positions(problem)),
        "position_ids rotary",
    ),
]
