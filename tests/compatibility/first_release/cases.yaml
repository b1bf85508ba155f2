# Every key of the first release's case format.
dtype: fp32
heads: {query: 4, kv: 2, size: 16}
cases:
  - id: window
    why: The window must move with the decode.
    links: [https://example.org/1]
    tags: [mine]
    attributes: {local_window_size: 4}
    cache: {mode: static, capacity: 16}
    steps: [{new: [8]}, {new: [1], repeat: 2}]
    matrix: {cache.shared: [true, false]}

  - id: ragged
    past: [5, 2]
    cycles: 2
    heads: {size: 32, rotary: 16}
    attributes: {do_rotary: 1}
    cache: {mode: static}
    data: {values: dense, unused: poison}
    steps: [{new: [1, 1]}, {new: [1, 1], undo: [1, 0], inputs: {query: {std: 2, mean: 0.5}}}]

  - id: padded
    steps: [{new: [4, 2], rows: 4, total: 4}]
    inputs: {attention_bias: {shape: [1, 1, null, null]}, head_sink: {fill: 1, source: initializer}}

  - id: no-append
    past: [6]
    steps: [{new: [2], append: false}]

  - id: graph
    steps: [{new: [3]}, {new: [1]}]
    inputs: {seqlens_k: {source: mask_sum}, total_sequence_length: {source: mask_shape}}
    graph: {packed_qkv: true, dims: symbolic, producers: true, consumer: true, same_as_plain: true}

  - id: captured
    past: [3]
    cache: {mode: static, shared: true}
    graph: {capture: true}
    steps: [{new: [1], repeat: 2}]

  - id: quantised
    cache: {mode: static, dtype: int8, scales: [per_channel, per_channel]}
    steps: [{new: [5]}]

  - id: pairs
    steps: [{new: [9]}]
    idle: [softcap]
    pairs:
      cap: {softcap: {attributes.softcap: 2}}
      mask: {window: {attributes.local_window_size: 3}, bidirectional: {attributes.causal: 0}}
      lengths: {query_seqlens: {inputs.query_seqlens: {}}}
    deal: {heads.size: [32, 64, 128]}
    exclude: {query_seqlens needs causal=1: [query_seqlens, bidirectional]}

  - id: paged
    op: PagedAttention
    dtype: float16
    past: [40, 33]
    cache: {block_size: 16, blocks: 12, columns: 4, prefix: 1, unmapped: [trailing]}
    steps: [{new: [3, 1]}]

  - id: refused
    past: [5]
    steps: [{new: [1]}]
    inputs: {seqlens_k: {shape: []}}
    expect: {error: [must be at least 1D, other words], optional: false}

  - id: needs-a-trait
    needs: [fresh_prompt]
    steps: [{new: [2]}]

  - id: advisory
    level: advisory
    inputs: {seqlens_k: {values: [1]}}
    steps: [{new: [2]}]
    expect: {error: true}

  - id: capped
    attributes: {softcap: 1}
    steps: [{new: [4]}]
    graph: {omit: [present_key, present_value]}
    cache: {mode: none}
