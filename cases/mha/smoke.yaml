# A few small cases that between them use every input of MultiHeadAttention, for slow providers.
op: MultiHeadAttention
dtype: float32
heads: {query: 2, kv: 2, size: 32}
cache: {mode: none}
tags: [smoke]
steps: [{new: [7, 7]}]
cases:
  - id: mha-smoke
    why: Between them, these use every input and output of the operator.
    matrix:
      form:
        encoder: {inputs: {bias: {}, key_padding_mask: {}}}
        cross: {inputs.key.shape: [null, null, null, null], steps: [{new: [9, 9], rows: 1}], graph.outputs: [qk]}
        decoder:
          attributes: {unidirectional: 1, scale: 0.3}
          cache.mode: growing
          steps: [{new: [6, 6]}, {new: [1, 1]}]
        relative: {inputs.attention_bias.shape: [1, null, null, null]}
        beams:
          cache: {mode: static, shared: true}
          inputs.cache_indirection: {}
          past: [6, 6]
          steps: [{new: [1, 1]}]
        packed: {graph.packed_qkv: true, dtype: float16, inputs.key_padding_mask.shape: [8]}
        packed_kv:
          dtype: bfloat16
          attributes.mask_filter_value: -2
          inputs: {key: {shape: [null, null, null, null, null]}, key_padding_mask: {shape: [null]}}
