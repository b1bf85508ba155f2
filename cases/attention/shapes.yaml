# Layouts, head counts, sizes and types, with no mask but the causal one.
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
attributes: {is_causal: 1}
steps: [{new: [9, 9]}, {new: [3, 3]}, {new: [1, 1]}]
cases:
  - id: attention-basic
    why: A prompt, a chunk and a decode in every version, layout and type.
    matrix:
      graph.opset: [23, 24, 25]
      graph.rank: [4, 3]
      dtype: [float32, float16, bfloat16, float64]

  - id: attention-export
    why: The node that torch.onnx.export writes for scaled_dot_product_attention with enable_gqa.
    cache: {mode: none}
    attributes: {softcap: 0, qk_matmul_output_mode: 0}
    graph: {omit: [qk_matmul_output]}
    steps: [{new: [21, 21]}, {new: [5, 5]}]
    idle: [bidirectional]   # where the mask is the causal one
    matrix:
      form:
        causal: {}
        scaled: {attributes.scale: 0.3}
        unmasked: {attributes.is_causal: 0}
        padding: {attributes.is_causal: 0, inputs.attn_mask: {dtype: bool, shape: [null, 1, 1, null]}, data.mask.pattern: padding}
        transformers: {attributes.is_causal: 0, inputs.attn_mask: {dtype: bool, shape: [null, 1, null, null]}, data.mask.pattern: causal}
        lowest: {attributes.is_causal: 0, inputs.attn_mask.shape: [null, 1, null, null], data.mask: {pattern: causal, lowest: true}}
      dtype: [float32, float16, bfloat16]

  - id: attention-heads
    why: Query head n reads KV head n // (query heads / KV heads).
    matrix:
      layout:
        1_on_1: {heads: {query: 1, kv: 1}}
        3_on_3: {heads: {query: 3, kv: 3}}
        7_on_1: {heads: {query: 7, kv: 1}}
        4_on_2: {}
        9_on_3: {heads: {query: 9, kv: 3}}
        14_on_2: {heads: {query: 14, kv: 2}}
        32_on_8: {heads: {query: 32, kv: 8}}
        40_on_2: {heads: {query: 40, kv: 2}}
      graph.rank: [4, 3]
      dtype: [float32, float16]
    deal: {cache: {growing: {}, static: {cache.mode: static}, none: {cache.mode: none}}}

  - id: attention-head-size
    why: The standard has no rule on the head size, so odd ones and single channels are valid.
    matrix:
      heads.size: [1, 3, 8, 12, 20, 24, 40, 63, 72, 112, 264, 320, 576]
      dtype: [float32, float16]
    deal:
      graph.rank: [4, 3]
      cache: {growing: {}, static: {cache.mode: static}, none: {cache.mode: none}}

  - id: attention-uneven-sizes
    why: A large group, a head that fills no tile and more new rows than one, in every type.
    heads: {query: 18, kv: 2, size: 136}
    cache: {mode: static, scatter: linear}
    past: [0, 9]
    steps: [{new: [40, 40]}]
    matrix: {dtype: [float32, float16, bfloat16, float64]}

  - id: attention-value-size
    why: V has a head size of its own. Y takes it, and the default scale does not.
    matrix:
      sizes:
        v_narrow: {heads: {size: 64, value: 32}}
        v_wide: {heads: {size: 32, value: 80}}
        v_odd: {heads: {size: 16, value: 5}}
        mla: {heads: {size: 192, value: 128}}
        latent: {heads: {size: 576, value: 512, kv: 1}}
      graph.rank: [4, 3]
      cache: {growing: {}, static: {cache.mode: static}, none: {cache.mode: none}}
    deal: {dtype: [float32, float16]}

  - id: attention-value-type
    why: V and its cache have a type variable of their own. Y has Q's type.
    # The function body multiplies the weights by V without a cast, so it cannot be built for these.
    expect: {error: true, optional: true}
    matrix:
      types:
        float32_float16: {dtype: float32, inputs.V.dtype: float16}
        float16_float32: {inputs.V.dtype: float32}
        float16_bfloat16: {inputs.V.dtype: bfloat16}
        float64_float32: {dtype: float64, inputs.V.dtype: float32}
      cache: {growing: {}, none: {cache.mode: none}}

  - id: attention-head-counts-on-rank-4
    why: Before opset 25 the head counts are not forbidden on rank 4, but the schema does not say what they do there.
    level: advisory
    attributes: {q_num_heads: 4, kv_num_heads: 2}
    matrix: {graph.opset: [23, 24], dtype: [float32, float16]}

  - id: attention-dims
    why: Shape inference and the kernel must agree, whichever dimensions the model states.
    matrix:
      graph.dims: [literal, symbolic]
      graph.rank: [4, 3]
      cache: {growing: {}, static: {cache.mode: static}, none: {cache.mode: none}}
      extra: {bare: {}, mask: {inputs.attn_mask: {dtype: bool}}, scores: {attributes.qk_matmul_output_mode: 3}}
    deal: {dtype: [float32, float16]}

  - id: attention-sources
    why: Inputs that are constants can be folded, and those from other nodes lie in the runtime's own memory.
    matrix:
      source:
        computed: {inputs: {Q: {source: computed}, K: {source: computed}, V: {source: computed}}}
        computed_mask: {inputs.attn_mask: {dtype: bool, source: computed}}
        constant_mask: {inputs.attn_mask: {dtype: bool, source: initializer}}
        constant_bias: {inputs.attn_mask: {source: initializer}}
        computed_lengths: {cache.mode: static, inputs.nonpad_kv_seqlen: {source: computed}}
        constant_lengths: {cache.mode: static, inputs.nonpad_kv_seqlen: {source: initializer}}
        neighbours: {graph: {rank: 3, producers: true, consumer: true}}
      dtype: [float32, float16]
