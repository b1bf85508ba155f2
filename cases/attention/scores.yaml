# qk_matmul_output in its four modes, and softmax_precision.
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
past: [3, 3]
steps: [{new: [5, 5]}, {new: [1, 1]}]
cases:
  - id: attention-scores
    why: Mode 0 is the scaled product, 1 adds softcap, 2 the masks, and 3 is the weights.
    matrix:
      mode: &modes
        raw: {attributes.qk_matmul_output_mode: 0}
        capped: {attributes.qk_matmul_output_mode: 1}
        biased: {attributes.qk_matmul_output_mode: 2}
        weights: {attributes.qk_matmul_output_mode: 3}
      feature:
        bare: {}
        softcap: {attributes.softcap: 2}
        finite_bias: {inputs.attn_mask: {}, data.mask.pattern: finite}
        softcap_and_bias: {attributes.softcap: 2, inputs.attn_mask: {}, data.mask.pattern: finite}
        hiding_bias: {inputs.attn_mask: {}}
        bool: {inputs.attn_mask.dtype: bool}
        causal: {attributes.is_causal: 1}
        empty_rows: {inputs.attn_mask.dtype: bool, data.mask.empty_rows: true}
        ragged: {cache.mode: static, past: [6, 0], steps: [{new: [5, 3]}], attributes.is_causal: 1}
        no_cache: {cache.mode: none, past: null, steps: [{new: [9, 9], rows: 4}], attributes.softcap: 2}
        window: {attributes: {left_window_size: 2, right_window_size: 1, softcap: 2}}
        short_mask: {inputs.attn_mask: {}, data.mask.short: true}
      dtype: [float32, float16]
    deal: {graph.rank: [4, 3]}

  - id: attention-scores-types
    why: The modes in the other versions and types.
    attributes: {softcap: 2, is_causal: 1}
    inputs: {attn_mask: {}}
    matrix:
      mode: *modes
      graph.opset: [23, 24, 25]
      dtype: [bfloat16, float64]

  - id: attention-scores-default
    why: Without the attribute the mode is 0.
    attributes: {softcap: 2, is_causal: 1}
    graph: {outputs: [qk_matmul_output]}
    matrix: {dtype: [float32, float16]}

  - id: attention-scores-unused
    why: A mode without its output must leave Y as it is.
    attributes: {softcap: 2, is_causal: 1}
    graph: {omit: [qk_matmul_output]}
    matrix: {mode: *modes}

  - id: attention-scores-tiles
    why: Scores over several tiles of queries and keys.
    heads: {query: 2, kv: 1}
    attributes: {softcap: 2}
    inputs: {attn_mask: {}}
    data: {mask: {pattern: finite}}
    past: [170]
    steps: [{new: [140]}]
    matrix: {mode: *modes, dtype: [float32, float16]}

  - id: attention-softmax-precision
    why: The softmax runs in the stated type, and both Y and the weights keep Q's.
    attributes: {is_causal: 1}
    past: [40, 40]
    matrix:
      softmax:
        in_float32: {attributes.softmax_precision: 1}
        in_float16: {attributes.softmax_precision: 10}
        in_float64: {attributes.softmax_precision: 11}
        in_bfloat16: {attributes.softmax_precision: 16}
      dtype: [float32, float16, bfloat16, float64]
      outputs: {y: {}, weights: {attributes.qk_matmul_output_mode: 3}}
    deal: {graph.opset: [23, 24, 25]}
