"""GroupQueryAttention: from the operator's inputs to a `Step`, and from its outcome to the outputs."""

from dataclasses import dataclass, replace

import numpy as np

from . import codes, engines, rules
from .result import Cache, Result, Values
from .rules import Attributes, Inputs, require, shaped
from .step import Array, Bounded, Engine, Pool, Step


@dataclass(frozen=True)
class Conventions:
    """Points on which right implementations differ. docs/contract.md describes them."""

    fresh_prompt: bool = False  # a first prompt attends to its keys and values before they are quantised
    prompt_base_position: bool = False  # a first prompt counts up from position_ids[0, 0] in every entry


@dataclass(frozen=True)
class Lengths:
    """Per batch entry, except `total` and `first_prompt`."""

    new: Array  # real rows in this step
    after: Array  # tokens once the step is done
    total: int
    first_prompt: bool


def resident(length: Array, capacity: int, window: int) -> Array:
    """How many of a sequence's last tokens a windowed cache holds. It evicts a whole stride at a time."""
    stride = capacity - window + 1
    evictions = -(-np.maximum(length - capacity, 0) // stride)
    rows: Array = length - stride * evictions
    return rows


def group_query_attention(
    inputs: Inputs,
    attributes: Attributes,
    *,
    engine: str | Engine = "numpy",
    conventions: Conventions = Conventions(),
) -> Result:
    """One run of `com.microsoft.GroupQueryAttention`, with inputs and attributes under ONNX's names.

    `engine` is "numpy", "torch" or "cuda". The inputs are left as they are.
    """
    query, key, value = rules.split_qkv(inputs, attributes, rank=3)
    batch, rows, heads, size = query.shape
    require(batch and rows, "the query needs at least one batch entry and one row")
    causal, window = rules.flag(attributes, "causal"), rules.window_of(attributes)
    require(causal or not window, "causal=0 cannot have a local window")
    past_key, past_value = _past(inputs, attributes, key)
    capacity, appends = past_key.shape[1], key.shape[1] > 0
    require(
        key.shape[1] == rows or (not appends and capacity), "key needs the query's length, or 0 and a past"
    )
    lengths = _lengths(inputs, attributes, batch, rows, capacity, appends)

    # One line for each real token: its batch entry, its row in this step, and its position.
    real = np.arange(rows) < lengths.new[:, None]
    entry, row = np.nonzero(real)
    position = (lengths.after - lengths.new)[entry] + row

    # A windowed cache is worked on with room for all the new rows, and cut back afterwards.
    evicted, dropped = np.zeros((2, batch), np.int64)
    room = present = max(capacity, lengths.total)
    if attributes.get("sliding_window_cache"):
        before = lengths.after - lengths.new
        evicted = before - resident(before, capacity, window)
        dropped = lengths.after - resident(lengths.after, capacity, window) - evicted
        room, present = capacity + rows, capacity
    held = lengths.after - evicted
    stored_at = (entry, position - evicted[entry]) if appends else (entry[:0], row[:0])

    query_norm, key_norm = rules.norms_of(inputs, attributes, size)
    rotary_positions = _rotary_positions(inputs, lengths, real, position, conventions)
    step = Step(
        query=query[real],
        key=key[real[:, : key.shape[1]]],
        value=value[real[:, : key.shape[1]]],
        key_pool=rules.pool_of(_resized(past_key, room), inputs, attributes, "k", size),
        value_pool=rules.pool_of(_resized(past_value, room), inputs, attributes, "v", size),
        value_size=size,
        starts=np.concatenate([[0], np.cumsum(lengths.new)]),
        lengths=held,
        block_table=np.arange(batch)[:, None],
        slots=stored_at[0] * room + stored_at[1],
        scale=rules.scale_of(attributes, size),
        causal=causal,
        window=window,
        softcap=max(rules.real(attributes, "softcap"), 0),
        bias=_bias(inputs, real, heads, lengths.total, evicted),
        sink=_sink(inputs, attributes, heads),
        query_norm=query_norm,
        key_norm=key_norm,
        rotary=rules.rotary_of(inputs, attributes, size, rotary_positions),
        scores=attributes.get("qk_output", 0),
    )
    require(step.scores in (0, 1, 2), "qk_output must be 0, 1 or 2")
    require(
        len(inputs.get("cos_cache", range(lengths.total))) >= lengths.total, "the rotary tables are too short"
    )
    engine = engines.resolve(engine)
    outcome = engine.run(step)
    output = outcome.output
    if conventions.fresh_prompt and step.key_pool.scale is not None and appends:
        output = _read_fresh(engine, step, output, _fresh_entries(inputs, lengths)[entry])

    def cache(pool: Pool | None, new: Bounded | None) -> Cache:
        assert pool is not None and new is not None  # noqa: PT018
        cells = pool.cells
        if room != present:
            cells = np.stack(
                [cells[b].take(dropped[b] + np.arange(present), axis=0, mode="clip") for b in range(batch)]
            )
        kept = stored_at[1] >= dropped[stored_at[0]]
        written = stored_at[0][kept], (stored_at[1] - dropped[stored_at[0]])[kept]
        specified = np.arange(present) < (held - dropped)[:, None]
        return Cache(cells.swapaxes(1, 2), True, specified, written, new.due[kept], new.bound[kept])

    flat = [_padded(x, real, size).reshape(batch, rows, heads * size) for x in (output.due, output.bound)]
    scores = None
    if outcome.scores:
        due, bound = (
            _padded(x, real, lengths.total).swapaxes(1, 2) for x in (outcome.scores.due, outcome.scores.bound)
        )
        # A logit's bound is a few standard deviations. Weights and outputs count it twice, so logits do too.
        bound = 2 * bound if step.scores == 1 else bound
        scores = Values(due, bound, real[:, None, :, None])
    return Result(
        Values(flat[0], flat[1], real[..., None]),
        cache(step.key_pool, outcome.key),
        cache(step.value_pool, outcome.value),
        scores,
    )


def _past(inputs: Inputs, attributes: Attributes, key: Array) -> tuple[Array, Array]:
    """The past keys and values as (entry, row, head, channel)."""
    past_key = past_value = key[:, :0]
    if rules.both(inputs, "past_key", "past_value"):
        past_key = shaped(inputs, "past_key", len(key), key.shape[2], None, None).swapaxes(1, 2)
        past_value = shaped(inputs, "past_value", *inputs["past_key"].shape).swapaxes(1, 2)
    bits = 0 if past_key.dtype not in codes.CODE_RANGE else 4 if past_key.dtype == codes.INT4 else 8
    require(
        attributes.get("kv_cache_bit_width", 0) == bits, f"kv_cache_bit_width must be {bits} for this cache"
    )
    if attributes.get("sliding_window_cache"):
        require(
            0 < rules.window_of(attributes) <= past_key.shape[1], "a windowed cache must hold a whole window"
        )
        require(key.shape[1], "a windowed cache needs new keys")
        require(not attributes.get("qk_output"), "a windowed cache has no output_qk")
        require(
            key.shape[3] * bits % 128 == 0, "a windowed quantised cache needs rows of a multiple of 16 bytes"
        )
    return past_key, past_value


def _lengths(
    inputs: Inputs, attributes: Attributes, batch: int, rows: int, capacity: int, appends: bool
) -> Lengths:
    require("seqlens_k" in inputs, "seqlens_k is missing")
    require("total_sequence_length" in inputs, "total_sequence_length is missing")
    seqlens, totals = inputs["seqlens_k"], inputs["total_sequence_length"]
    require(
        seqlens.size == batch and batch in seqlens.shape,
        f"seqlens_k must be [{batch}], unit dimensions aside",
    )
    require(totals.shape in ((), (1,)), "total_sequence_length must be a scalar or have the shape [1]")
    after, total = seqlens.reshape(-1).astype(np.int64) + 1, int(totals.item())
    require(
        ((after >= 1) & (after <= total)).all(), "seqlens_k + 1 must lie between 1 and total_sequence_length"
    )
    windowed = attributes.get("sliding_window_cache")

    if "query_seqlens" in inputs:
        new = shaped(inputs, "query_seqlens", batch).astype(np.int64)
        require(
            attributes.get("causal", 1) and "past_key" in inputs and appends,
            "query_seqlens needs causal=1, a past and new keys",
        )
        require(((new >= 0) & (new <= np.minimum(rows, after))).all(), "query_seqlens is out of range")
        fits = (after - new <= capacity) & (after - new + rows <= max(capacity, total))
        require(windowed or fits.all(), "the past and the padded chunk must fit the cache")
        return Lengths(new, after, total, first_prompt=False)

    require(total >= rows, "total_sequence_length must be at least the query's length")
    if not windowed:
        grows = appends and total == capacity + rows
        require(grows or total <= capacity, "total_sequence_length must fit the cache, or be past + new")
        require(
            not grows or (after - np.minimum(rows, after) <= capacity).all(), "the past must fit the cache"
        )
    if 1 < rows < total:
        require(batch == 1, "a later chunk has one batch entry, unless query_seqlens is given")
    if rows < total or windowed:
        require(
            (after >= rows).all(),
            "only a first prompt on a full cache may be padded, unless query_seqlens is given",
        )
    return Lengths(np.minimum(rows, after), after, total, first_prompt=rows == total)


def _resized(past: Array, rows: int) -> Array:
    """A copy with room for `rows` rows, laid out in memory like the operator's cache."""
    batch, capacity, heads, width = past.shape
    cells = np.zeros((batch, heads, rows, width), past.dtype).swapaxes(1, 2)
    cells[:, :capacity] = past
    return cells


def _rotary_positions(
    inputs: Inputs, lengths: Lengths, real: Array, position: Array, conventions: Conventions
) -> Array:
    if "position_ids" not in inputs:
        return position
    ids = shaped(inputs, "position_ids", len(real), None).astype(np.int64)
    if lengths.first_prompt and conventions.prompt_base_position and ids.size:
        based: Array = ids[0, 0] + position
        return based
    require(ids.shape[1] >= real.shape[1], "position_ids must be as wide as the query is long")
    return ids[np.nonzero(real)]


def _bias(inputs: Inputs, real: Array, heads: int, total: int, evicted: Array) -> Array | None:
    if "attention_bias" not in inputs:
        return None
    bias = shaped(inputs, "attention_bias", None, None, real.shape[1], total)
    require(len(bias) in (1, len(real)), "attention_bias must have one batch entry, or all")
    require(bias.shape[1] in (1, heads), "attention_bias must have one head, or all")
    # Its columns are absolute positions, while the step counts from the first row of the cache.
    entries = [np.roll(bias[b % len(bias)][:, rows], -evicted[b], axis=-1) for b, rows in enumerate(real)]
    return np.concatenate(entries, axis=1).swapaxes(0, 1)


def _sink(inputs: Inputs, attributes: Attributes, heads: int) -> Array | None:
    if "head_sink" in inputs:
        return shaped(inputs, "head_sink", heads).astype(np.float64)
    return np.zeros(heads) if attributes.get("smooth_softmax") == 1 else None


def _fresh_entries(inputs: Inputs, lengths: Lengths) -> Array:
    if "query_seqlens" not in inputs:
        return np.full(len(lengths.new), lengths.first_prompt)
    fresh: Array = (lengths.after == lengths.new) & ((lengths.new > 1) | (lengths.total == 1))
    return fresh


def _read_fresh(engine: Engine, step: Step, output: Bounded, tokens: Array) -> Bounded:
    """Redo the chosen tokens, which have no past, on a cache that is not quantised."""
    if not tokens.any():
        return output
    shape = (*step.key_pool.cells.shape[:3], step.value_size)
    keys, values = (Pool(np.zeros(shape, step.query.dtype)) for _ in range(2))
    fresh = engine.run(replace(step, key_pool=keys, value_pool=values)).output
    chosen = tokens[:, None, None]
    return Bounded(np.where(chosen, fresh.due, output.due), np.where(chosen, fresh.bound, output.bound))


def _padded(tokens: Array, real: Array, width: int) -> Array:
    """From (token, head, column) to (entry, row, head, column)."""
    shape = (*real.shape, tokens.shape[1], width)
    if real.all() and tokens.shape[2] == width:
        return tokens.reshape(shape)
    padded = np.zeros(shape)
    padded[real, :, : tokens.shape[2]] = tokens
    return padded
