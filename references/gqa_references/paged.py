"""PagedAttention: from the operator's inputs to a `Step`, and from its outcome to the outputs."""

import numpy as np

from . import codes, engines, rules
from .result import Cache, Result, Values
from .rules import Attributes, Inputs, require, shaped
from .step import Array, Bounded, Engine, Pool, Step


def paged_attention(inputs: Inputs, attributes: Attributes, *, engine: str | Engine = "numpy") -> Result:
    """One run of `com.microsoft.PagedAttention`, with inputs and attributes under ONNX's names.

    `engine` is "numpy", "torch" or "cuda". The inputs are left as they are.
    """
    query, key, value, value_size = _activations(inputs, attributes)
    tokens, heads, size = query.shape
    key_pool, value_pool = _pools(inputs, attributes, key.shape[1], size, latent=value is None)
    blocks, block_size = key_pool.cells.shape[:2]
    _check_metadata(inputs)

    starts = shaped(inputs, "cumulative_sequence_length", None).astype(np.int64)
    require(len(starts) > 1, "cumulative_sequence_length needs one more element than there are sequences")
    past = shaped(inputs, "past_seqlens", len(starts) - 1).astype(np.int64)
    table = shaped(inputs, "block_table", len(past), None).astype(np.int64)
    require(table.shape[1], "block_table needs at least one column")
    table[(table < 0) | (table >= blocks)] = -1
    specified = np.ones((blocks, block_size), bool)

    # After a malformed run of lengths, all that is promised is that no unmapped block is touched.
    new = np.diff(starts)
    malformed = starts[0] != 0 or starts[-1] != tokens or (new < 0).any()
    if malformed:
        specified[table[table >= 0]] = False
        starts[0], starts[1:] = 0, tokens
        new = np.diff(starts)
    # A sequence whose length is impossible stores nothing and yields zeros.
    broken = (past < 0) | (past + new > table.shape[1] * block_size) | malformed
    past[broken], table[broken] = 0, -1
    missing_columns = max(0, -(-int((past + new).max()) // block_size) - table.shape[1])
    table = np.pad(table, ((0, 0), (0, missing_columns)), constant_values=-1)

    sequence = np.repeat(np.arange(len(past)), new)
    position = past[sequence] + np.arange(tokens) - starts[sequence]
    slots = table[sequence, position // block_size] * block_size + position % block_size
    if "slot_mapping" in inputs:
        slots = shaped(inputs, "slot_mapping", tokens).astype(np.int64)
    kept = (slots >= 0) & (slots < blocks * block_size) & ~broken[sequence]
    require(len(np.unique(slots[kept])) == kept.sum(), "two new tokens must not share a slot")

    query_norm, key_norm = rules.norms_of(inputs, attributes, size)
    step = Step(
        query=query,
        key=key,
        value=value,
        key_pool=key_pool,
        value_pool=value_pool,
        value_size=value_size,
        starts=starts,
        lengths=past + new,
        block_table=table,
        slots=np.where(kept, slots, -1),
        scale=rules.scale_of(attributes, size),
        causal=rules.flag(attributes, "is_causal"),
        window=rules.window_of(attributes),
        softcap=max(rules.real(attributes, "softcap"), 0),
        sink=shaped(inputs, "head_sink", heads).astype(np.float64) if "head_sink" in inputs else None,
        query_norm=query_norm,
        key_norm=key_norm,
        rotary=rules.rotary_of(inputs, attributes, size, np.where(broken[sequence], 0, position)),
    )
    outcome = engines.resolve(engine).run(step)

    def cache(pool: Pool, rows: Bounded) -> Cache:
        block, row = np.divmod(slots[kept], block_size)
        return Cache(pool.cells, False, specified, (block, row), rows.due[kept], rows.bound[kept])

    due, bound = (x.reshape(tokens, heads * value_size) for x in (outcome.output.due, outcome.output.bound))
    defined = (_sees_a_key(step, sequence, position) | broken[sequence]) & (not malformed)
    return Result(
        Values(due, bound, defined[:, None]),
        cache(key_pool, outcome.key),
        cache(value_pool, outcome.value) if value_pool and outcome.value else None,
    )


def _activations(inputs: Inputs, attributes: Attributes) -> tuple[Array, Array, Array | None, int]:
    """Q, K and V as (token, head, channel), and the width of a value. LATENT has no V of its own."""
    layout, value_size = attributes.get("kv_cache_layout", "SEPARATE"), attributes.get("v_head_size", 0)
    require(layout in ("SEPARATE", "LATENT"), f"kv_cache_layout {layout} is unknown")
    if layout == "SEPARATE":
        query, key, value = rules.split_qkv(inputs, attributes, rank=2)
        require(value_size in (0, query.shape[2]), "only LATENT may have a v_head_size of its own")
        return query, key, value, query.shape[2]
    heads, kv_heads = rules.head_counts(attributes)
    require(kv_heads == 1, "LATENT has one KV head")
    for name in ("value", "value_cache", "head_sink", "q_norm_weight", "k_norm_weight", "v_scale"):
        require(name not in inputs, f"LATENT takes no {name}")
    query = rules.split_heads(shaped(inputs, "query", None, None), heads, "query")
    tokens, _, size = query.shape
    require(0 <= value_size <= size, "v_head_size must not exceed the head size")
    require(value_size in (0, size) or attributes.get("scale"), "a v_head_size of its own needs a scale")
    return query, shaped(inputs, "key", tokens, size)[:, None], None, value_size or size


def _pools(
    inputs: Inputs, attributes: Attributes, kv_heads: int, size: int, latent: bool
) -> tuple[Pool, Pool | None]:
    keys = shaped(inputs, "key_cache", None, None, kv_heads, None)
    blocks, block_size = keys.shape[:2]
    require(blocks, "the cache needs at least one block")
    require(
        block_size >= 16 and block_size.bit_count() == 1, "the block size must be a power of two, from 16"
    )
    require(not latent or keys.dtype != codes.INT4, "LATENT has no int4 cache")

    def pool(side: str, name: str) -> Pool:
        cells = shaped(inputs, name, *keys.shape)
        own = {codes.INT4: "int4", codes.FLOAT8: "float8e4m3fn"}.get(cells.dtype, cells.dtype.name)
        declared = attributes.get(f"{side}_cache_dtype") or (None if own == "int4" else own)
        require(declared == own, f"{side}_cache_dtype must be {own} for this cache")
        if attributes.get(f"{side}_quant_type", "").upper() == "PER_CHANNEL":
            shaped(inputs, f"{side}_scale", kv_heads, 1, size)
        return rules.pool_of(cells.copy(), inputs, attributes, side, size)

    return pool("k", "key_cache"), None if latent else pool("v", "value_cache")


def _check_metadata(inputs: Inputs) -> None:
    """The bounds in `attention_metadata` choose a kernel. They never change the result."""
    if "attention_metadata" in inputs:
        bounds = shaped(inputs, "attention_metadata", None)
        require(len(bounds) in (2, 3) and (bounds >= 0).all(), "attention_metadata is 2 or 3 counts")
        require(
            len(bounds) == 2 or not 0 < bounds[1] < bounds[2],
            "attention_metadata's bounds contradict each other",
        )


def _sees_a_key(step: Step, sequence: Array, position: Array) -> Array:
    """The contract is silent on a token whose visible keys are all unmapped."""
    block_size = step.key_pool.cells.shape[1]
    first = np.maximum(position - step.window + 1, 0) if step.window else np.zeros_like(position)
    last = position if step.causal else step.lengths[sequence] - 1
    mapped_before = np.pad(np.cumsum(step.block_table >= 0, axis=1), ((0, 0), (1, 0)))
    sees: Array = (
        mapped_before[sequence, last // block_size + 1] > mapped_before[sequence, first // block_size]
    )
    return sees
