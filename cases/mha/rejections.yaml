# The shapes that the schema states. It has no wording for errors, so any clean refusal passes.
op: MultiHeadAttention
dtype: float32
heads: {query: 2, kv: 2, size: 16}
cache: {mode: none}
tags: [rejection]
steps: [{new: [5, 5], rows: 3}]
graph: {dims: symbolic}   # so that the kernel must refuse, and not shape inference
expect: {error: true}
cases:
  - id: mha-bad-qkv
    why: Ranks, shapes and head counts of Q, K and V.
    matrix:
      rule:
        grouped_heads: {heads.query: 4}
        no_head_count: {attributes.num_heads: null}
        zero_heads: {attributes.num_heads: 0}
        part_of_a_head: {attributes.num_heads: 3}
        part_of_a_value_head: {inputs.value.shape: [null, null, 33]}
        query_rank: {inputs.query.shape: [6, 32]}
        key_batch: {inputs: {key: {shape: [1, null, null]}, value: {shape: [1, null, null]}}}
        value_batch: {inputs.value.shape: [1, null, null]}
        value_length: {inputs.value.shape: [null, 4, null]}
        value_rank: {inputs.value.shape: [2, 2, 5, 16]}
        no_value: {inputs.value: null}
        no_key: {inputs.key: null}
        heads_first_heads: {inputs: {key: {shape: [null, 1, null, null]}, value: {shape: [null, 1, null, null]}}}
        heads_first_value: {inputs: {key: {shape: [null, null, null, null]}, value: {shape: [null, null, 4, null]}}}

  - id: mha-bad-extras
    why: Shapes of the bias, the padding mask and attention_bias.
    matrix:
      rule:
        short_bias: {inputs.bias.shape: [64]}
        bias_rank: {inputs.bias.shape: [3, 32]}
        lengths_batch: {inputs.key_padding_mask.shape: [3]}
        mask_batch: {inputs.key_padding_mask.shape: [1, null]}
        mask_keys: {inputs.key_padding_mask.shape: [null, 4]}
        mask_queries: {inputs.key_padding_mask.shape: [null, 2, null]}
        mask_rank: {inputs.key_padding_mask.shape: [2, 1, 3, 5]}
        bias_batch: {inputs.attention_bias.shape: [3, null, null, null]}
        bias_heads: {inputs.attention_bias.shape: [null, 3, null, null]}
        bias_queries: {inputs.attention_bias.shape: [null, null, 1, null]}
        bias_keys: {inputs.attention_bias.shape: [null, null, null, 4]}
        bias_of_rank_3: {inputs.attention_bias.shape: [2, 3, 5]}

  - id: mha-bad-past
    why: Shapes of a past.
    cache: {mode: growing}
    past: [4, 4]
    steps: [{new: [1, 1]}]
    matrix:
      rule:
        key_alone: {inputs.past_value: null}
        batch: {inputs: {past_key: {shape: [1, null, null, null]}, past_value: {shape: [1, null, null, null]}}}
        heads: {inputs: {past_key: {shape: [null, 1, null, null]}, past_value: {shape: [null, 1, null, null]}}}
        head_size: {inputs.past_key.shape: [null, null, null, 8]}
        lengths_differ: {inputs.past_value.shape: [null, null, 3, null]}

  - id: mha-bad-shared-buffer
    why: What would make a kernel leave the buffer.
    cache: {mode: static, shared: true, capacity: 6}
    past: [4, 4]
    steps: [{new: [1, 1]}]
    needs: [checks_values]
    matrix:
      rule:
        full: {inputs.past_sequence_length.fill: 6}
        negative: {inputs.past_sequence_length.fill: -1}
        chunk_beyond: {steps: [{new: [3, 3]}]}
        no_such_beam: {inputs.cache_indirection.fill: 2}
        short_table: {inputs.cache_indirection.shape: [null, null, 3]}
