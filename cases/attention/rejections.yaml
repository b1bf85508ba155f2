# Every rule that the schemas state. The standard has no wording for errors, so any clean refusal passes.
# With literal dimensions shape inference can refuse; with symbolic ones the kernel must.
op: Attention
dtype: float32
heads: {query: 4, kv: 2, size: 16}
tags: [rejection]
past: [5, 5]
steps: [{new: [3, 3]}]
expect: {error: true}
matrix: {graph.dims: [literal, symbolic]}
cases:
  - id: attention-bad-qkv
    why: Ranks and shapes of Q, K and V.
    cache: {mode: none}
    past: null
    matrix:
      rule:
        rank_2: {inputs: {Q: {shape: [3, 16]}, K: {shape: [3, 16]}, V: {shape: [3, 16]}}}
        rank_5: {inputs: {Q: {shape: [1, 2, 4, 3, 16]}, K: {shape: [1, 2, 4, 3, 16]}, V: {shape: [1, 2, 4, 3, 16]}}}
        key_rank: {inputs.K.shape: [3, 16]}
        value_rank: {inputs.V.shape: [3, 16]}
        key_batch: {inputs: {K: {shape: [3, null, null, null]}, V: {shape: [3, null, null, null]}}}
        key_batch_of_1: {inputs: {K: {shape: [1, null, null, null]}, V: {shape: [1, null, null, null]}}}
        value_batch: {inputs.V.shape: [1, null, null, null]}
        key_head_size: {inputs.K.shape: [null, null, null, 8]}
        value_heads: {inputs.V.shape: [null, 1, null, null]}
        value_length: {inputs.V.shape: [null, null, 2, null]}
        key_width: {graph.rank: 3, inputs.K.shape: [null, null, 16]}
        value_length_rank_3: {graph.rank: 3, inputs.V.shape: [null, 2, null]}

  - id: attention-bad-heads
    why: Head counts.
    cache: {mode: none}
    past: null
    matrix:
      rule:
        uneven_groups: {heads.query: 3}
        uneven_groups_rank_3: {heads.query: 3, graph.rank: 3}
        more_kv_heads: {heads: {query: 2, kv: 4}}
        no_counts: {graph.rank: 3, attributes: {q_num_heads: null, kv_num_heads: null}}
        no_query_count: {graph.rank: 3, attributes.q_num_heads: null}
        no_kv_count: {graph.rank: 3, attributes.kv_num_heads: null}
        zero_query_heads: {graph.rank: 3, attributes.q_num_heads: 0}
        zero_kv_heads: {graph.rank: 3, attributes.kv_num_heads: 0}
        negative_heads: {graph.rank: 3, attributes: {q_num_heads: -4, kv_num_heads: -2}}
        part_of_a_query_head: {graph.rank: 3, inputs.Q.shape: [null, null, 66]}
        part_of_a_key_head: {graph.rank: 3, inputs.K.shape: [null, null, 33]}
        part_of_a_value_head: {graph.rank: 3, inputs.V.shape: [null, null, 33]}
        counts_on_rank_4: {graph.opset: 25, attributes: {q_num_heads: 4, kv_num_heads: 2}}

  - id: attention-bad-past
    why: The past and the present.
    matrix:
      rule:
        key_alone: {inputs.past_value: null}
        value_alone: {inputs.past_key: null}
        present_key_alone: {graph.omit: [present_value]}
        present_value_alone: {graph.omit: [present_key]}
        rank: {inputs: {past_key: {shape: [2, 5, 32]}, past_value: {shape: [2, 5, 32]}}}
        batch: {inputs: {past_key: {shape: [1, null, null, null]}, past_value: {shape: [1, null, null, null]}}}
        heads: {inputs: {past_key: {shape: [null, 1, null, null]}, past_value: {shape: [null, 1, null, null]}}}
        key_width: {inputs.past_key.shape: [null, null, null, 8]}
        value_width: {inputs.past_value.shape: [null, null, null, 8]}
        lengths_differ: {inputs.past_value.shape: [null, null, 4, null]}

  - id: attention-bad-lengths
    why: nonpad_kv_seqlen has one length for each entry, and is for a cache outside the node.
    cache: {mode: static}
    matrix:
      rule:
        with_past: {cache.mode: growing, inputs.nonpad_kv_seqlen: {}}
        with_past_alone: {cache.mode: growing, inputs.nonpad_kv_seqlen: {}, graph.omit: [present_key, present_value]}
        with_present: {graph.outputs: [present_key, present_value]}
        too_few: {inputs.nonpad_kv_seqlen.shape: [1]}
        too_many: {inputs.nonpad_kv_seqlen.shape: [3]}
        rank_2: {inputs.nonpad_kv_seqlen.shape: [2, 1]}

  - id: attention-bad-mask
    why: The mask must broadcast to (batch, heads, queries, keys). From opset 24 its last axis may be short.
    inputs: {attn_mask: {}}
    matrix:
      rule:
        rank_5: {inputs.attn_mask.shape: [2, null, null, null, null]}
        batch: {inputs.attn_mask.shape: [3, null, null, null]}
        kv_heads: {inputs.attn_mask.shape: [null, 2, null, null]}
        batch_in_rank_3: {inputs.attn_mask.shape: [2, null, null]}
        batch_in_rank_2: {inputs.attn_mask.shape: [2, null]}
        more_rows: {inputs.attn_mask.shape: [null, null, 4, null]}
        too_wide: {inputs.attn_mask.shape: [null, 9]}
        too_wide_24: {inputs.attn_mask.shape: [null, 9], graph.opset: 24}
        short_23: {inputs.attn_mask.shape: [null, 6], graph.opset: 23}
        shorter_than_a_length: {inputs.attn_mask.shape: [null, 7], cache.mode: static}

  - id: attention-bad-types
    why: The type constraints.
    matrix:
      graph.dims: [auto]
      rule:
        key: {inputs.K.dtype: float16}
        past_key: {inputs.past_key.dtype: float16}
        past_value: {inputs.past_value.dtype: float16}
        integer_value: {inputs.V.dtype: int32, cache.mode: none, past: null}
        integer_query: {inputs: {Q: {dtype: int32}, K: {dtype: int32}}, cache.mode: none, past: null}
        int32_lengths: {cache.mode: static, inputs.nonpad_kv_seqlen.dtype: int32}

  - id: attention-bad-attributes
    why: The values that each attribute may have, and the version that brought each part.
    matrix:
      graph.dims: [auto]
      rule:
        left_window: {attributes.left_window_size: -2}
        right_window: {attributes.right_window_size: -2}
        score_mode_4: {attributes.qk_matmul_output_mode: 4}
        negative_score_mode: {attributes.qk_matmul_output_mode: -1}
        integer_softmax: {attributes.softmax_precision: 6}
        window_in_24: {attributes.left_window_size: 2, graph.opset: 24}
        lengths_in_23: {cache.mode: static, graph.opset: 23}

  - id: attention-bad-rotary
    why: The rules of RotaryEmbedding.
    graph: {rotary: true}
    matrix:
      rule:
        odd_head: {heads.size: 15}
        no_head_count: {graph.rank: 3, attributes.num_heads: null}
        wider_than_the_head: {attributes.rotary_embedding_dim: 20}
        narrow_tables: {inputs: {cos_cache: {shape: [null, 4]}, sin_cache: {shape: [null, 4]}}}
        wide_tables: {heads.rotary: 8, inputs: {cos_cache: {shape: [null, 8]}, sin_cache: {shape: [null, 8]}}}
        tables_differ: {inputs.sin_cache.shape: [null, 4]}
        token_tables_with_ids: {inputs: {cos_cache: {shape: [2, 3, 8]}, sin_cache: {shape: [2, 3, 8]}}}
        position_tables_without_ids: {inputs: {position_ids: null, cos_cache: {shape: [3, 8]}, sin_cache: {shape: [3, 8]}}}
        ids_rank: {inputs.position_ids.shape: [6]}
        ids_length: {inputs.position_ids.shape: [null, 2]}
        id_beyond_the_tables: {inputs.position_ids.fill: 100}
        int32_ids: {inputs.position_ids.dtype: int32}
        float64: {dtype: float64}

  - id: attention-bad-scatter
    why: The rules of TensorScatter.
    cache: {mode: static, scatter: linear, capacity: 10}
    matrix:
      rule:
        does_not_fit: {inputs.write_indices.values: [5, 8]}
        longer_than_the_cache: {cache: {scatter: circular, capacity: 2}}
        batch_axis: {attributes.axis: 0}
        mode: {attributes.mode: wrap}
        other_heads: {inputs: {key_cache: {shape: [null, 1, null, null]}, value_cache: {shape: [null, 1, null, null]}}}
        other_width: {inputs.value_cache.shape: [null, null, null, 8]}
        too_few_indices: {inputs.write_indices.shape: [1]}
        int32_indices: {inputs.write_indices.dtype: int32}

  - id: attention-out-of-range
    why: These have no right result, but no schema says that they must be refused. A crash is worth knowing of.
    level: advisory
    cache: {mode: static, capacity: 10}
    matrix:
      graph.dims: [auto]
      rule:
        length_beyond_the_cache: {inputs.nonpad_kv_seqlen.values: [8, 11]}
        huge_length: {inputs.nonpad_kv_seqlen.values: [8, 4294967304]}
        negative_length: {inputs.nonpad_kv_seqlen.values: [-1, 8]}
        negative_index: {cache.scatter: linear, inputs.write_indices.values: [-1, 5]}
        negative_position: {graph.rotary: true, inputs.position_ids.fill: -1}
