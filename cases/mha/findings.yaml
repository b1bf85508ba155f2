# The smallest inputs for what docs/findings/ describes.
op: MultiHeadAttention
dtype: float32
heads: {query: 1, kv: 1, size: 8}
cache: {mode: none}
tags: [regression]
cases:
  - id: mha-past-without-present
    why: The present outputs are optional, and attention still covers the past.
    cache: {mode: growing}
    graph: {omit: [present_key, present_value]}
    past: [2]
    steps: [{new: [1]}]

  - id: mha-beams-with-lengths
    why: Each beam reads the other's past, whichever kind of mask there is.
    cache: {mode: static, shared: true, capacity: 2}
    inputs: {cache_indirection: {values: [[[1, 0], [0, 1]]]}, key_padding_mask: {values: [2, 2]}}
    idle: [mask]
    past: [1, 1]
    steps: [{new: [1, 1]}]

  - id: mha-bias-of-each-beam
    why: attention_bias has an entry for each row of the batch, and each beam is one.
    cache: {mode: static, shared: true, capacity: 2}
    inputs: {cache_indirection: {values: [[[0, 0], [1, 1]]]}, attention_bias: {}}
    past: [1, 1]
    steps: [{new: [1, 1]}]

  - id: mha-prompt-in-shared-buffer
    why: Several new tokens go into a buffer that past and present share.
    heads: {query: 2, kv: 2}
    cache: {mode: static, shared: true, capacity: 4}
    steps: [{new: [2]}]

  - id: mha-mask-in-cross-attention
    why: The mask is as long as the keys, and not as the queries.
    inputs: {key_padding_mask: {values: [2]}}
    steps: [{new: [3], rows: 2}]

  - id: mha-one-bias-for-two-entries
    why: A bias with one batch entry serves all.
    inputs: {attention_bias: {shape: [1, null, null, null]}}
    steps: [{new: [2, 2]}]

  - id: mha-one-bias-for-two-heads
    why: A bias with one head serves all, in each batch entry.
    heads: {query: 2, kv: 2}
    inputs: {attention_bias: {shape: [null, 1, null, null]}}
    steps: [{new: [2, 2]}]

  - id: mha-two-keys
    why: An attribute that is taken must be acted on.
    steps: [{new: [2]}]
    matrix: {with: {unidirectional: {attributes.unidirectional: 1}, scale: {attributes.scale: 0.9}}}

  - id: mha-bias-in-bfloat16
    why: A key plus its bias is rounded to the nearest number, and not cut off.
    dtype: bfloat16
    graph: {outputs: [present_key, present_value]}
    inputs: {bias: {std: 0.1}}
    heads: {size: 64}
    steps: [{new: [2]}]

  - id: mha-bias-beyond-1024-keys
    why: The bias is added after the scale, however many keys there are.
    dtype: float16
    cache: {mode: growing}
    inputs: {key_padding_mask: {}, attention_bias: {}}
    past: [1024]
    steps: [{new: [1]}]

  - id: mha-two-heads-in-shared-buffer
    why: In a shared buffer a head's rows begin at a multiple of the capacity, and not of the length.
    dtype: float16
    heads: {query: 2, kv: 2}
    cache: {mode: static, shared: true}
    steps: [{new: [1]}]

  - id: mha-beams-with-a-mask
    why: Each past row is read from the beam that cache_indirection names.
    dtype: float16
    cache: {mode: static, shared: true}
    inputs: {cache_indirection: {}, key_padding_mask: {}}
    past: [2, 2]
    steps: [{new: [1, 1]}]

  - id: mha-one-score
    why: An output that the node has must be written.
    dtype: float16
    cache: {mode: growing}
    graph: {outputs: [qk]}
    steps: [{new: [1]}]

  - id: mha-causal-with-lengths
    why: A length hides keys, and does not move the causal mask.
    dtype: float16
    attributes: {unidirectional: 1}
    cache: {mode: growing}
    inputs: {key_padding_mask: {shape: [null]}}
    past: [1]
    steps: [{new: [2]}]

  - id: mha-starts
    why: After the lengths, such a mask says where each entry begins in the batch. That hides no key.
    inputs: {key_padding_mask: {shape: [8]}}
    matrix:
      form:
        cross: {dtype: bfloat16, cache.mode: growing, steps: [{new: [2, 2], rows: 1}]}
        heads_first: {dtype: float16, heads: {query: 2, kv: 2}, inputs.key.shape: [null, null, null, null], steps: [{new: [1, 1]}]}
