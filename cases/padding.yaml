# NaN and infinity wherever nothing may be read, with every feature: in the unused rows of a cache, in the
# padding of Q, K and V, and in a bias beyond a sequence's keys. cases/sizes/kernel.yaml deals them too.
# Attention has only advisory cases of this, since its own function body lets NaN through.
why: Memory that is not in use may hold anything, and a weight of 0 does not hide NaN or infinity.
heads: {query: 8, kv: 2, size: 64}
matrix:
  dtype: [float16, bfloat16]
  feature:
    plain: {}
    window: {attributes.local_window_size: 40}
    softcap: {attributes: {softcap: 2, scale: 0.15}}
    rotary: {attributes.do_rotary: 1, graph.packed_qkv: true}
    partial: {attributes: {do_rotary: 1, rotary_interleaved: 1}, heads.rotary: 32}
    sink: {inputs.head_sink: {}}
    qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
    float8: {cache.dtype: float8}
    wide: {heads.size: 256}
deal:
  data.unused: [nan, infinity]
exclude: {float8 has no infinity: [float8, infinity]}
cases:
  - id: nan-padding
    op: GroupQueryAttention
    cache: {mode: static, shared: true, capacity: 400}
    matrix:
      dtype: [float16, bfloat16, float32]
      phase:
        prompt: {steps: [{new: [70, 9, 33]}]}
        chunk: {past: [300], steps: [{new: [5]}]}
        decode: {past: [300, 37, 129], steps: [{new: [1, 1, 1]}]}
      feature:
        bidirectional: {attributes.causal: 0}
        bias: {inputs.attention_bias: {}}
        position_ids: {attributes.do_rotary: 1, inputs.position_ids: {}}
        smooth: {attributes.smooth_softmax: 1}
        scores: {attributes.qk_output: 2}
        query_seqlens: {inputs.query_seqlens: {}}
        unshared: {cache.shared: false}
        growing: {cache: {mode: growing, shared: false, capacity: null}}
        windowed: {attributes.local_window_size: 400, cache.mode: windowed, inputs.query_seqlens: {}}
    exclude:
      one token has no future: [decode, bidirectional]
      one sequence leaves no row of this cache unused: [chunk, growing]

  - id: nan-padding-without-new-keys
    op: GroupQueryAttention
    cache: {mode: static, shared: true, capacity: 400}
    matrix:
      phase:
        chunk: {past: [300], steps: [{new: [5], append: false}]}
        decode: {past: [300, 37, 129], steps: [{new: [1, 1, 1], append: false}]}
    exclude: {there is no K to pack: [rotary]}

  - id: paged-nan-padding
    op: PagedAttention
    matrix:
      phase:
        prompt: {steps: [{new: [70, 9, 33]}]}
        chunk: {past: [300, 37], steps: [{new: [5, 3]}]}
        decode: {past: [300, 37, 129], steps: [{new: [1, 1, 1]}]}
      feature:
        bidirectional: {attributes.is_causal: 0}
        offset: {attributes: {do_rotary: 1, rotary_offset: 16}, heads.rotary: 32}
        metadata: {inputs.attention_metadata: {}}
        unmapped: {cache.unmapped: trailing}
        latent: {attributes: {kv_cache_layout: LATENT, v_head_size: 48, scale: 0.07}, heads.kv: 1}
    deal:
      cache.block_size: [16, 256]
    exclude: {one token has no future: [decode, bidirectional]}
