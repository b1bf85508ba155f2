# Every feature, in every type and phase, with any two classes of sizes. The cases are fitted to the provider.
#
#   features  what each feature changes. `batch` is applied to a case with several sequences
#   bundles   features that share their cases, to keep those few. A provider gets the ones that it has
#   window    the key that takes the width of a window
#   forms     one more axis, which meets every class
#   deal      a case gets one of these, or none
#   sizes     the sizes of a page, and a feature's own values of `size`, `group`, `kv` or `block`
op: GroupQueryAttention
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
cache: {mode: static, shared: true}
fit:
  features:
    plain: {}
    window: {attributes.local_window_size: 11}
    windowed_cache: {cache.mode: windowed, attributes.local_window_size: 11}
    bidirectional: {attributes.causal: 0}
    empty_kv: {steps.append: false}
    softcap: {attributes.softcap: 2}
    scale: {attributes.scale: 0.15}
    rotary: {attributes.do_rotary: 1}
    growing_cache: {cache: {mode: growing, shared: false}}
    sink: {inputs.head_sink: {}}
    qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
    bias: {inputs.attention_bias: {}}
    position_ids: {inputs.position_ids: {}, attributes.do_rotary: 1}
    interleaved_rotary: {attributes: {do_rotary: 1, rotary_interleaved: 1}}
    partial_rotary: {attributes.do_rotary: 1, heads.rotary: 48}
    smooth_softmax:   # the means take the logits down to where a logit of 0 counts among 8,000 keys
      attributes: {smooth_softmax: 1, softcap: 9}
      inputs: {query: {mean: -1.3}, key: {mean: 1.3}}
      data.values: positive
    output_qk: {attributes.qk_output: 2}
    query_seqlens: {inputs.query_seqlens: {}}
    int8_cache: {cache.dtype: int8}
    int4_cache: {cache.dtype: int4}
    per_channel_scales: {cache: {dtype: int4, scales: per_channel}}
    float8_cache: {cache.dtype: float8}
  bundles:
    - [plain]   # the fastest kernels take nothing else
    - [window]
    - [windowed_cache]   # it has evicted the keys that a lost window would show
    - [bidirectional]
    - [empty_kv]
    - [softcap, scale, rotary, growing_cache, sink, qk_norm]
    - [bias, position_ids, interleaved_rotary, partial_rotary]
    - [smooth_softmax, output_qk, query_seqlens]
    - [int8_cache]
    - [int4_cache, per_channel_scales]
    - [float8_cache]
  window: attributes.local_window_size
  forms: {separate: {}, packed_qkv: {graph.packed_qkv: true}}
  deal:
    rotated: {attributes.do_rotary: 1}
    unshared: {cache.shared: false}
  sizes:
    plain: {group: [4, 5, 6, 8, 12, 16, 32]}
exclude:
  a window would leave the fastest kernels: [plain, [window, rotated, unshared]]
  a window needs causal=1: [bidirectional, window]
  there is no K to pack: [empty_kv, packed_qkv]
  these are rotated already, or would lose their mean: [[rotary, position_ids, smooth_softmax], rotated]
  these keep their buffers: [[windowed_cache, growing_cache, empty_kv], unshared]
cases:
  - id: sized-prompt
    fit:
      phase: prompt
      features: {windowed_cache: {inputs.query_seqlens: {}}}   # the only way to pad a prompt on such a cache
    exclude: {a prompt brings its keys: [empty_kv]}
  - id: sized-chunk
    fit:
      phase: chunk
      features: {batch: {inputs.query_seqlens: {}}}
    exclude: {query_seqlens rules these out: [[bidirectional, empty_kv], batch]}
  - id: sized-decode
    fit: {phase: decode}
    exclude: {one token has no future: [bidirectional]}
