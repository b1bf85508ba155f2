# Each feature alone, through a prompt, a chunk and two decodes. Start here when something fails.
op: GroupQueryAttention
heads: {query: 4, kv: 2, size: 64}
steps: [{new: [17]}, {new: [6]}, {new: [1], repeat: 2}]
matrix:
  dtype:
    float16: {dtype: float16, tags: [smoke]}
    float32: {dtype: float32}
    bfloat16: {dtype: bfloat16}
cases:
  - id: plain
    why: Causal attention on a growing cache.
    tags: [smoke]
  - id: dense-values
    why: Every channel of every value takes part in the sums.
    data: {values: dense}
  - id: static
    why: A cache of fixed size, whose spare rows must not be read.
    cache: {mode: static}
  - id: shared
    why: Past and present are one buffer.
    matrix: &bfloat16_in_smoke {dtype: {bfloat16: {tags: [smoke]}}}
    cache: {mode: static, shared: true}
  - id: no-cache
    why: The past inputs are omitted.
    cache: {mode: none}
    steps: [{new: [17]}, {new: [1]}]
  - id: ragged
    why: A padded prompt, and decodes in which each entry writes its own row.
    matrix: *bfloat16_in_smoke
    steps: [{new: [9, 17, 1]}, {new: [1, 1, 1], repeat: 2}]
  - id: wide-heads
    why: Heads of 512 channels are beyond most fused kernels.
    heads: {query: 2, kv: 1, size: 512}
  - id: packed
    why: Q, K and V arrive in one tensor.
    matrix: *bfloat16_in_smoke
    graph: {packed_qkv: true}
  - id: rotary
    why: Q and the new K turn by their position; the cached K is left alone.
    matrix: *bfloat16_in_smoke
    attributes: {do_rotary: 1}
  - id: rotary-interleaved
    why: The rotated pairs are neighbouring channels.
    attributes: {do_rotary: 1, rotary_interleaved: 1}
  - id: rotary-partial
    why: Channels beyond the tables' width pass through.
    heads: {rotary: 32}
    attributes: {do_rotary: 1}
  - id: position-ids
    why: They move the rotary position, and neither the mask nor the cache row.
    attributes: {do_rotary: 1}
    inputs: {position_ids: {}}
  - id: scale
    why: The given scale replaces one over the root of the head size.
    attributes: {scale: 0.2}
  - id: softcap
    why: A cap of 2 bends most logits, where a model's 50 would bend none.
    matrix: *bfloat16_in_smoke
    attributes: {softcap: 2}
  - id: window
    why: A window of W is W keys, the token's own among them.
    matrix: *bfloat16_in_smoke
    attributes: {local_window_size: 5}
  - id: bidirectional
    why: With causal=0 every token sees all keys, and no spare row.
    matrix: *bfloat16_in_smoke
    attributes: {causal: 0}
    cache: {mode: static}
  - id: bias
    why: Its rows count from this step, and its columns from the first token.
    matrix: *bfloat16_in_smoke
    inputs: {attention_bias: {}}
  - id: sink
    why: One more logit for each query head, with no value.
    matrix: *bfloat16_in_smoke
    inputs: {head_sink: {}}
  - id: smooth-softmax
    why: One more logit of 0.
    attributes: {smooth_softmax: 1}
  - id: qk-norm
    why: RMS norm on each head of Q and of the new K.
    matrix: *bfloat16_in_smoke
    inputs: {q_norm_weight: {}, k_norm_weight: {}}
  - id: int8
    why: Keys and values are rounded to codes on the way in, and scaled on the way out.
    matrix: *bfloat16_in_smoke
    cache: {mode: static, shared: true, dtype: int8}
  - id: int4
    why: Two codes to a byte, offset by 8, the even channel in the low half.
    cache: {mode: static, shared: true, dtype: int4, scales: per_channel}
  - id: float8
    why: Codes are clamped to 448 before they are converted.
    matrix: *bfloat16_in_smoke
    cache: {mode: static, shared: true, dtype: float8}
  - id: mixed-scales
    why: K has a scale for each channel, and V one for all.
    cache: {mode: static, shared: true, dtype: int8, scales: [per_channel, per_tensor]}
  - id: windowed
    why: The cache holds one window, and moves up as tokens arrive.
    matrix: *bfloat16_in_smoke
    attributes: {local_window_size: 8}
    cache: {mode: windowed, shared: true}
  - id: query-seqlens
    why: Batched later chunks, with padding and an idle entry.
    cache: {mode: static, shared: true}
    inputs: {query_seqlens: {}}
    steps: [{new: [9, 17, 2]}, {new: [6, 0, 3]}, {new: [1, 1, 0]}]
  - id: rollback
    why: Rejected draft tokens are undone by lowering the lengths.
    cache: {mode: static, shared: true}
    steps: [{new: [17]}, {new: [4]}, {new: [1], undo: [3]}]
  - id: empty-kv
    why: A layer that reads another's cache brings no keys of its own.
    cache: {mode: static}
    past: [19]
    steps: [{new: [1], append: false}, {new: [4], append: false}, {new: [19], append: false}]
  - id: logits-output
    why: output_qk holds the logits, with 0 in masked cells.
    attributes: {qk_output: 1}
  - id: weights-output
    why: output_qk holds the weights.
    attributes: {qk_output: 2}
  - id: no-present
    why: A prompt whose cache nobody wants.
    cache: {mode: none}
    graph: {omit: [present_key, present_value]}
    steps: [{new: [17]}]
  - id: symbolic-dims
    why: Shape inference knows no size, and a MatMul follows.
    graph: {dims: symbolic, consumer: true}
  - id: literal-dims
    why: Shape inference knows every size.
    cache: {mode: static}
    graph: {dims: literal}
  - id: constants
    why: Exports hold the rotary tables as initializers, which a provider may repack.
    attributes: {do_rotary: 1}
    inputs: {cos_cache: {source: initializer}, sin_cache: {source: initializer}}
  - id: lengths-from-mask
    why: Exports derive both lengths from an attention mask.
    inputs: {seqlens_k: {source: mask_sum, shape: [1, 1]}, total_sequence_length: {source: mask_shape}}
  - id: captured
    why: A replayed graph must read the lengths from the device.
    cache: {mode: static, shared: true}
    graph: {capture: true}
    past: [14]
    steps: [{new: [1], repeat: 4}]
