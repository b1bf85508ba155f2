# The decoder block as exporters write it: RotaryEmbedding on Q and K, TensorScatter into the caches, Attention.
# Each runs with the runtime's graph optimisations on and off. If only the first fails, a fusion is wrong.
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
attributes: {is_causal: 1}
steps: [{new: [9, 9]}, {new: [3, 3]}, {new: [1, 1], repeat: 2}]
matrix:
  optimisations: {optimised: {}, unoptimised: {graph.optimise: false}}
cases:
  - id: attention-rotary
    why: Each form of RotaryEmbedding, judged on the output and on the keys that reach the cache.
    graph: {rotary: true}
    matrix:
      form:
        halves: {}
        interleaved: {attributes.interleaved: 1}
        partial: {heads.rotary: 12}
        partial_interleaved: {heads.rotary: 12, attributes.interleaved: 1}
        whole: {heads.rotary: 32}
        one_pair: {heads.rotary: 2}
      positions: {ids: {}, gathered: {inputs.position_ids: null}}
      graph.rank: [4, 3]
    deal: {dtype: [float32, float16]}

  - id: attention-rotary-far
    why: Positions in the thousands.
    graph: {rotary: true}
    heads: {query: 2, kv: 1}
    past: [5000]
    steps: [{new: [4]}]
    matrix: {dtype: [float32, float16, bfloat16]}

  - id: attention-scatter
    why: Each entry's new rows go to its own index, and all other rows stay.
    cache: {mode: static, scatter: linear}
    matrix:
      lengths:
        even: {}
        ragged: {past: [0, 14], steps: [{new: [4, 4]}, {new: [1, 1], repeat: 2}]}
        padded_prompt: {steps: [{new: [9, 4]}, {new: [1, 1], repeat: 2}]}
        to_the_last_row: {cache.capacity: 14}
        whole_cache: {steps: [{new: [8, 8]}], cache.capacity: 8}
        no_indices: {steps: [{new: [6, 6]}], inputs.write_indices: null}
        undone: {steps: [{new: [9, 9]}, {new: [4, 4]}, {new: [2, 2], undo: [3, 1]}]}
        long: {past: [500, 60], steps: [{new: [70, 70]}, {new: [1, 1]}]}
      layout: &layouts
        rank_4: {}
        rank_3: {graph.rank: 3}
        rows_first: {attributes.axis: 1}
    deal: &dealt {dtype: [float32, float16], buffer: {separate: {}, shared: {cache.shared: true}}}

  - id: attention-ring
    why: A circular write wraps the row, and neither the head nor the batch entry, however many those are.
    cache: {mode: static, scatter: circular, capacity: 6}
    matrix:
      lengths:
        decodes: {past: [3, 5], steps: [{new: [1, 1], repeat: 5}]}
        across_the_end: {past: [4, 11], steps: [{new: [4, 4]}, {new: [3, 3]}]}
        whole_ring: {past: [2, 6], steps: [{new: [6, 6]}]}
        far_index: {past: [1000, 77], steps: [{new: [2, 2]}]}
        more_heads_than_rows: {heads: {query: 10, kv: 5}, cache.capacity: 3, past: [2, 0, 7, 1], steps: [{new: [2, 2, 2, 2]}]}
      layout: *layouts
    deal: *dealt

  - id: attention-scatter-axis
    why: The rows' axis can be counted from either end.
    cache: {mode: static, scatter: linear}
    attributes: {mode: linear}
    matrix:
      axis:
        rank_4: {attributes.axis: 2}
        rank_3: {graph.rank: 3, attributes.axis: 1}
        rows_first: {attributes.axis: -3}

  - id: attention-block
    why: Whole layers, with constant tables and projections, which is what fusions look for.
    graph: {rotary: true, projections: true}
    inputs: {cos_cache: {source: initializer}, sin_cache: {source: initializer}}
    matrix:
      cache:
        growing: {}
        none: {cache.mode: none}
        linear: {cache: {mode: static, scatter: linear}}
        shared: {cache: {mode: static, scatter: linear, shared: true}, past: [0, 7]}
        inner: {cache: {mode: static, scatter: linear}, graph.producers: true}
        circular: {cache: {mode: static, scatter: circular, capacity: 10, shared: true}}
        masked:
          cache: {mode: static, scatter: linear}
          attributes.is_causal: 0
          inputs: {nonpad_kv_seqlen: null, attn_mask: {dtype: bool, shape: [null, 1, null, null]}}
          data.mask.pattern: causal
          idle: [bidirectional]
      layout: {rank_4: {}, rank_3: {graph: {rank: 3, consumer: true}}}
    deal:
      dtype: [float32, float16]
      rotary: {halves: {}, interleaved: {attributes.interleaved: 1}, partial: {heads.rotary: 16}}

  - id: attention-block-bfloat16
    why: The block in the type that most models are trained in.
    dtype: bfloat16
    graph: {rotary: true}
    matrix:
      cache:
        growing: {}
        linear: {cache: {mode: static, scatter: linear}, past: [0, 7]}
        circular: {cache: {mode: static, scatter: circular, capacity: 10, shared: true}}
      rotary: {halves: {}, interleaved: {attributes.interleaved: 1}, partial: {heads.rotary: 16}}

  - id: attention-replay
    why: A replayed CUDA graph must read each step's lengths, indices and positions from the device.
    graph: {capture: true, rotary: true, same_as_plain: true}
    cache: {mode: static, scatter: linear, shared: true}
    past: [20, 3]
    steps: [{new: [1, 1], repeat: 4}]
    matrix: {graph.rank: [4, 3]}
