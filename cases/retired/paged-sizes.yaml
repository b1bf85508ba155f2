# Earlier releases ran these, so their ids must keep their meaning. They run only if they are named.
op: PagedAttention
dtype: float16
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
matrix:
  features:
    plain: {}
    window: {cache.unmapped: [trailing, evicted]}
    bidirectional: {attributes.is_causal: 0}
    softcap: {attributes: {softcap: 2, scale: 0.15, do_rotary: 1}, graph.packed_qkv: true}
    sink: {inputs: {head_sink: {}, attention_metadata: {}}}
    slot_mapping:
      inputs.slot_mapping: {}
      attributes: {do_rotary: 1, rotary_interleaved: 1, rotary_offset: 16}
      heads.rotary: 32
      cache.unmapped: trailing
    int8: {cache.dtype: int8, inputs.attention_metadata: {}}
    int4: {cache: {dtype: int4, scales: per_channel}}
    float8: {cache.dtype: float8}
    qk_norm: {dtype: bfloat16, inputs: {q_norm_weight: {}, k_norm_weight: {}}}
    latent: {attributes: {kv_cache_layout: LATENT, v_head_size: 48, scale: 0.07}, heads.kv: 1}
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
  blocks: {b16: {}, b128: {cache.block_size: 128}, b256: {cache.block_size: 256}}
  extra:
    bare: {}
    metadata: {inputs.attention_metadata: {}}
    rotary: {attributes.do_rotary: 1}
exclude:
  plain cases have several KV heads at every size, so that a wrong head shows: [plain, group_2]
  the others save the second one where it is dear:
    - group_4
    - [window, bidirectional, softcap, sink, slot_mapping, int8, int4, float8, qk_norm, latent]
  the fastest kernels take only plain cases: [plain, [narrow, wide, vast, rotary]]
  this has a window: [window, unlimited]
  only Flash has sinks for a prompt, and it needs large blocks: [sink, [b16, b128]]
  these are rotated already: [[softcap, slot_mapping], rotary]
  these have metadata already: [[sink, int8], metadata]
cases:
  - id: paged-sized-prompt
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

  - id: paged-sized-chunk
    cover:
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
          - &not_windows [bidirectional, softcap, sink, slot_mapping, int8, int4, float8, qk_norm, latent]
          - [size_80, size_96, size_128, size_160, size_192, size_256, size_512, batch_2, batch_9, batch_33,
             group_5, group_6, group_8, group_12, group_16, group_32]
      the same holds for the rows: [[narrow, wide, vast], past_8193, *not_windows, [rows_8, rows_17, rows_65, rows_129, rows_257]]

  - id: paged-sized-decode
    cover: {past: *past}
    exclude:
      <<: *with_a_past
      one token has no future: [bidirectional]
