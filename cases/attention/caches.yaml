# The three forms of cache. Each puts the first query at another position.
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
attributes: {is_causal: 1}
cases:
  - id: attention-no-cache
    why: Without a cache the first query lines up with the first key, whatever the two lengths.
    cache: {mode: none}
    matrix:
      lengths:
        q1_k1: {steps: [{new: [1]}]}
        q1_k9: {steps: [{new: [9], rows: 1}]}
        q2_k6: {steps: [{new: [6], rows: 2}]}
        q6_k2: {steps: [{new: [2], rows: 6}]}
        q5_k1: {steps: [{new: [1, 1], rows: 5}]}
        q70_k200: {steps: [{new: [200, 200], rows: 70}]}
        q200_k70: {steps: [{new: [70], rows: 200}]}
      mask: &masks {causal: {}, unmasked: {attributes.is_causal: 0}}
      dtype: &types [float32, float16, bfloat16]
    deal: {graph.rank: [4, 3], graph.opset: [23, 24]}
    exclude: {one key leaves nothing to mask: [unmasked, [q1_k1, q5_k1]]}

  - id: attention-past
    why: After a past of P keys the first query sits at P, even if K is longer or shorter than Q.
    matrix:
      lengths:
        p0_q2_k6: {steps: [{new: [6], rows: 2}]}
        p1_q2_k2: {past: [1], steps: [{new: [2]}]}
        p5_q1_k4: {past: [5], steps: [{new: [4], rows: 1}]}
        p5_q2_k4: {past: [5, 5], steps: [{new: [4, 4], rows: 2}]}
        p5_q4_k2: {past: [5, 5], steps: [{new: [2, 2], rows: 4}]}
        p130_q70_k70: {past: [130], steps: [{new: [70]}]}
        p130_q20_k70: {past: [130], steps: [{new: [70], rows: 20}]}
        p130_q70_k20: {past: [130], steps: [{new: [20], rows: 70}]}
      mask: *masks
      dtype: *types
    deal: {graph.rank: [4, 3], graph.opset: [23, 24]}

  - id: attention-nonpad
    why: With lengths, each entry's last query lines up with its last real key, and later rows are hidden.
    cache: {mode: static}
    matrix:
      lengths:
        q2_l4: {past: [2], steps: [{new: [2]}], cache.capacity: 6}
        full: {past: [5], steps: [{new: [3]}], cache.capacity: 8}
        prompt: {steps: [{new: [7, 7]}]}
        ragged_decode: {past: [0, 17, 4], steps: [{new: [1, 1, 1]}]}
        ragged_chunk: {past: [9, 0, 30], steps: [{new: [4, 4, 4]}]}
        left_padded_prompt: {steps: [{new: [2, 7, 5]}]}
        more_queries_than_rows: {steps: [{new: [3, 4], rows: 9}], cache.capacity: 4}
        empty_entry: {past: [0, 6], steps: [{new: [0, 2]}]}
        roomy: {past: [200, 3], steps: [{new: [70, 70]}], cache.capacity: 1024}
        tiles_before_the_first_key: {steps: [{new: [9, 150]}]}
      mask: *masks
      dtype: *types
    deal: {graph.rank: [4, 3]}
    exclude: {one token has no future: [ragged_decode, unmasked]}

  - id: attention-offsets-25
    why: Version 25 keeps the positions of all three forms.
    graph: {opset: 25}
    matrix:
      lengths:
        more_keys: {cache.mode: none, steps: [{new: [6], rows: 2}]}
        fewer_keys: {cache.mode: none, steps: [{new: [2], rows: 6}]}
        one_query: {past: [5], steps: [{new: [4], rows: 1}]}
        past_more_keys: {past: [5, 5], steps: [{new: [4, 4], rows: 2}]}
        past_fewer_keys: {past: [5, 5], steps: [{new: [2, 2], rows: 4}]}
        ragged: {cache.mode: static, past: [9, 0, 30], steps: [{new: [4, 2, 4]}]}
      graph.rank: [4, 3]
      dtype: [float32, float16, float64]

  - id: attention-present-without-past
    why: A prompt's model has no past inputs, and returns K and V in the cache's layout.
    links: [https://github.com/microsoft/onnxruntime/issues/26262]
    cache: {mode: none}
    graph: {outputs: [present_key, present_value]}
    steps: [{new: [6, 6]}]
    matrix: {graph.rank: [4, 3], dtype: *types}

  - id: attention-past-without-present
    why: The schema wants the present beside a past. A runtime that does without must still read the past.
    graph: {omit: [present_key, present_value]}
    past: [5, 5]
    steps: [{new: [2, 2]}]
    expect: {error: true, optional: true}
    matrix: {graph.rank: [4, 3], dtype: [float32, float16]}

  - id: attention-no-new-keys
    why: Cross attention on a finished cache. The schema neither allows nor forbids a K of length 0.
    past: [9]
    steps: [{new: [2], append: false}]
    expect: {error: true, optional: true}
    matrix: {graph.rank: [4, 3], dtype: [float32, float16]}

  - id: attention-generation
    why: Many decodes across tile edges, with drafts that are partly taken back.
    steps: [{new: [58]}, {new: [1], repeat: 8}, {new: [5]}, {new: [4], undo: [3]}, {new: [1], undo: [4]}]
    matrix:
      cache: {growing: {}, static: {cache.mode: static}}
      dtype: *types

  - id: attention-unused-rows
    why: Rows beyond a length may never have been written. The function body multiplies them by 0, so NaN spreads there.
    level: advisory
    cache: {mode: static}
    past: [3, 40]
    steps: [{new: [4, 4]}, {new: [1, 1]}]
    matrix: {data.unused: [nan, infinity], dtype: [float32, float16]}
