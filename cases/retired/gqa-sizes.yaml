# Earlier releases ran these, so their ids must keep their meaning. They run only if they are named.
op: GroupQueryAttention
dtype: float16
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
cache: {mode: static, shared: true}
matrix:
  features:
    plain: {}
    window: {dtype: bfloat16}
    windowed: {cache.mode: windowed}
    bidirectional: {attributes.causal: 0}
    softcap:
      attributes: {softcap: 2, scale: 0.15, do_rotary: 1}
      graph.packed_qkv: true
      cache: {mode: growing, shared: false}
    bias:
      inputs: {attention_bias: {}, position_ids: {}}
      attributes: {do_rotary: 1, rotary_interleaved: 1}
      heads.rotary: 48
    sink: {inputs.head_sink: {}}
    int8: {cache.dtype: int8}
    empty_kv: {steps.append: false}
    float32: {dtype: float32, cache.shared: false}
    scores:   # the bias takes the logits down to where a logit of 0 counts among 8,000 keys
      dtype: float32
      attributes: {qk_output: 2, smooth_softmax: 1}
      cache: {dtype: int4, scales: per_channel}
      inputs: {query_seqlens: {}, attention_bias: {shape: [null, 1, null, null], mean: -7}}
    smooth:   # the same without a bias, which some providers do not take beside smoothing
      dtype: bfloat16
      attributes: {smooth_softmax: 1, softcap: 9}
      inputs: {query: {mean: -1.3}, key: {mean: 1.3}}
      data.values: positive
    int4: {dtype: bfloat16, cache: {dtype: int4, scales: per_channel}}
    float8: {dtype: bfloat16, cache.dtype: float8}
    qk_norm: {dtype: bfloat16, inputs: {q_norm_weight: {}, k_norm_weight: {}, query_seqlens: {}}}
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
    batch_2: {ragged.batch: [2, 3, 5]}
    batch_9: {ragged.batch: [9, 10, 17]}
    batch_33: {ragged.batch: [33, 34]}
  window:
    unlimited: {}
    narrow: {attributes.local_window_size: 11}
    wide: {attributes.local_window_size: 137}
    vast: {attributes.local_window_size: 1100}
deal:
  extra:
    bare: {}
    rotary: {attributes.do_rotary: 1}
    partial: {attributes: {do_rotary: 1, rotary_interleaved: 1}, heads.rotary: 32}
    packed: {graph.packed_qkv: true}
    unshared: {cache.shared: false}
exclude:
  plain cases have several KV heads at every size, so that a wrong head shows: [plain, group_2]
  the others save the second one where it is dear:
    - group_4
    - [window, windowed, bidirectional, softcap, bias, sink, int8, empty_kv, float32, scores, smooth, int4, float8, qk_norm]
  the fastest kernels take only plain cases: [plain, [narrow, wide, vast, rotary, partial, packed, unshared]]
  these have a window: [[window, windowed], unlimited]
  a window needs causal=1: [bidirectional, [narrow, wide, vast]]
  these keep the settings of their bundle: [[window, windowed, softcap, bias, empty_kv, float32], unshared]
  these are rotated already, or would lose their mean: [[softcap, bias, smooth], [rotary, partial]]
  these are packed already, or cannot be: [[softcap, empty_kv], packed]
cases:
  - id: sized-prompt
    matrix:
      features: {windowed: {inputs.query_seqlens: {}}}   # the only way to pad a prompt on a windowed cache
    cover:
      rows: &rows
        rows_2: {ragged.new: [2, 3, 4, 5, 7]}
        rows_8: {ragged.new: [8, 9, 12, 16]}
        rows_17: {ragged.new: [17, 20, 33, 47]}
        rows_65: {ragged.new: [65, 70, 97]}
        rows_129: {ragged.new: [129, 140, 161]}
        rows_257: {ragged.new: [257, 270, 290]}
    exclude:
      a window must hide some keys: [[narrow, wide], [rows_2, rows_8]]
      a wide window must hide some keys: [wide, [rows_17, rows_65, rows_129]]
      a vast window needs a prompt of the long tier: [vast]
      a prompt brings its keys: [empty_kv]

  - id: sized-chunk
    cover:
      batch: {batch_2: &batched {inputs.query_seqlens: {}}, batch_9: *batched, batch_33: *batched}
      rows: *rows
      past: &past
        past_1: {ragged.past: [15, 31, 64, 100]}
        past_129: {ragged.past: [255, 300, 511, 600]}
        past_1025: {ragged.past: [1150, 1300, 2100]}
        past_8193: {ragged.past: [8200, 8255, 8300]}
    exclude:
      <<: &with_a_past
        a wide window must hide some keys: [wide, past_1]
        a vast window must hide some keys: [vast, [past_1, past_129]]
        a window hides the longest past from the other features, so they meet at the least sizes only:
          - [narrow, wide, vast]
          - past_8193
          - &not_windows [softcap, bias, sink, int8, empty_kv, float32, scores, smooth, int4, float8, qk_norm]
          - [size_80, size_96, size_128, size_160, size_192, size_256, size_512, batch_2, batch_9, batch_33,
             group_5, group_6, group_8, group_12, group_16, group_32]
      the same holds for the rows: [[narrow, wide, vast], past_8193, *not_windows, [rows_8, rows_17, rows_65, rows_129, rows_257]]
      query_seqlens rules these out: [[bidirectional, empty_kv], [batch_2, batch_9, batch_33]]

  - id: sized-decode
    cover: {past: *past}
    exclude:
      <<: *with_a_past
      one token has no future: [bidirectional]
