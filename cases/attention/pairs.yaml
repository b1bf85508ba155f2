# Every two features that can go together, in each kind of step. Head layouts and lengths are dealt over them.
op: Attention
dtype: float16
why: Two features that are each right alone can be wrong together.
tags: [pairs]
attributes: {is_causal: 1}
pairs:
  dtype: {float32: {dtype: float32}, bfloat16: {dtype: bfloat16}}
  layout: {rank_3: {graph.rank: 3}}
  causal: {bidirectional: {attributes.is_causal: 0}}
  kind: {bool: {inputs.attn_mask.dtype: bool}, additive: {inputs.attn_mask: {}}}
  shape:
    per_head: {inputs.attn_mask.shape: [null, null, null]}
    one_row: {inputs.attn_mask.shape: [null, 1, 1, null]}
    short: {inputs.attn_mask: {}, data.mask.short: true}
    empty_rows: {inputs.attn_mask: {}, data.mask.empty_rows: true}
  left: {left: {attributes.left_window_size: 10}}
  right: {right: {attributes: {right_window_size: 1, is_causal: 0}}}
  scale: {scale: {attributes.scale: 0.2}}
  softcap: {softcap: {attributes.softcap: 2}}
  values: {value_size: {heads.value: 48}}
  scores:
    raw: {attributes.qk_matmul_output_mode: 0}
    biased: {attributes.qk_matmul_output_mode: 2}
    weights: {attributes.qk_matmul_output_mode: 3}
  softmax: {softmax_precision: {attributes.softmax_precision: 1}}
  rotary: {rotary: {graph.rotary: true}}
deal:
  heads:
    llama3: {heads: {query: 8, kv: 2, size: 128}}   # a quarter of its heads
    qwen2: {heads: {query: 14, kv: 2, size: 64}}
    gemma3_1b: {heads: {query: 4, kv: 1, size: 256}}
    smollm: {heads: {query: 9, kv: 3, size: 64}}
    phi3: {heads: {query: 4, kv: 4, size: 96}}
exclude:
  a right window has no causal mask anyway: [right, bidirectional]
cases:
  - id: attention-prompt
    deal:
      cache: {none: {cache.mode: none}, growing: {}}
      length: {s16: {steps: [{new: [16]}]}, s17: {steps: [{new: [17, 17]}]}, s33: {steps: [{new: [33]}]}}

  - id: attention-cross
    deal:
      length:
        more_keys: {cache.mode: none, steps: [{new: [33, 33], rows: 15}]}
        fewer_keys: {cache.mode: none, steps: [{new: [15], rows: 20}]}
        past_more_keys: {past: [17], steps: [{new: [16], rows: 5}]}
        past_fewer_keys: {past: [14, 14], steps: [{new: [4, 4], rows: 8}]}
    exclude: {Q and K are rotated alike: [rotary]}

  - id: attention-chunk
    deal:
      length:
        t16: {past: [13, 13], steps: [{new: [3, 3]}]}
        t33: {past: [17], steps: [{new: [16]}]}
        t65: {past: [57], steps: [{new: [8]}]}

  - id: attention-ragged-chunk
    cache: {mode: static}
    deal:
      cache: {written: {}, scatter: {cache: {scatter: linear, shared: true}}}
      length:
        t33: {past: [26, 3], steps: [{new: [7, 7]}]}
        t65: {past: [0, 60, 15], steps: [{new: [5, 5, 5]}]}

  - id: attention-decode
    idle: [bidirectional, window_right]   # one token has no future
    deal:
      length:
        t17: {past: [16, 16], steps: [{new: [1, 1]}]}
        t64: {past: [63], steps: [{new: [1]}]}
        t129: {past: [128], steps: [{new: [1]}]}
        ragged: {cache.mode: static, past: [32, 5], steps: [{new: [1, 1]}]}
        scatter: {cache: {mode: static, scatter: linear, shared: true}, past: [1, 63, 16], steps: [{new: [1, 1, 1]}]}
