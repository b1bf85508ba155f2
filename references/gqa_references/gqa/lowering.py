"""From GroupQueryAttention's inputs to a problem, and from its solution to the outputs."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .. import rules
from ..problem import Array, Bounded, Lowering, Pool, Problem, Solution
from ..result import Result, Values
from ..rules import Attributes, Inputs, require, shaped
from .cache import CacheRows, past_of
from .lengths import Lengths, lengths_of

SCORES: dict[int, Literal["logits", "weights"] | None] = {0: None, 1: "logits", 2: "weights"}  # by qk_output


@dataclass(frozen=True)
class Conventions:
    """Points on which right implementations differ. docs/contract.md describes them."""

    fresh_prompt: bool = False  # a first prompt attends to its keys and values before they are quantised
    prompt_base_position: bool = True  # a first prompt counts up from position_ids[0, 0] in every entry


def lower(inputs: Inputs, attributes: Attributes, conventions: Conventions) -> Lowering[Result]:
    rules.none_of(attributes, "GroupQueryAttention", "rotary_offset")
    query, key, value = rules.split_qkv(inputs, attributes, rank=3)
    batch, rows, heads, size = query.shape
    require(batch and rows, "the query needs at least one batch entry and one row")
    causal, window = rules.flag(attributes, "causal"), rules.window_of(attributes)
    require(causal or not window, "causal=0 cannot have a local window")
    past_key, past_value = past_of(inputs, attributes, key)
    capacity, appends = past_key.shape[1], key.shape[1] > 0
    require(
        key.shape[1] == rows or (not appends and capacity), "key needs the query's length, or 0 and a past"
    )
    lengths = lengths_of(inputs, attributes, batch, rows, capacity, appends)
    cache = CacheRows(lengths, capacity, window if attributes.get("sliding_window_cache") else None, appends)
    query_norm, key_norm = rules.norms_of(inputs, attributes, size)
    real = lengths.real
    problem = Problem(
        query=query[real],
        query_starts=np.concatenate([[0], np.cumsum(lengths.new)]),
        key_pool=rules.pool_of(cache.with_room(past_key), inputs, attributes, "k", size),
        value_pool=rules.pool_of(cache.with_room(past_value), inputs, attributes, "v", size),
        key_lengths=cache.held,
        block_table=np.arange(batch)[:, None],
        causal=causal,
        window=window,
        scale=rules.scale_of(attributes, size),
        softcap=rules.softcap_of(attributes),
        bias=_bias(inputs, lengths, heads, cache.evicted),
        sink=_sink(inputs, attributes, heads),
        query_norm=query_norm,
        key_norm=key_norm,
        rotary=rules.rotary_of(inputs, attributes, size, _rotary_positions(inputs, lengths, conventions)),
        new_key=key[real[:, : key.shape[1]]],
        new_value=value[real[:, : key.shape[1]]],
        slots=cache.slots,
        scores=SCORES.get(attributes.get("qk_output", 0)),
    )
    require(attributes.get("qk_output", 0) in SCORES, "qk_output must be 0, 1 or 2")
    require(
        len(inputs.get("cos_cache", range(lengths.total))) >= lengths.total, "the rotary tables are too short"
    )
    quantises = problem.key_pool.scale is not None and appends
    fresh = _fresh_tokens(inputs, lengths) & (conventions.fresh_prompt and quantises)

    def outputs(solution: Solution, unquantised: Solution | None = None) -> Result:
        output = solution.output
        if unquantised:
            for own, other in zip(output.arrays, unquantised.output.arrays, strict=True):
                own[fresh] = other[fresh]
        return Result(
            _output(output, real),
            cache.present(problem.key_pool, solution.new_key),
            cache.present(problem.value_pool, solution.new_value),
            _scores(solution.scores, real, lengths.total) if solution.scores else None,
        )

    return Lowering((problem, _unquantised(problem)) if fresh.any() else (problem,), outputs)


def _rotary_positions(inputs: Inputs, lengths: Lengths, conventions: Conventions) -> Array:
    _, positions = lengths.tokens()
    if "position_ids" not in inputs:
        return positions
    ids = shaped(inputs, "position_ids", len(lengths.new), None).astype(np.int64)
    if lengths.first_prompt and conventions.prompt_base_position and ids.size:
        return np.asarray(ids[0, 0] + positions)
    require(ids.shape[1] >= lengths.rows, "position_ids must be as wide as the query is long")
    return ids[np.nonzero(lengths.real)]


def _bias(inputs: Inputs, lengths: Lengths, heads: int, evicted: Array) -> Array | None:
    if "attention_bias" not in inputs:
        return None
    bias = shaped(inputs, "attention_bias", None, None, lengths.rows, lengths.total)
    require(len(bias) in (1, len(lengths.new)), "attention_bias must have one batch entry, or all")
    require(bias.shape[1] in (1, heads), "attention_bias must have one head, or all")
    # Its columns are absolute positions, while the problem counts from the first row of the cache.
    entries = [
        np.roll(bias[b % len(bias), :, :new], -evicted[b], axis=-1) for b, new in enumerate(lengths.new)
    ]
    return np.concatenate(entries, axis=1).swapaxes(0, 1)


def _sink(inputs: Inputs, attributes: Attributes, heads: int) -> Array | None:
    if "head_sink" in inputs:
        return shaped(inputs, "head_sink", heads).astype(np.float64)
    return np.zeros(heads) if attributes.get("smooth_softmax") == 1 else None


def _fresh_tokens(inputs: Inputs, lengths: Lengths) -> Array:
    """Those that belong to a first prompt, for the convention `fresh_prompt`."""
    fresh = np.full(len(lengths.new), lengths.first_prompt)
    if "query_seqlens" in inputs:
        fresh = (lengths.before == 0) & ((lengths.new > 1) | (lengths.total == 1))
    return np.repeat(fresh, lengths.new)


def _unquantised(problem: Problem) -> Problem:
    """The same on an empty cache of the activations' type. It serves the tokens that have no past."""
    shape = (*problem.key_pool.cells.shape[:3], problem.value_size)
    keys, values = (Pool(np.zeros(shape, problem.query.dtype)) for _ in range(2))
    return replace(problem, key_pool=keys, value_pool=values)


def _output(output: Bounded, real: Array) -> Values:
    expected, bound, *noise = (_padded(x, real, x.shape[2]).reshape(*real.shape, -1) for x in output.arrays)
    return Values(expected, bound, real[..., None], *noise)


def _scores(scores: Bounded, real: Array, total: int) -> Values:
    expected, bound = (_padded(x, real, total).swapaxes(1, 2) for x in (scores.expected, scores.bound))
    return Values(expected, bound, real[:, None, :, None])


def _padded(tokens: Array, real: Array, width: int) -> Array:
    """From (token, head, column) to (entry, row, head, column)."""
    shape = (*real.shape, tokens.shape[1], width)
    if real.all() and tokens.shape[2] == width:
        return tokens.reshape(shape)
    padded = np.zeros(shape)
    padded[real, :, : tokens.shape[2]] = tokens
    return padded
