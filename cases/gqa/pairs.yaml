# Every two features that can go together, in each kind of step, alone and in a ragged batch.
# Head layouts, caches and lengths are dealt over the cases. Lengths lie on, beside and between tile edges.
op: GroupQueryAttention
dtype: float16
why: Two features that are each right alone can be wrong together.
tags: [pairs]
pairs:
  dtype: {float32: {dtype: float32}, bfloat16: {dtype: bfloat16}}
  input: {packed: {graph.packed_qkv: true}, empty_kv: {steps.append: false}}
  rotary:
    rotary: {attributes.do_rotary: 1}
    interleaved: {attributes: {do_rotary: 1, rotary_interleaved: 1}}
  width: {partial: {attributes.do_rotary: 1, heads.rotary: 32}}
  positions: {position_ids: {attributes.do_rotary: 1, inputs.position_ids: {}}}
  norm: {qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}}
  scale: {scale: {attributes.scale: 0.15}}
  softcap: {softcap: {attributes.softcap: 2}}
  bias: {bias: {inputs.attention_bias: {}}}
  mask:
    window: {attributes.local_window_size: 11}
    windowed: {attributes.local_window_size: 12, cache.mode: windowed}
    bidirectional: {attributes.causal: 0}
  sink: {sink: {inputs.head_sink: {}}}
  smooth: {smooth: {attributes.smooth_softmax: 1}}
  codes:
    int8: {cache.dtype: int8}
    int4: {cache: {dtype: int4, scales: per_channel}}
    float8: {cache.dtype: float8}
  lengths: {query_seqlens: {inputs.query_seqlens: {}}}
  scores: {output_qk: {attributes.qk_output: 1}}
  outputs: {no_present: {graph.omit: [present_key, present_value]}}
deal:
  heads:
    llama3: {heads: {query: 32, kv: 8, size: 128}}   # Mistral 7B's too
    llama3_1b: {heads: {query: 32, kv: 8, size: 64}}
    qwen3: {heads: {query: 16, kv: 8, size: 128}}
    qwen2: {heads: {query: 14, kv: 2, size: 64}}
    phi4: {heads: {query: 24, kv: 8, size: 128}}
    gemma3: {heads: {query: 8, kv: 4, size: 256}}
    gemma3_1b: {heads: {query: 4, kv: 1, size: 256}}
    gpt_oss: {heads: {query: 64, kv: 8, size: 64}}
    smollm: {heads: {query: 9, kv: 3, size: 64}}
  cache:
    growing: {}
    fixed: {cache.mode: static}
    shared: {cache: {mode: static, shared: true}}
exclude:
  partial rotary and position_ids bring plain rotary with them: [rotary, [partial, position_ids]]
  a windowed cache needs new keys and its present, and has no scores: [windowed, [empty_kv, no_present, output_qk]]
  a windowed cache does not grow: [windowed, growing]
  query_seqlens needs causal=1, new keys and a present: [query_seqlens, [bidirectional, empty_kv, no_present]]
  there is no present to share: [no_present, shared]
cases:
  - id: prompt
    deal:
      length: {s15: {steps: [{new: [15]}]}, s16: {steps: [{new: [16]}]}, s17: {steps: [{new: [17]}]},
               s24: {steps: [{new: [24]}]}, s33: {steps: [{new: [33]}]}}
    exclude: {a prompt brings its keys: [empty_kv]}

  - id: ragged-prompt
    pairs:
      mask: {windowed: {inputs.query_seqlens: {}}}   # the only way to pad a prompt on a windowed cache
    deal:
      length: {s17: {steps: [{new: [17, 6]}]}, s16: {steps: [{new: [15, 16]}]}, s14: {steps: [{new: [1, 14, 8]}]}}
    exclude: {a prompt brings its keys: [empty_kv]}

  - id: chunk
    deal:
      length:
        t16: {past: [13], steps: [{new: [3]}]}
        t33: {past: [17], steps: [{new: [16]}]}
        t65: {past: [57], steps: [{new: [8]}]}
        t100: {past: [95], steps: [{new: [5]}]}
        t129: {past: [127], steps: [{new: [2]}]}
    exclude:
      a logit of 0 gets no weight to speak of among many keys: [smooth, [t65, t100, t129]]

  - id: ragged-chunk
    inputs: {query_seqlens: {}}
    deal:
      length:
        t33: {past: [26, 3], steps: [{new: [7, 2]}]}
        t65: {past: [0, 62, 15], steps: [{new: [5, 3, 1]}]}
        t129: {past: [9, 125, 31], steps: [{new: [2, 4, 0]}]}
    exclude:
      a batched chunk has query_seqlens anyway: [query_seqlens]
      query_seqlens rules these out: [[bidirectional, empty_kv, no_present]]

  - id: decode
    idle: [bidirectional]   # one token has no future
    steps: [{new: [1]}]
    deal:
      length: {t16: {past: [15]}, t17: {past: [16]}, t32: {past: [31]}, t64: {past: [63]}, t65: {past: [64]},
               t100: {past: [99]}, t129: {past: [128]}, t255: {past: [254]}}
    exclude:
      a logit of 0 gets no weight to speak of among many keys: [smooth, [t64, t65, t100, t129, t255]]

  - id: ragged-decode
    idle: [bidirectional]
    deal:
      length:
        t33: {past: [32, 5], steps: [{new: [1, 1]}]}
        t64: {past: [1, 63, 16], steps: [{new: [1, 1, 1]}]}
        t129: {past: [7, 128], steps: [{new: [1, 1]}]}

  # The cases above are float16 unless a type is one of their pair. A provider may have a feature in float32 alone.
  - id: float32-batch
    dtype: float32
    steps: [{new: [17, 6]}, {new: [1, 1]}]
    pairs:
      bias:
        one_head: {inputs.attention_bias.shape: [null, 1, null, null]}
        one_entry: {inputs.attention_bias.shape: [1, null, null, null]}
      mask: {windowed: {inputs.query_seqlens: {}}}
      outputs: {no_present: {steps: [{new: [17, 6]}]}}
    deal: {heads: &few_heads {few: {heads: {query: 6, kv: 2, size: 64}}}}
    exclude:
      the type is given: [[float32, bfloat16]]
      a prompt brings its keys: [empty_kv]
      few heads are enough here: &many_heads [[llama3, llama3_1b, qwen3, qwen2, phi4, gemma3, gemma3_1b, gpt_oss, smollm]]

  - id: float32-chunk
    dtype: float32
    past: [17]
    steps: [{new: [5]}]
    deal: {heads: *few_heads}
    exclude: {the type is given: [[float32, bfloat16]], few heads are enough here: *many_heads}
