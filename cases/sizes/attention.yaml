# gqa.yaml explains the keys. Attention has no query lengths, so all entries of a batch have as many queries.
op: Attention
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
attributes: {is_causal: 1}
cache: {mode: static}
ragged: {even: [new]}
fit:
  features:
    plain: {}
    window: {attributes.left_window_size: 11}
    growing_cache: {cache.mode: growing, ragged.even: [past, new]}
    softcap: {attributes.softcap: 2}
    scale: {attributes.scale: 0.15}
    bias: {inputs.attn_mask.shape: [1, 1, null, null]}
    bidirectional: {attributes.is_causal: 0}
    mask: {inputs.attn_mask: {dtype: bool, shape: [null, 1, null, null]}}
    value_size: {heads.value: 48}
  bundles:
    - [plain]
    - [window]
    - [growing_cache, softcap, scale, bias]
    - [bidirectional, mask, value_size]
  window: attributes.left_window_size
  forms: {rank_3: {graph.rank: 3}, rank_4: {graph.rank: 4}}
  sizes: {plain: {kv: 2}}
exclude:
  a window needs opset 25, which few kernels have:
    - window
    - [plain, growing_cache, softcap, scale, bias, bidirectional, mask, value_size]
cases:
  - {id: attention-sized-prompt, fit: {phase: prompt}}
  - {id: attention-sized-chunk, fit: {phase: chunk}}
  - id: attention-sized-decode
    idle: [bidirectional]   # one token has no future, but exported decodes have is_causal=0
    fit: {phase: decode}
