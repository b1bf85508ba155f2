# Values at which careless arithmetic shows, and the corners of each attribute.
op: GroupQueryAttention
heads: {query: 4, kv: 2, size: 64}
steps: [{new: [18]}, {new: [3]}, {new: [1]}]
matrix: {dtype: [float32, float16, bfloat16]}
cases:
  - id: long-sum
    why: Thousands of like terms stall a sum that is kept in 16 bits.
    data: {values: positive}
    inputs: {query: {std: 0.1}}
    heads: {query: 4, kv: 1}
    past: [8190]
    # The first steps have even weights. In the last, one large value's weight tells attention from a mean.
    steps: [{new: [1]}, {new: [2]}, {new: [1], inputs: {query: {std: 10}, value: {std: 4000}}}]
  - id: peaked
    why: The running maximum moves often, and the earlier tiles must be rescaled.
    inputs: {query: {std: 4}}
    data: {values: dense}
    past: [300]
  # The bound lets a kernel round its logits. In bfloat16, that allows any output once they pass 95. So there
  # they lie at 91, just beyond what float32's exp can hold, in a wide head that adds little error of its own.
  - id: high-logits
    why: Logits above 89 overflow exp, unless the maximum is taken off.
    inputs: {query: {mean: 3.5}, key: {mean: 3.5, std: 0.3}}
    matrix:
      dtype:
        float32: {dtype: float32}
        float16: {dtype: float16}
        bfloat16: {dtype: bfloat16, heads.size: 256, inputs: {query: {mean: 2.375, std: 0.1}, key: &near_91 {mean: 2.375, std: 0.4}}}
  - id: low-logits
    why: Logits below -88 vanish if the running maximum starts from 0.
    inputs: {query: {mean: -3.5}, key: {mean: 3.5, std: 0.3}}
    matrix:
      dtype:
        float32: {dtype: float32}
        float16: {dtype: float16}
        bfloat16: {dtype: bfloat16, heads.size: 256, inputs: {query: {mean: -2.39, std: 0.1}, key: *near_91}}
  - id: extreme-products
    why: >-
      Before the scale, Q times K can overflow 16 bits, or lie below the finite number that stands for a masked key.
      After it, the logits are ordinary.
    matrix:
      product:
        plus_1e5: {attributes.scale: 0.000244140625, inputs: {query: {mean: 40}, key: &keys_40 {mean: 40, std: 12}}}
        minus_1e5: {attributes.scale: 0.000244140625, inputs: {query: {mean: -40}, key: *keys_40}}
        plus_4e6: {attributes.scale: 0.000003814697265625, inputs: {query: {mean: 256}, key: &keys_256 {mean: 256, std: 128}}}
        minus_4e6: {attributes.scale: 0.000003814697265625, inputs: {query: {mean: -256}, key: *keys_256}}
        plus_6e13: {attributes.scale: 2.5e-13, inputs: {query: {mean: 1.0e+6}, key: &keys_1e6 {mean: 1.0e+6, std: 5.0e+5}}}
        minus_6e13: {attributes.scale: 2.5e-13, inputs: {query: {mean: -1.0e+6}, key: *keys_1e6}}
      mask: {causal: {}, window: {attributes.local_window_size: 5}}
    exclude: {Q and K themselves do not fit float16: [float16, [plus_6e13, minus_6e13]]}
  - id: small-values
    why: Outputs so small that an absolute tolerance would see nothing.
    inputs: {value: {std: 0.002}}
  - id: large-values
    why: The weighted sum passes 65504 before it is divided.
    data: {values: positive}
    inputs: {value: {std: 8000}, query: {std: 0.7}}
    past: [70]
  - id: negative-scale
    why: A negative scale is used as given.
    attributes: {scale: -0.15}
  - id: explicit-defaults
    why: Exports spell the defaults out. A scale of 0 means the default, not zero.
    attributes: {scale: 0, softcap: 0, local_window_size: -1, do_rotary: 0, rotary_interleaved: 0}
  - id: tables-without-rotary
    why: Tables and position_ids do nothing unless do_rotary is 1.
    inputs: {cos_cache: {}, sin_cache: {}, position_ids: {}}
    attributes: {rotary_interleaved: 1}
    idle: [position_ids, rotary]
  - id: smoothing-off
    why: smooth_softmax counts only when it is 1.
    matrix: {attributes.smooth_softmax: [0, -1]}
  - id: model-softcap
    why: Gemma 2's cap of 50, with logits large enough to meet it.
    attributes: {softcap: 50}
    inputs: {query: {std: 4}, key: {std: 4}}
    steps: [{new: [70]}, {new: [1]}]
  - id: sink-extremes
    why: A sink far above the logits takes nearly all the weight, and one far below takes none.
    inputs: {head_sink: {values: [100, -100, 6, 0]}}
  - id: bias-broadcast
    why: The bias has one batch entry or all, and one head or all.
    steps: [{new: [9, 6, 9]}, {new: [1, 1, 1]}]
    matrix:
      bias:
        full: {inputs.attention_bias: {}}
        one_entry: {inputs.attention_bias.shape: [1, null, null, null]}
        one_head: {inputs.attention_bias.shape: [null, 1, null, null]}
        one_of_each: {inputs.attention_bias.shape: [1, 1, null, null]}
      cache.mode: [growing, static]
  - id: bias-as-mask
    why: Exports hide keys with minus infinity, or with a large negative number.
    past: [5]
    steps: [{new: [1]}]
    matrix:
      mask:
        infinite: {inputs.attention_bias.values: [[[[-.inf, -.inf, 0, 0, -.inf, 0]]]]}
        finite: {inputs.attention_bias.values: [[[[-60000, -60000, 0, 0, -60000, 0]]]]}
  - id: norm-epsilon
    why: Each side's own epsilon overrides the common one.
    inputs: {q_norm_weight: {}, k_norm_weight: {}}
    matrix:
      epsilon:
        default: {inputs: {query: {std: 0.001}, key: {std: 0.001}}}
        common: {attributes.qk_norm_epsilon: 2}
        query: {attributes: {qk_norm_epsilon: 0.01, q_norm_epsilon: 3}}
        key: {attributes: {qk_norm_epsilon: 0.01, k_norm_epsilon: 3}}
  - id: norm-of-large-heads
    why: The sum of squares passes 65504.
    inputs: {q_norm_weight: {}, k_norm_weight: {}, query: {std: 100}}
  - id: prompt-positions
    why: By the schema a first prompt counts up from the first id. A provider that reads every id declares so.
    attributes: {do_rotary: 1}
    inputs: {position_ids: {values: [[2, 3, 4, 5], [7, 0, 9, 1]]}}
    steps: [{new: [4, 4]}]
  - id: scores
    why: Weights, with what can change them.
    attributes: {qk_output: 2}
    steps: [{new: [9, 5]}, {new: [1, 1]}]
    matrix:
      feature:
        sink: {inputs.head_sink: {}}
        window: {attributes.local_window_size: 3}
        bias: {inputs.attention_bias: {}, attributes.softcap: 2}
  - id: computed-inputs
    why: Every input comes from another node, so its memory is the runtime's own.
    inputs: {query: {source: computed}, key: {source: computed}, value: {source: computed}, seqlens_k: {source: computed}}
  - id: constant-lengths
    why: Shape inference reads a constant total.
    inputs: {total_sequence_length: {source: initializer}, seqlens_k: {source: initializer}}
    matrix: {cache.mode: [growing, static]}
  - id: scalar-total
    why: The total may have the shape [] as well as [1].
    inputs: {total_sequence_length: {shape: []}}
