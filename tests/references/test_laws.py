"""The operators' laws, on every engine. The examples are the same in every run."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_problems import CODES

from gqa_references import group_query_attention, paged_attention

quick = settings(max_examples=25, derandomize=True, database=None, deadline=None)
SIZE, LONGEST = 32, 48


@dataclass(frozen=True)
class Layer:
    """An attention layer, and the tokens of up to three sequences."""

    seed: int
    kv_heads: int
    group: int
    window: int
    softcap: float
    rotary: int | None  # whether it is interleaved
    norm: bool
    sink: bool
    cache: str | None

    def tokens(self, sequence, start, end):
        """Packed Q, K and V."""
        shape = LONGEST, self.kv_heads * (self.group + 2) * SIZE
        return (
            np.random.default_rng([self.seed, sequence]).standard_normal(shape).astype(np.float16)[start:end]
        )

    def node(self):
        """The inputs and attributes that both operators take."""
        rng, heads = np.random.default_rng(self.seed), self.kv_heads * self.group
        inputs = {}
        attributes = {"num_heads": heads, "kv_num_heads": self.kv_heads}
        attributes |= {"local_window_size": self.window, "softcap": self.softcap}
        if self.rotary is not None:
            angles = rng.uniform(0, 7, (2 * LONGEST, 8))
            inputs |= {"cos_cache": np.float16(np.cos(angles)), "sin_cache": np.float16(np.sin(angles))}
            attributes |= {"do_rotary": 1, "rotary_interleaved": self.rotary}
        if self.sink:
            inputs["head_sink"] = np.float16(rng.standard_normal(heads))
        for side in "qk" if self.norm else "":
            inputs[f"{side}_norm_weight"] = np.float16(rng.uniform(0.5, 2, SIZE))
        for side in "kv" if self.cache else "":
            inputs[f"{side}_scale"] = np.float32(rng.uniform(0.05, 0.4, (self.kv_heads, 1, SIZE)))
            attributes[f"{side}_quant_type"] = "PER_CHANNEL"
        return inputs, attributes

    def empty(self, *shape):
        width = SIZE // 2 if self.cache == "int4" else SIZE
        return [np.zeros((*shape, width), CODES.get(self.cache, np.float16))] * 2


def layers(windows=(-1, -1, 1, 5, 17)):
    return st.builds(
        Layer,
        seed=st.integers(0, 999),
        kv_heads=st.integers(1, 2),
        group=st.integers(1, 3),
        window=st.sampled_from(windows),
        softcap=st.sampled_from([0.0, 2.0]),
        rotary=st.sampled_from([None, 0, 1]),
        norm=st.booleans(),
        sink=st.booleans(),
        cache=st.sampled_from([None, *CODES]),
    )


chunks = st.lists(st.integers(1, 12), min_size=2, max_size=4)
# Rounds of new tokens for each of two or three sequences
batches = st.integers(2, 3).flatmap(
    lambda batch: st.lists(
        st.lists(st.integers(1, 16), min_size=batch, max_size=batch), min_size=1, max_size=3
    )
)


def spans(rounds):
    """For each round, the first and the last new token of each sequence."""
    return pairwise(np.cumsum([[0] * len(rounds[0]), *rounds], axis=0))


def dense(engine, layer, rounds, first=0, capacity=2 * LONGEST, **more):
    """Every token's output, by sequence, and the last caches."""
    inputs, attributes = layer.node()
    attributes |= more | {"kv_cache_bit_width": {None: 0, "int4": 4}.get(layer.cache, 8)}
    outputs = [[] for _ in rounds[0]]
    caches = layer.empty(len(outputs), layer.kv_heads, capacity)
    for before, after in spans(rounds):
        new = after - before
        padded = [
            np.pad(layer.tokens(first + b, before[b], after[b]), ((0, new.max() - new[b]), (0, 0)))
            for b in range(len(new))
        ]
        inputs |= {"query": np.stack(padded), "past_key": caches[0], "past_value": caches[1]}
        inputs |= {"seqlens_k": after - 1, "total_sequence_length": after.max()}
        if len(new) > 1:
            inputs["query_seqlens"] = new
        result = group_query_attention(inputs, attributes, engine=engine)
        caches = result.key_cache.stored, result.value_cache.stored
        for b, output in enumerate(outputs):
            output.extend(result.output.due[b, : new[b]])
    return outputs, caches


def paged(engine, layer, rounds):
    inputs, attributes = layer.node()
    if layer.cache == "int4":
        attributes |= {"k_cache_dtype": "int4", "v_cache_dtype": "int4"}
    outputs = [[] for _ in rounds[0]]
    table = np.random.default_rng(layer.seed).permutation(len(outputs) * LONGEST // 16)
    caches = layer.empty(len(table), 16, layer.kv_heads)
    for before, after in spans(rounds):
        starts = np.cumsum([0, *(after - before)])
        tokens = np.concatenate([layer.tokens(b, before[b], after[b]) for b in range(len(outputs))])
        inputs |= {"query": tokens, "key_cache": caches[0], "value_cache": caches[1], "past_seqlens": before}
        inputs |= {"cumulative_sequence_length": starts, "block_table": table.reshape(len(outputs), -1)}
        result = paged_attention(inputs, attributes, engine=engine)
        caches = result.key_cache.stored, result.value_cache.stored
        for output, part in zip(outputs, np.split(result.output.due, starts[1:-1]), strict=True):
            output.extend(part)
    return outputs


def assert_same(these, those):
    np.testing.assert_allclose(
        np.concatenate(these), np.concatenate(those), rtol=0, atol=1e-10, equal_nan=False
    )


@quick
@given(layer=layers(), chunks=chunks)
def test_chunked_equals_whole(engine, layer, chunks):
    in_chunks, chunked_caches = dense(engine, layer, [[new] for new in chunks])
    at_once, whole_caches = dense(engine, layer, [[sum(chunks)]])
    assert_same(in_chunks, at_once)
    assert [x.tobytes() for x in chunked_caches] == [x.tobytes() for x in whole_caches]


@quick
@given(layer=layers(), rounds=batches)
def test_paged_equals_dense(engine, layer, rounds):
    assert_same(paged(engine, layer, rounds), dense(engine, layer, rounds)[0])


@quick
@given(
    layer=layers(range(1, 10)),
    rounds=batches | chunks.map(lambda c: [[n] for n in c]),
    spare=st.integers(0, 6),
)
def test_a_windowed_cache_equals_a_full_one(engine, layer, rounds, spare):
    windowed, _ = dense(engine, layer, rounds, capacity=layer.window + spare, sliding_window_cache=1)
    assert_same(windowed, dense(engine, layer, rounds)[0])


@quick
@given(layer=layers(), rounds=batches)
def test_a_batch_equals_its_entries(engine, layer, rounds):
    alone = [dense(engine, layer, [[new[b]] for new in rounds], first=b)[0][0] for b in range(len(rounds[0]))]
    assert_same(dense(engine, layer, rounds)[0], alone)
