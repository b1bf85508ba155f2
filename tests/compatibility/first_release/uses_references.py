"""Reads every public field of the references' results, and prints a number for each."""

import json

import numpy as np

import gqa_references as references


def numbers(*shape):
    return np.sin(np.arange(np.prod(shape)) * 0.7 + len(shape)).reshape(shape).astype(np.float16)


def digest(x):
    return float(np.sum(np.ravel(x) * np.cos(np.arange(np.size(x)))))


def of_values(values: references.Values):
    return [digest(values.due), digest(values.bound), digest(values.specified * np.ones_like(values.due))]


def of_cache(cache: references.Cache):
    arrays = cache.stored, cache.by_row(cache.stored), cache.specified, cache.written, cache.due, cache.bound
    return [cache.head_major, *map(digest, arrays)]


def of_result(result: references.Result):
    scores = of_values(result.scores) if result.scores else []
    return [*of_values(result.output), *of_cache(result.key_cache), *of_cache(result.value_cache), *scores]


attributes = {"num_heads": 4, "kv_num_heads": 2, "softcap": 3.0, "local_window_size": 4}
dense = references.group_query_attention(
    inputs={
        "query": numbers(1, 3, 64),
        "key": numbers(1, 3, 32),
        "value": numbers(1, 3, 32),
        "past_key": numbers(1, 2, 8, 16),
        "past_value": numbers(1, 2, 8, 16),
        "seqlens_k": np.int32([6]),
        "total_sequence_length": np.int32(7),
    },
    attributes=attributes | {"qk_output": 2},
    engine="numpy",
    conventions=references.Conventions(fresh_prompt=True, prompt_base_position=False),
)
paged = references.paged_attention(
    {
        "query": numbers(3, 64),
        "key": numbers(3, 32),
        "value": numbers(3, 32),
        "key_cache": numbers(3, 16, 2, 16),
        "value_cache": numbers(3, 16, 2, 16),
        "cumulative_sequence_length": np.int32([0, 2, 3]),
        "past_seqlens": np.int32([17, 4]),
        "block_table": np.int32([[2, 0], [1, -1]]),
    },
    attributes,
)
try:
    references.paged_attention({}, {})
except references.ContractError:
    assert issubclass(references.EngineUnavailable, RuntimeError)
    print(json.dumps(of_result(dense) + of_result(paged)))
