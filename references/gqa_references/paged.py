"""PagedAttention: from the operator's inputs to a problem, and from its solution to the outputs."""

import numpy as np

from . import codes, engines, rules
from .problem import Array, Bounded, Engine, Lowering, Pool, Problem, Solution
from .result import Cache, Result, Values
from .rules import Attributes, Inputs, require, shaped


def paged_attention(inputs: Inputs, attributes: Attributes, *, engine: str | Engine = "numpy") -> Result:
    """One run of `com.microsoft.PagedAttention`, with inputs and attributes under ONNX's names.

    `engine` is "numpy", "torch" or "cuda". The inputs are left as they are.
    """
    return lower(inputs, attributes).run(engines.resolve(engine))


def lower(inputs: Inputs, attributes: Attributes) -> Lowering[Result]:
    rules.none_of(attributes, "PagedAttention", "q_norm_epsilon", "k_norm_epsilon")
    query, key, value, value_size = _activations(inputs, attributes)
    tokens, heads, size = query.shape
    key_pool, value_pool = _pools(inputs, attributes, key.shape[1], size, latent=value is None)
    _check_metadata(inputs)
    batch = _Sequences(inputs, tokens, *key_pool.cells.shape[:2])
    query_norm, key_norm = rules.norms_of(inputs, attributes, size)
    problem = Problem(
        query=query,
        query_starts=batch.starts,
        key_pool=key_pool,
        value_pool=value_pool,
        latent_size=0 if value_pool else value_size,
        key_lengths=batch.lengths,
        block_table=batch.table,
        causal=rules.flag(attributes, "is_causal"),
        window=rules.window_of(attributes),
        scale=rules.scale_of(attributes, size),
        softcap=rules.softcap_of(attributes),
        sink=shaped(inputs, "head_sink", heads).astype(np.float64) if "head_sink" in inputs else None,
        query_norm=query_norm,
        key_norm=key_norm,
        rotary=rules.rotary_of(inputs, attributes, size, np.where(batch.broken, 0, batch.position)),
        new_key=key,
        new_value=value,
        slots=batch.slots,
    )

    def cache(pool: Pool, new: Bounded | None) -> Cache:
        assert new is not None
        stored = batch.slots >= 0
        block, row = np.divmod(batch.slots[stored], problem.block_size)
        return Cache(
            pool.cells, False, batch.specified, (block, row), new.expected[stored], new.bound[stored]
        )

    def outputs(solution: Solution) -> Result:
        expected, bound, *noise = (x.reshape(tokens, heads * x.shape[2]) for x in solution.output.arrays)
        specified = (_sees_a_key(problem, batch) | batch.broken) & (not batch.malformed)
        return Result(
            Values(expected, bound, specified[:, None], *noise),
            cache(key_pool, solution.new_key),
            cache(value_pool, solution.new_value) if value_pool else None,
        )

    return Lowering((problem,), outputs)


class _Sequences:
    """The lengths, the block table and the slots, with the values that are out of range sanitised."""

    def __init__(self, inputs: Inputs, tokens: int, blocks: int, block_size: int) -> None:
        starts = shaped(inputs, "cumulative_sequence_length", None).astype(np.int64)
        require(len(starts) > 1, "cumulative_sequence_length needs one more element than there are sequences")
        past = shaped(inputs, "past_seqlens", len(starts) - 1).astype(np.int64)
        table = shaped(inputs, "block_table", len(past), None).astype(np.int64)
        require(table.shape[1], "block_table needs at least one column")
        table[(table < 0) | (table >= blocks)] = -1

        # After a malformed run of lengths, all that is promised is that no unmapped block is touched.
        self.specified = np.ones((blocks, block_size), bool)
        self.malformed = bool(starts[0] != 0 or starts[-1] != tokens or (np.diff(starts) < 0).any())
        if self.malformed:
            self.specified[table[table >= 0]] = False
            starts[0], starts[1:] = 0, tokens
        # A sequence whose length is impossible stores nothing and yields zeros.
        new = np.diff(starts)
        broken = (past < 0) | (past + new > table.shape[1] * block_size) | self.malformed
        past[broken], table[broken] = 0, -1
        self.starts, self.lengths = starts, past + new
        missing_columns = max(0, -(-int(self.lengths.max()) // block_size) - table.shape[1])
        self.table = np.pad(table, ((0, 0), (0, missing_columns)), constant_values=-1)

        # The rest has an element for each token.
        self.sequence = np.repeat(np.arange(len(past)), new)
        self.position = past[self.sequence] + np.arange(tokens) - starts[self.sequence]
        self.broken = broken[self.sequence]
        column, row = np.divmod(self.position, block_size)
        slots = self.table[self.sequence, column] * block_size + row
        if "slot_mapping" in inputs:
            slots = shaped(inputs, "slot_mapping", tokens).astype(np.int64)
        stored = (slots >= 0) & (slots < blocks * block_size) & ~self.broken
        require(len(np.unique(slots[stored])) == stored.sum(), "two new tokens must not share a slot")
        self.slots = np.where(stored, slots, -1)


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


def _sees_a_key(problem: Problem, batch: _Sequences) -> Array:
    """The contract is silent on a token whose visible keys are all unmapped."""
    before, after = problem.reach
    first_column = np.maximum(batch.position - before, 0) // problem.block_size
    last_column = np.minimum(batch.position + after, batch.lengths[batch.sequence] - 1) // problem.block_size
    mapped_before = np.pad(np.cumsum(batch.table >= 0, axis=1), ((0, 0), (1, 0)))
    return np.asarray(
        mapped_before[batch.sequence, last_column + 1] > mapped_before[batch.sequence, first_column]
    )
