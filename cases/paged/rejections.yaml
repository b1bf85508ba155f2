# Input that breaks the contract must be refused, for its own reason, and without a crash.
# `needs: [ort_checks]` marks a limit of ONNX Runtime's kernels that the schema does not state.
op: PagedAttention
dtype: float16
heads: {query: 4, kv: 2, size: 64}
tags: [rejection]
past: [5, 9]
steps: [{new: [1, 2]}]
cases:
  - id: paged-bad-qkv
    why: Head counts, and the shapes of Q, K and V.
    matrix:
      rule:
        uneven_groups: {heads.query: 3, expect.error: [must be a multiple of kv_num_heads, num_heads % kv_num_heads == 0]}
        odd_size: {needs: [ort_checks], heads.size: 12, expect.error: head_size must be a multiple of 8}
        packed_width: {inputs: {key: null, value: null, query: {shape: [3, 260]}}, expect.error: [num_heads + 2 * kv_num_heads, hidden_size]}
        query_rank: {inputs.query.shape: [1, 3, 256], expect.error: [expected to have 2 dimensions, shall be 2 dimensions]}
        key_rank: {inputs.key.shape: [3, 2, 64], expect.error: expected to have 2 dimensions}
        value_rank: {inputs.value.shape: [3, 2, 64], expect.error: expected to have 2 dimensions}
        token_counts: {inputs.key.shape: [2, null], expect.error: same dim 0 (token count)}
        key_alone: {inputs.value: null, expect.error: shall be both present}

  - id: paged-bad-cache
    why: The shapes of the pools.
    matrix:
      rule:
        rank: {inputs.key_cache.shape: [5, 16, 128], expect.error: [expected to have 4 dimensions, shall be 4 dimensions]}
        small_blocks: {needs: [ort_checks], cache.block_size: 8, expect.error: block_size must be a power of two and at least 16}
        odd_blocks: {needs: [ort_checks], cache.block_size: 24, expect.error: block_size must be a power of two and at least 16}
        no_blocks: {needs: [ort_checks], cache.blocks: 0, expect.error: at least one physical cache block}
        heads: {inputs.key_cache.shape: [null, null, 4, null], expect.error: shall have kv_num_heads}
        width: {inputs.key_cache.shape: [null, null, null, 32], expect.error: should be same as head_size}
        pools_differ: {inputs.value_cache.shape: [9, null, null, null], expect.error: should be num_blocks}
        block_sizes_differ: {inputs.value_cache.shape: [null, 32, null, null], expect.error: should be block_size}
        no_value_cache: {inputs.value_cache: null, graph.omit: [key_cache_out, value_cache_out], expect.error: "'value_cache' is required unless"}
        one_output: {needs: [ort_checks], graph.omit: [value_cache_out], expect.error: both present or both absent}

  - id: paged-bad-indices
    why: The shapes of the index tensors.
    matrix:
      rule:
        starts_rank: {inputs.cumulative_sequence_length.shape: [1, 3], expect.error: must be shape (batch_size + 1)}
        table_rows: {inputs.block_table.shape: [3, null], expect.error: block_table dimension 0 should be batch_size}
        slot_count: {inputs.slot_mapping.shape: [2], expect.error: "Input 'slot_mapping'"}
        metadata_shape: {inputs.attention_metadata.values: [2, 11, 0, 0], expect.error: must have shape (2) or (3)}
        metadata_negative: {needs: [ort_checks], inputs.attention_metadata.values: [2, -1], expect.error: entries must be non-negative}
        metadata_order: {needs: [ort_checks], inputs.attention_metadata.values: [2, 11, 12], expect.error: must not exceed max_kv_len_bound}

  - id: paged-bad-rotary
    why: The rotary tables, their offset, and the norm's weights.
    attributes: {do_rotary: 1}
    matrix:
      rule:
        no_tables: {inputs: {cos_cache: null, sin_cache: null}, expect.error: must be passed to PagedAttention}
        cos_alone: {inputs.sin_cache: null, expect.error: shall be both present}
        odd_offset: {attributes.rotary_offset: 4, heads.rotary: 32, expect.error: non-negative and a multiple of 8}
        beyond_head: {attributes.rotary_offset: 48, heads.rotary: 32, expect.error: must not exceed head_size}
        one_norm_weight: {inputs: {q_norm_weight: {}, k_norm_weight: null}, expect.error: must be provided together}

  - id: paged-bad-quantisation
    why: The attributes, the scales and the cache's type must agree.
    cache: {dtype: int8}
    matrix:
      rule:
        codes_without_type:
          attributes: {k_quant_type: null, v_quant_type: null}
          inputs: {k_scale: null, v_scale: null}
          expect.error: has a quantized element type
        type_without_codes:
          cache.dtype: null
          attributes: {k_quant_type: PER_TENSOR, v_quant_type: PER_TENSOR}
          inputs: {k_scale: {}, v_scale: {}}
          expect.error: element type is not quantized
        tensor_scale: {inputs.k_scale.shape: [2], expect.error: exactly 1 element}
        channel_scale: {cache.scales: per_channel, inputs.k_scale.shape: [128], expect.error: "(kv_num_heads, 1, head_size)"}
        bytes_without_int4: {cache.dtype: int4, attributes: {k_cache_dtype: null, v_cache_dtype: null}, expect.error: requires an explicit int4 cache dtype}
        other_dtype: {attributes.k_cache_dtype: float8e4m3fn, expect.error: "cache tensor's element type is"}

  - id: paged-bad-layout
    why: What LATENT needs, and what it cannot have.
    heads: {kv: 1}
    attributes: {kv_cache_layout: LATENT, v_head_size: 32, scale: 0.1}
    matrix:
      rule:
        unknown: {attributes: {kv_cache_layout: FUSED, v_head_size: null}, expect.error: "must be 'SEPARATE' or 'LATENT'"}
        value_size_outside: {attributes.kv_cache_layout: SEPARATE, expect.error: may only differ from head_size}
        kv_heads: {heads.kv: 2, expect.error: "'kv_num_heads' must be 1"}
        no_scale: {attributes.scale: null, expect.error: "explicit 'scale' attribute is required"}
        wide_values: {attributes.v_head_size: 128, expect.error: ["'v_head_size' must be 0", v_head_size must not exceed head_size]}
        int4: {needs: [ort_checks], cache.dtype: int4, expect.error: does not support an INT4 cache}
        no_key: {inputs.key: null, expect.error: &latent "when 'kv_cache_layout' is 'LATENT'"}
        value_cache: {inputs.value_cache: {}, graph.omit: [key_cache_out, value_cache_out], expect.error: *latent}
        sink: {needs: [ort_checks], inputs.head_sink: {}, expect.error: *latent}
        norm: {needs: [ort_checks], inputs.q_norm_weight: {}, expect.error: *latent}
        v_scale: {needs: [ort_checks], inputs.v_scale: {}, expect.error: *latent}
