# What is written where, and what must survive from step to step.
op: GroupQueryAttention
dtype: float16
heads: {query: 8, kv: 2, size: 64}
cases:
  - id: full-cache
    why: The last step fills the last row.
    cache: {mode: static, capacity: 32}
    steps: [{new: [30]}, {new: [1], repeat: 2}]
    matrix: {cache.shared: [true, false], dtype: &dtypes [float32, float16, bfloat16]}

  - id: roomy-cache
    why: Nearly all of the cache is spare, so a stride taken from the length is far off.
    cache: {mode: static, capacity: 1024}
    steps: [{new: [5, 3]}, {new: [1, 1]}]
    matrix: {cache.shared: [true, false], dtype: *dtypes}

  - id: loose-total
    why: A total above the longest length is legal in a static cache, and masks nothing.
    cache: {mode: static, capacity: 48, shared: true}
    steps: [{new: [9], total: 48}, {new: [3], total: 40}, {new: [1], total: 48}]
    matrix:
      extra: {plain: {}, bias: {inputs.attention_bias: {}}, rotary: {attributes.do_rotary: 1}}
      dtype: *dtypes

  - id: all-padded-prompt
    why: Even the longest entry is shorter than the padded prompt.
    steps: [{new: [4, 6], rows: 9}, {new: [1, 1]}]
    matrix: {cache.mode: [growing, static], dtype: *dtypes}

  - id: restart
    why: A first prompt starts from row 0, whatever the cache holds.
    cache: {mode: static, shared: true}
    past: [20]
    steps: [{new: [1]}, {new: [7], undo: [21]}, {new: [1]}, {new: [1], undo: [8]}]
    matrix: {dtype: *dtypes}

  - id: many-decodes
    why: State that a provider keeps between runs goes stale.
    attributes: {do_rotary: 1}
    heads: {query: 4, kv: 1}
    steps: [{new: [3, 2]}, {new: [1, 1], repeat: 34}]
    matrix:
      cache: {growing: {}, shared: {cache: {mode: static, shared: true}}}
      dtype: *dtypes

  - id: quantised
    why: Each kind of code with each kind of scale, written by a prompt, a chunk and decodes.
    attributes: {do_rotary: 1}
    past: [0, 0]
    steps: [{new: [18, 7]}, {new: [1, 1], repeat: 2}]
    matrix:
      cache.dtype: [int8, int4, float8]
      scales:
        per_tensor: {}
        per_channel: {cache.scales: per_channel}
        k_per_channel: {cache.scales: [per_channel, per_tensor]}
        v_per_channel: {cache.scales: [per_tensor, per_channel]}
      dtype: *dtypes
    deal:
      cache: {growing: {}, fixed: {cache.mode: static}, shared: {cache: {mode: static, shared: true}}}

  - id: quantised-ties
    why: With a scale that is a power of two, many 16-bit numbers lie halfway between two codes, and go to the even one.
    cache: {mode: static, shared: true}
    data: {values: dense}
    past: [3]
    steps: [{new: [40]}]
    matrix:
      codes:
        int8: {cache.dtype: int8, inputs: {k_scale: {fill: 0.03125}, v_scale: {fill: 0.015625}}}
        int4: {cache.dtype: int4, inputs: {k_scale: {fill: 0.5}, v_scale: {fill: 0.25}}}
        float8: {cache.dtype: float8, inputs: {k_scale: {fill: 0.0078125}, v_scale: {fill: 0.00390625}}}
      dtype: *dtypes

  - id: exact-ties
    why: The same for float32 activations, which never fall on a tie by chance.
    dtype: float32
    cache: {mode: static}
    past: [3]
    steps: [{new: [1], inputs: {key: {fill: 1.25}, value: {fill: -0.25}}}]
    inputs: {k_scale: {fill: 0.5}, v_scale: {fill: 0.5}}
    matrix: {cache.dtype: [int8, int4]}

  - id: eviction
    why: A cache larger than its window drops a whole stride at a time, however the tokens arrive.
    attributes: {local_window_size: 8, do_rotary: 1}
    cache: {mode: windowed, shared: true}
    matrix:
      cache.capacity: [8, 9, 13]
      steps:
        decodes: {past: [6, 0], steps: [{new: [1, 1], repeat: 15}]}
        chunks: {steps: [{new: [5]}, {new: [4]}, {new: [30]}, {new: [2]}, {new: [1]}]}
        ragged: {inputs.query_seqlens: {}, steps: [{new: [20, 3]}, {new: [0, 9]}, {new: [4, 1]}]}
      dtype: *dtypes

  - id: windowed-rollback
    why: Undoing tokens is exact as long as no eviction lies between.
    attributes: {local_window_size: 8}
    cache: {mode: windowed, capacity: 16}
    past: [18]
    steps: [{new: [4]}, {new: [2], undo: [3]}, {new: [1]}]
    matrix: {cache.shared: [true, false], dtype: [float32, float16]}

  - id: borrowed-cache
    why: Zero-length K and V with rotary turn only Q, and need no present.
    attributes: {do_rotary: 1}
    past: [21]
    steps: [{new: [1], append: false}, {new: [5], append: false}]
    matrix:
      outputs: {present: {}, no_present: {graph.omit: [present_key, present_value]}}
      dtype: *dtypes

  - id: replay
    why: A captured decode is replayed at rising and falling lengths, across tile edges.
    cache: {mode: static, shared: true, capacity: 300}
    graph: {capture: true}
    past: [254, 3]
    steps: [{new: [1, 1], repeat: 3}, {new: [1, 1], undo: [194, 0], repeat: 1}, {new: [1, 1], repeat: 2}]
    matrix:
      feature:
        plain: {}
        rotary: {attributes.do_rotary: 1, graph.packed_qkv: true}
        position_ids: {attributes.do_rotary: 1, inputs.position_ids: {}}
        window: {attributes.local_window_size: 40}
        softcap: {attributes.softcap: 2}
        sink: {inputs.head_sink: {}}
        bias: {inputs.attention_bias: {}}
        qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
        int8: {cache.dtype: int8}
        int4: {cache.dtype: int4}
        query_seqlens: {inputs.query_seqlens: {}}
        windowed: {attributes.local_window_size: 32, cache: {mode: windowed, capacity: 32},
                   past: [30, 70], steps: [{new: [1, 1], repeat: 5}]}
      dtype: [float16, bfloat16]
