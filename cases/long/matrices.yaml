# Masks and score matrices of more than 2^31 elements. Run them with `-m long`, on a GPU.
dtype: float16
why: An offset into a mask or a matrix of scores overflows a 32-bit index long before one into a cache does.
tags: [long]
heads: {query: 32, kv: 4, size: 64}
cases:
  - id: mask-past-2-to-the-31
    steps: [{new: [8400]}]
    matrix:
      operator:
        gqa: {op: GroupQueryAttention, inputs.attention_bias: {}}
        attention: {op: Attention, cache.mode: none, inputs.attn_mask: {dtype: bool}}
        kernel: {op: Kernel, inputs.mask: {}}

  - id: scores-past-2-to-the-31   # float32, and heads that no fused kernel takes, get a whole matrix of scores
    steps: [{new: [8400]}]
    matrix:
      operator:
        gqa: {op: GroupQueryAttention}
        attention: {op: Attention, attributes.is_causal: 1, cache.mode: none}
      path:
        float32: {dtype: float32}
        wide: {heads.size: 320}
