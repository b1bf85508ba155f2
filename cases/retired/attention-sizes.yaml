# Earlier releases ran these, so their ids must keep their meaning. They run only if they are named.
op: Attention
dtype: float16
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
attributes: {is_causal: 1}
cache: {mode: static}
ragged: {even: [new]}
matrix:
  features:
    plain: {graph.rank: 3}
    past:
      attributes: {softcap: 2, scale: 0.15}
      inputs.attn_mask.shape: [1, 1, null, null]
      cache.mode: growing
      ragged.even: [past, new]
    bool:
      dtype: float32
      attributes.is_causal: 0
      inputs.attn_mask: {dtype: bool, shape: [null, 1, null, null]}
      heads.value: 48
    window: {dtype: bfloat16}
cover:
  heads.size: [64, 80, 96, 128, 160, 192, 256, 512]
  group:
    group_2: {heads: {query: 2, kv: 1}}
    group_4: {heads: {query: 8, kv: 2}}
    group_5: {heads: {query: 10, kv: 2}}
    group_6: {heads: {query: 12, kv: 2}}
    group_8: {heads: {query: 16, kv: 2}}
    group_12: {heads: {query: 24, kv: 2}}
    group_16: {heads: {query: 32, kv: 2}}
    group_32: {heads: {query: 64, kv: 2}}
  batch:
    batch_1: {}
    batch_2: {ragged.batch: [2, 3]}
    batch_9: {ragged.batch: [9, 10]}
    batch_33: {ragged.batch: [33]}
  window:
    unlimited: {}
    narrow: {attributes.left_window_size: 10}
    wide: {attributes.left_window_size: 136}
    vast: {attributes.left_window_size: 1099}
exclude:
  plain cases have several KV heads at every size, so that a wrong head shows: [plain, group_2]
  the others save the second one where it is dear: [group_4, [past, bool, window]]
  a window needs opset 25, which few kernels have: [[plain, past, bool], [narrow, wide, vast]]
  this one has a window: [window, unlimited]
cases:
  - id: attention-sized-prompt
    cover:
      rows: &rows
        rows_2: {ragged.new: [3, 4, 5, 7]}
        rows_8: {ragged.new: [8, 9, 12, 16]}
        rows_17: {ragged.new: [17, 20, 33]}
        rows_65: {ragged.new: [65, 70]}
        rows_129: {ragged.new: [129, 140]}
        rows_257: {ragged.new: [257, 270]}
    exclude:
      a window must hide some keys: [[narrow, wide], [rows_2, rows_8]]
      a wide window must hide some keys: [wide, [rows_17, rows_65, rows_129]]
      a vast window needs a prompt of the long tier: [vast]

  - id: attention-sized-chunk
    cover:
      rows: *rows
      past: &past
        past_1: {ragged.past: [15, 31, 64, 100]}
        past_129: {ragged.past: [200, 255, 300, 511]}
        past_1025: {ragged.past: [1150, 1300]}
        past_8193: {ragged.past: [8200, 8255, 8300]}
    exclude: &with_a_past
      a wide window must hide some keys: [wide, past_1]
      a vast window must hide some keys: [vast, [past_1, past_129]]

  - id: attention-sized-decode
    idle: [bidirectional]   # one token has no future
    cover: {past: *past}
    exclude: *with_a_past
