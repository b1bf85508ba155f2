# Each optional input as an initializer of the model.
why: A runtime may convert or repack a constant when it loads the model, and then takes another path.
heads: {query: 8, kv: 2, size: 64}
matrix:
  dtype: [float16, bfloat16, float32]
  phase:
    prompt: {steps: [{new: [21]}]}
    chunk: {past: [30], steps: [{new: [5]}]}
    decode: {past: [300, 20], steps: [{new: [1, 1], repeat: 2}]}
cases:
  - id: constant
    op: GroupQueryAttention
    cache: {mode: static, shared: true}
    matrix:
      input:
        <<: &both
          tables: {attributes.do_rotary: 1, inputs: {cos_cache: &constant {source: initializer}, sin_cache: *constant}}
          sink: {inputs.head_sink: *constant}
          norms: {inputs: {q_norm_weight: *constant, k_norm_weight: *constant}}
          scales: {cache.dtype: int8, inputs: &scales {k_scale: *constant, v_scale: *constant}}
          channel_scales: {cache: {dtype: int4, scales: per_channel}, inputs: *scales}
        position_ids: {attributes.do_rotary: 1, inputs.position_ids: *constant}
        bias: {inputs.attention_bias: *constant}
        query_seqlens: {inputs.query_seqlens: *constant}
        new_keys: {inputs: {key: *constant, value: *constant}}
        past: {cache.shared: false, inputs: {past_key: *constant, past_value: *constant}}

  - id: paged-constant
    op: PagedAttention
    cache: {block_size: 256}
    matrix:
      dtype: [float16, bfloat16]
      input:
        <<: *both
        new_keys: {inputs: {key: *constant, value: *constant}}
        table: {inputs.block_table: *constant}
        slots: {inputs.slot_mapping: *constant}
        metadata: {inputs.attention_metadata: *constant}

  - id: attention-constant
    op: Attention
    attributes: {is_causal: 1}
    matrix:
      phase: {decode: {past: [300, 300]}}
      input:
        mask: {inputs.attn_mask: {dtype: bool, source: initializer}}
        bias: {inputs.attn_mask: *constant}
        past: {inputs: {past_key: *constant, past_value: *constant}}
        lengths: {cache.mode: static, inputs.nonpad_kv_seqlen: *constant}
        indices: {cache: {mode: static, scatter: linear}, inputs.write_indices: *constant}
        position_ids: {graph.rotary: true, inputs.position_ids: *constant}
