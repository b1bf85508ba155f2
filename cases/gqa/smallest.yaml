# Each optional input at its smallest legal size, where a dimension of 1 is easily taken for a broadcast or a
# read past the end meets the guard bands.
op: GroupQueryAttention
heads: {query: 4, kv: 2, size: 64}
matrix: {dtype: [float32, float16, bfloat16]}
cases:
  - id: smallest-call
    why: One head of 16 channels and one new token, so that every optional input is as small as it can be.
    heads: {query: 1, kv: 1, size: 16}
    steps: [{new: [1]}, {new: [1]}]
    matrix:
      input:
        none: {heads.size: 8}
        tables: {attributes.do_rotary: 1, inputs: {cos_cache: {shape: [2, null]}, sin_cache: {shape: [2, null]}}}
        position_ids: {attributes.do_rotary: 1, inputs.position_ids: {}}
        bias: {inputs.attention_bias.std: 2}
        sink: {inputs.head_sink: {}}
        norms: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
        one_scale: {cache.dtype: int8}
        channel_scales: {cache: {dtype: int4, scales: per_channel}}
        query_seqlens: {inputs.query_seqlens: {}}
      cache: {growing: {}, shared: {cache: {mode: static, shared: true, capacity: 2}}}

  - id: smallest-tables
    why: Tables that end at the last position, and turn the fewest channels that they may.
    heads: {rotary: 16}
    attributes: {do_rotary: 1}
    inputs: {cos_cache: {shape: [20, null]}, sin_cache: {shape: [20, null]}}
    matrix:
      step:
        prompt: {steps: [{new: [7, 20]}]}
        chunk: {past: [15], steps: [{new: [5]}]}
        decode: {past: [19, 4], steps: [{new: [1, 1]}]}
      cache: {growing: {}, shared: {cache: {mode: static, shared: true, capacity: 64}}}

  - id: smallest-bias
    why: One bias for all entries, for all heads, or for both, on each kind of cache.
    links: [https://github.com/microsoft/onnxruntime/pull/28963]
    cache: {mode: static}
    steps: [{new: [4, 4, 4]}, {new: [1, 1, 1]}]
    matrix:
      bias:
        one_entry: {inputs.attention_bias.shape: [1, null, null, null]}
        one_head: {inputs.attention_bias.shape: [null, 1, null, null]}
        one_of_each: {inputs.attention_bias.shape: [1, 1, null, null]}
      cache:
        int8: {cache.dtype: int8}
        int4: {cache.dtype: int4}
        windowed: {cache.mode: windowed, attributes.local_window_size: 3}
