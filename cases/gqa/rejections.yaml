# Input that breaks the contract must be refused, for its own reason, and without a crash.
# `needs: [ort_checks]` marks a limit of ONNX Runtime's kernels that the schema does not state.
op: GroupQueryAttention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
tags: [rejection]
past: [5]
steps: [{new: [1]}]
cases:
  - id: bad-heads
    why: Head counts and sizes.
    matrix:
      rule:
        no_query_heads: {attributes.num_heads: 0, expect.error: num_heads > 0}
        no_kv_heads: {attributes.kv_num_heads: 0, expect.error: num_heads > 0}
        uneven_groups: {heads: {query: 3}, expect.error: [must be a multiple of kv_num_heads, num_heads % kv_num_heads == 0], tags: [rejection, smoke]}
        odd_size: {needs: [ort_checks], heads.size: 12, expect.error: head_size must be a multiple of 8}
        odd_size_for_rotary: {needs: [ort_checks], heads: {size: 24, rotary: 16}, attributes.do_rotary: 1, expect.error: head_size shall be a multiple of 16}

  - id: bad-qkv
    why: Shapes of Q, K and V.
    matrix:
      rule:
        query_rank: {inputs.query.shape: [1, 1, 4, 32], expect.error: [is expected to have 3 dimensions, shall be 3 dimensions]}
        key_rank: {inputs.key.shape: [1, 1, 2, 32], expect.error: is expected to have 3 dimensions}
        value_rank: {inputs.value.shape: [1, 1, 2, 32], expect.error: is expected to have 3 dimensions}
        key_alone: {inputs.value: null, expect.error: shall be both present}
        key_batch: {inputs.key.shape: [2, null, null], expect.error: same dim 0 (batch size)}
        value_batch: {inputs.value.shape: [2, null, null], expect.error: same dim 0 (batch size)}
        value_length: {inputs.value.shape: [null, 2, null], expect.error: same dim 1 (sequence length)}
        key_length: {needs: [ort_checks], inputs.key.shape: [null, 2, null], inputs.value.shape: [null, 2, null], expect.error: [must have the same sequence length, same dim 1 (sequence length)]}
        key_width: {inputs.key.shape: [null, null, 32], inputs.value.shape: [null, null, 32], expect.error: kv_hidden_size}
        value_width: {inputs.value.shape: [null, null, 32], expect.error: same hidden size as key}

  - id: bad-past
    why: Shapes of the past.
    matrix:
      rule:
        rank: {inputs.past_key.shape: [1, 2, 160], expect.error: [is expected to have 4 dimensions, shall be 4 dimensions]}
        key_alone: {inputs.past_value: null, expect.error: [shall be both present, expected to have type]}
        value_alone: {inputs.past_key: null, expect.error: shall be both present}
        batch: {inputs.past_key.shape: [2, null, null, null], expect.error: should be batch_size}
        heads: {inputs.past_key.shape: [null, 4, null, null], expect.error: shall have kv_num_heads}
        lengths_differ: {inputs.past_value.shape: [null, null, 6, null], expect.error: same dimension 2}
        width: {inputs.past_key.shape: [null, null, null, 16], expect.error: [packed KV head dimension, should be same as head_size]}
        one_present: {needs: [ort_checks], graph.omit: [present_value], expect.error: [must both be provided or both omitted, present_key and present_value are required]}

  - id: bad-total
    why: The total's shape and value.
    matrix:
      rule:
        two: {inputs.total_sequence_length.shape: [2], expect.error: must be of one element}
        matrix: {inputs.total_sequence_length.shape: [1, 1], expect.error: must be of one element}
        zero: {inputs.total_sequence_length.fill: 0, expect.error: must be positive}
        negative: {inputs.total_sequence_length.fill: -3, expect.error: must be positive}
        below_new_keys: {steps: [{new: [4], total: 3}], cache.mode: static, expect.error: must be at least kv_sequence_length}
        beyond_past_and_new: {steps.total: 9, expect.error: must equal past_sequence_length + kv_sequence_length}

  - id: bad-step
    why: Only a first prompt can have several tokens for several entries.
    matrix:
      rule:
        batched_chunk: {past: [5, 5], steps: [{new: [2, 2]}], expect.error: batch_size must be 1 when sequence_length > 1}
        no_tokens: {needs: [ort_checks], steps: [{new: [0]}], expect.error: sequence_length shall be 1}

  - id: bad-length-values
    why: Lengths and positions out of range. A provider that keeps them on a device cannot be asked to see them.
    needs: [checks_values]
    matrix:
      rule:
        chunk_longer_than_sequence: {steps: [{new: [3]}], inputs.seqlens_k.fill: 1, expect.error: is too small for sequence_length}
        position_too_far: {attributes.do_rotary: 1, inputs.position_ids.fill: 99, expect.error: position_ids value}
        position_negative: {attributes.do_rotary: 1, inputs.position_ids.fill: -1, expect.error: position_ids value}
        prompt_base: {past: [0], steps: [{new: [4]}], attributes.do_rotary: 1, inputs.position_ids.fill: 10, expect.error: [position_ids base value, position_ids value]}
        beyond_tables:
          cache: {mode: static, capacity: 16}
          attributes.do_rotary: 1
          inputs: {seqlens_k: {fill: 14}}
          expect.error: [out of range for rotary cache, position_ids value]

  - id: bad-rotary
    why: The rotary tables and position_ids.
    attributes: {do_rotary: 1}
    matrix:
      rule:
        no_tables: {inputs: {cos_cache: null, sin_cache: null}, expect.error: cos_cache and sin_cache must be}
        cos_alone: {inputs.sin_cache: null, expect.error: shall be both present}
        tables_differ: {inputs.sin_cache.shape: [null, 8], expect.error: [must have the same shape, dimension 1 must be the same]}
        tables_short: {inputs.cos_cache.shape: [5, null], inputs.sin_cache.shape: [5, null], expect.error: not be less than total_sequence_length}
        unused_tables_short:
          needs: [ort_checks]
          attributes.do_rotary: 0
          inputs: {cos_cache: {shape: [5, null]}, sin_cache: {shape: [5, null]}}
          expect.error: not be less than total_sequence_length
        wider_than_head: {heads.rotary: 48, expect.error: <= head_size / 2 and a multiple of 8}
        odd_width: {needs: [ort_checks], heads.rotary: 24, expect.error: <= head_size / 2 and a multiple of 8}
        ids_batch: {inputs.position_ids.shape: [2, 1], expect.error: position_ids dimension 0}
        ids_short: {steps: [{new: [3]}], inputs.position_ids.shape: [1, 2], expect.error: position_ids dimension 1}

  - id: bad-bias
    why: The bias is four-dimensional, and as wide as the total and not the cache.
    cache: {mode: static, capacity: 16}
    matrix:
      rule:
        rank: {inputs.attention_bias.shape: [4, 1, 6], expect.error: attention_bias must be a 4D tensor}
        batch: {inputs.attention_bias.shape: [2, 4, 1, 6], expect.error: attention_bias dimension 0}
        heads: {inputs.attention_bias.shape: [1, 2, 1, 6], expect.error: attention_bias dimension 1}
        rows: {inputs.attention_bias.shape: [1, 4, 2, 6], expect.error: attention_bias dimension 2}
        columns: {inputs.attention_bias.shape: [1, 4, 1, 16], expect.error: attention_bias dimension 3}

  - id: bad-extras
    why: Sinks, scores and norms.
    matrix:
      rule:
        sink_rank: {inputs.head_sink.shape: [1, 4], expect.error: head_sink must be a 1D tensor}
        sink_length: {inputs.head_sink.shape: [2], expect.error: head_sink dimension 0}
        scores_mode: {attributes.qk_output: 3, expect.error: unsupported value}
        scores_not_wired: {needs: [ort_checks], attributes.qk_output: 1, graph.omit: [output_qk], expect.error: [output buffer was not provided, Output QK buffer was not provided]}
        one_norm_weight: {inputs: {q_norm_weight: {}, k_norm_weight: null}, expect.error: must be provided together}

  - id: bad-attribute-values
    why: A window without keys, and an epsilon that cannot guard a division.
    needs: [checks_attributes]
    matrix:
      rule:
        window_zero: {attributes.local_window_size: 0, expect.error: must be -1 or greater than 0}
        window_negative: {attributes.local_window_size: -2, expect.error: must be -1 or greater than 0}
        epsilon: {attributes.qk_norm_epsilon: -1, inputs.q_norm_weight: {}, expect.error: must be finite and positive}

  - id: bad-quantisation
    why: The attributes, the scales and the cache's type must agree.
    cache: {mode: static, shared: true, dtype: int8}
    matrix:
      rule:
        unknown_type: {attributes.k_quant_type: PER_ROW, expect.error: Invalid KV quantization type}
        # The cache's type already tells the width, and the schema does not demand the attribute.
        no_width: {needs: [ort_checks], level: advisory, attributes.kv_cache_bit_width: null, expect.error: must be 4 or 8}
        width_alone: {needs: [ort_checks], cache.dtype: null, attributes.kv_cache_bit_width: 8, expect.error: [must be 0 when quantization is disabled, packed KV head dimension]}
        wrong_width: {attributes.kv_cache_bit_width: 4, expect.error: [Tensor type mismatch, packed KV head dimension]}
        no_k_scale: {inputs.k_scale: null, expect.error: k_scale must be provided}
        no_v_scale: {inputs.v_scale: null, expect.error: v_scale must be provided}
        scale_count: {cache.scales: per_channel, inputs.k_scale.shape: [5], expect.error: k_scale shape mismatch}

  - id: bad-windowed
    why: What a windowed cache needs, and what it cannot have.
    attributes: {local_window_size: 8}
    cache: {mode: windowed, capacity: 8, shared: true}
    matrix:
      rule:
        no_window: {attributes.local_window_size: null, expect.error: requires local_window_size > 0}
        too_small: {cache.capacity: 6, expect.error: [must be at least local_window_size, to equal local_window_size]}
        no_past: {past: [0], inputs: {past_key: null, past_value: null}, expect.error: requires past_key and past_value}
        no_present: {needs: [ort_checks], graph.omit: [present_key, present_value], expect.error: requires the present_key}
        no_new_keys: {needs: [ort_checks], steps.append: false, expect.error: kv_sequence_length == 0}
        scores: {needs: [ort_checks], attributes.qk_output: 1, expect.error: qk_output is not implemented}
        int8_rows: {needs: [ort_checks], heads.size: 24, cache.dtype: int8, expect.error: 16 for an 8-bit KV cache}
        int4_rows: {needs: [ort_checks], heads.size: 48, cache.dtype: int4, expect.error: 32 for a 4-bit KV cache}

  - id: bad-query-seqlens
    why: What query_seqlens needs.
    inputs: {query_seqlens: {}}
    cache: {mode: static, capacity: 8}
    matrix:
      rule:
        shape: {inputs.query_seqlens.shape: [1, 1], expect.error: must be a 1D tensor}
        bidirectional: {attributes.causal: 0, expect.error: requires causal=1}
        no_past: {past: [0], inputs: {past_key: null, past_value: null}, expect.error: requires past_key}
        total_below_rows: {past: [0], steps: [{new: [1], rows: 3, total: 2}], expect.error: must be at least kv_sequence_length}
        no_new_keys: {steps.append: false, expect.error: requires new key/value}
        no_present: {needs: [ort_checks], graph.omit: [present_key, present_value], expect.error: requires the present_key}

  - id: bad-query-seqlens-values
    why: Its values, for a provider that reads them on the host.
    needs: [checks_values]
    inputs: {query_seqlens: {}}
    cache: {mode: static, capacity: 8}
    matrix:
      rule:
        no_tokens: {inputs.seqlens_k.fill: -1, expect.error: must not be negative}
        more_than_rows: {inputs.query_seqlens.fill: 2, expect.error: "must be in [0, min("}
        negative: {inputs.query_seqlens.fill: -1, expect.error: "must be in [0, min("}
        beyond_total: {steps.total: 4, expect.error: exceeds total_sequence_length}
        past_beyond_cache: {steps.total: 12, inputs.seqlens_k.fill: 11, expect.error: hold only}
        padding_does_not_fit: {steps.rows: 4, expect.error: does not fit}
