# Faults that were measured on released wheels, or reported upstream. Each case is the smallest that shows one.
op: GroupQueryAttention
dtype: float32
heads: {query: 4, kv: 2, size: 16}
tags: [regression]
cases:
  - id: window-one-key-too-many
    why: Up to 1.23.2 the CPU kernel showed W + 1 keys. OpenVINO 2026.3.1 and JSEP ignored the window.
    links: [https://github.com/microsoft/onnxruntime/pull/25927, https://github.com/openvinotoolkit/openvino/pull/37207]
    attributes: {local_window_size: 2}
    steps: [{new: [6]}]

  - id: int8-packed-batch
    why: On 1.27.0 the second entry of packed QKV was read with the wrong stride.
    links: [https://github.com/microsoft/onnxruntime/pull/28963]
    cache: {mode: static, capacity: 8, dtype: int8}
    graph: {packed_qkv: true}
    steps: [{new: [4, 4]}, {new: [1, 1]}]

  - id: int8-broadcast-bias
    why: On 1.27.0 the second entry's bias was looked for as if each head had its own.
    links: [https://github.com/microsoft/onnxruntime/pull/28963]
    cache: {mode: static, capacity: 8, dtype: int8}
    inputs: {attention_bias: {shape: [null, 1, null, null]}}
    steps: [{new: [4, 4]}]

  - id: inner-growing-cache
    why: From 1.25.0 to 1.31.1 the present was planned into a freed buffer of the past's size.
    links: [https://github.com/microsoft/onnxruntime/pull/32717]
    graph: {producers: true}
    past: [5]
    steps: [{new: [1]}]
    matrix: {graph.dims: [auto, literal], dtype: {float32: {tags: [regression, smoke]}, float16: {dtype: float16}}}

  - id: seqlens-out-of-range
    why: Up to 1.25.1 such a length was accepted, and reached outside the cache.
    links: [https://github.com/microsoft/onnxruntime/pull/28031]
    needs: [checks_values]
    past: [5]
    steps: [{new: [1]}]
    expect: {error: "is out of range [0,"}
    matrix: {inputs.seqlens_k.fill: [-1, 7]}

  - id: packed-symbolic-width
    why: Up to 1.30.0 shape inference gave the output a width of 0, and the MatMul after it was refused.
    links: [https://github.com/microsoft/onnxruntime/pull/32658]
    graph: {packed_qkv: true, dims: symbolic, consumer: true}
    steps: [{new: [3]}]

  - id: packed-no-heads
    why: Up to 1.30.0 shape inference divided by the head count.
    links: [https://github.com/microsoft/onnxruntime/pull/32658]
    graph: {packed_qkv: true}
    attributes: {num_heads: 0, kv_num_heads: 0}
    steps: [{new: [3]}]
    expect: {error: true}

  - id: empty-constant-total
    why: From 1.22.0 to 1.30.0 shape inference read an element that was not there.
    links: [https://github.com/microsoft/onnxruntime/pull/32651]
    inputs: {total_sequence_length: {source: initializer, shape: [0]}}
    graph: {dims: literal} # 1.22 reads it only if the past's length is declared
    cache: {mode: static} # OpenVINO refuses any growing cache of declared length
    past: [5]
    steps: [{new: [1]}]
    expect: {error: true}

  - id: later-chunk
    why: Up to 1.19.2 several tokens on a past were taken for a first prompt.
    links: [https://github.com/microsoft/onnxruntime/pull/21523]
    past: [4]
    steps: [{new: [3]}]

  - id: empty-kv-no-present
    why: From 1.27.0 to 1.30.0 this was a segmentation fault.
    graph: {omit: [present_key, present_value]}
    past: [6]
    steps: [{new: [1], append: false}]

  - id: past-without-present
    why: Without present outputs, the CPU kernel loses the past. The output is due to be 2.
    heads: {query: 2, kv: 2, size: 8} # the first then reads the second's value, whatever memory is left over
    graph: {omit: [present_key, present_value]}
    inputs: {query: {fill: 0}, past_value: {fill: 1}, value: {fill: 3}}
    past: [1]
    steps: [{new: [1]}]

  - id: attribute-ignored
    why: OpenVINO, the WebGPU plugin and JSEP each ran one of these as if it were not there.
    links: [https://github.com/openvinotoolkit/openvino/pull/37207, https://github.com/openvinotoolkit/openvino/pull/37653]
    steps: [{new: [5]}]
    matrix:
      feature:
        smooth_softmax: {attributes.smooth_softmax: 1}
        causal: {attributes.causal: 0}
        partial_rotary: {attributes.do_rotary: 1, heads: {size: 32, rotary: 16}}
        softcap: {attributes.softcap: 1}
        sink: {inputs.head_sink: {}}
        bias: {inputs.attention_bias: {}}

  - id: nan-in-spare-rows
    why: cuDNN multiplies spare rows by a weight of 0, so NaN there reaches the output. The contract is silent.
    dtype: float16
    heads: {query: 8, size: 64}
    cache: {mode: static, capacity: 128, shared: true}
    steps: [{new: [5]}]
    matrix: {data.unused: [nan, infinity]}

  - id: nan-in-spare-rows-unfused
    why: A bias calls for the unfused backend, which reads the shorter sequence's rows up to the longer one's end.
    dtype: float16
    cache: {mode: static, shared: true}
    inputs: {attention_bias: {fill: 0}}
    data: {unused: nan}
    past: [2, 1]
    steps: [{new: [1, 1]}]

  - id: float16-overflow
    why: Products of Q and K that do not fit float16 gave NaN.
    links: [https://github.com/microsoft/onnxruntime/pull/28198, https://github.com/ROCm/AMDMIGraphX/pull/4677]
    dtype: float16
    steps: [{new: [6]}, {new: [1]}]
    matrix:
      size:
        wide_head: {heads.size: 512, attributes.scale: 1}
        # No bound can judge logits above 65504, but the output must be finite. The first step is judged in full.
        wide_head_large:
          heads.size: 512
          attributes.scale: 1
          steps: [{new: [6]}, {new: [2], inputs: {query: {mean: 12}, key: {mean: 12}}}]
        before_scaling: {heads.size: 64, attributes.scale: 0.0009765625, inputs: {query: {mean: 40}, key: {mean: 40, std: 3}}}

  - id: packed-rotary-padding
    why: Entries shorter than the padded prompt got garbage.
    links: [https://github.com/microsoft/onnxruntime/pull/29002]
    graph: {packed_qkv: true}
    attributes: {do_rotary: 1}
    steps: [{new: [4, 2, 6]}]
    matrix: {dtype: [float32, float16]}

  - id: empty-past
    why: A first step whose past has a length of 0 was refused.
    links: [https://github.com/microsoft/onnxruntime/issues/22987]
    steps: [{new: [1]}]
    matrix: {dtype: [float32, float16]}

  - id: paged-idle-sequences
    why: Rotary was launched for the mean number of new tokens, and skipped the rest.
    links: [https://github.com/microsoft/onnxruntime/pull/28409]
    op: PagedAttention
    dtype: float16
    heads: {size: 64}
    attributes: {do_rotary: 1}
    past: [3, 8, 5]
    matrix:
      new: {many: {steps: [{new: [65, 0, 0]}]}, one: {steps: [{new: [1, 0, 0]}]}}
      cache.block_size: [16, 256]

  - id: paged-causal-offset
    why: Each sequence's mask starts at its own past.
    links: [https://github.com/microsoft/onnxruntime/pull/31611]
    op: PagedAttention
    dtype: float16
    heads: {size: 64}
    past: [5, 3]
    steps: [{new: [1, 4]}]
    matrix: {cache.block_size: [16, 256]}
