# total_sequence_length is a host input. When a CUDA node made it, onnxruntime-gpu 1.31.0 read 0.
op: GroupQueryAttention
dtype: float16
heads: {query: 8, kv: 2, size: 64}
links: [https://github.com/microsoft/onnxruntime/issues/33867]
tags: [regression]
inputs: {total_sequence_length: {source: computed}}
steps: [{new: [8]}]
cases:
  - id: computed-total-bias
    why: The bias was refused, since its width was not 0.
    inputs: {attention_bias: {}}
  - id: computed-total-growing
    why: Flash refused a total of 0.
    matrix: {cache.mode: [growing, none]}
  - id: computed-total-static
    why: cuDNN gave wrong numbers, and no error.
    cache: {mode: static, capacity: 16}
    matrix: {cache.shared: [true, false]}

  - id: computed-total-steps
    why: A computed and a fed total must give identical outputs and caches.
    graph: {same_as_plain: true}
    matrix:
      steps:
        decodes: {steps: [{new: [8]}, {new: [1], repeat: 3}]}
        chunks: {steps: [{new: [5]}, {new: [4]}, {new: [1]}]}
      cache: {growing: {}, shared: {cache: {mode: static, capacity: 16, shared: true}}}
      dtype: [float32, float16, bfloat16]

  - id: computed-total-alternating
    why: The total changes between runs of one loaded model, and must never be the one of the run before.
    heads: {query: 2, kv: 1}
    cache: {mode: none}
    steps: [{new: [3]}, {new: [7]}]
    cycles: 100

  - id: computed-total-batched-chunk
    why: A later chunk of two entries is refused, wherever the total comes from.
    past: [4, 4]
    steps: [{new: [3, 3]}]
    expect: {error: batch_size must be 1 when sequence_length > 1}
    matrix: {inputs.total_sequence_length.source: [computed, feed]}

  - id: computed-total-mean
    why: With Q and K of 0, the output is the running mean of V.
    data: {values: dense}
    inputs: {query: {fill: 0}, key: {fill: 0}}
    steps: [{new: [8]}, {new: [1], repeat: 2}]

  - id: total-from-mask
    why: Exports for graph capture take the total from the longest row of the mask, on the device.
    inputs: {total_sequence_length: {source: mask_max}, seqlens_k: {source: mask_sum}}
    cache: {mode: static, shared: true}
    steps: [{new: [8, 5]}, {new: [1, 1]}]
