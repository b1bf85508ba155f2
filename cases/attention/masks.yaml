# attn_mask. The nulls of a mask's `shape` count from the right of (batch, heads, queries, keys).
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
inputs: {attn_mask: {}}
cases:
  - id: attention-mask
    why: Every legal rank and broadcast. Batch, heads and queries are equally many, so a mix-up is not refused.
    past: [3, 3, 3, 3]
    steps: [{new: [4, 4, 4, 4]}, {new: [1, 1, 1, 1]}]
    matrix:
      kind: &kinds {bool: {inputs.attn_mask.dtype: bool}, additive: {}}
      shape: &shapes
        T: {inputs.attn_mask.shape: [null]}
        ST: {inputs.attn_mask.shape: [null, null]}
        1T: {inputs.attn_mask.shape: [1, null]}
        NST: {inputs.attn_mask.shape: [null, null, null]}
        1ST: {inputs.attn_mask.shape: [1, null, null]}
        N1T: {inputs.attn_mask.shape: [null, 1, null]}
        11T: {inputs.attn_mask.shape: [1, 1, null]}
        BNST: {}
        B1ST: {inputs.attn_mask.shape: [null, 1, null, null]}
        1NST: {inputs.attn_mask.shape: [1, null, null, null]}
        11ST: {inputs.attn_mask.shape: [1, 1, null, null]}
        BN1T: {inputs.attn_mask.shape: [null, null, 1, null]}
        B11T: {inputs.attn_mask.shape: [null, 1, 1, null]}
        1N1T: {inputs.attn_mask.shape: [1, null, 1, null]}
        111T: {inputs.attn_mask.shape: [1, 1, 1, null]}
      causal: &causal {alone: {}, causal: {attributes.is_causal: 1}}
      cache: &caches
        growing: {}
        static: {cache.mode: static, past: [3, 0, 9, 5]}
        none: {cache.mode: none, past: null, steps: [{new: [7, 7, 7, 7], rows: 4}]}
    deal:
      dtype: [float32, float16]
      graph.rank: [4, 3]

  - id: attention-mask-uneven
    why: The same shapes where no two axes are alike, in the newest version too.
    heads: {query: 6}
    past: [9, 9]
    steps: [{new: [5, 5]}]
    matrix:
      kind: *kinds
      shape: *shapes
      version: {opset_24: {graph.opset: 24}, opset_25: {graph.opset: 25}}
    deal:
      causal: *causal
      dtype: [float32, float16, bfloat16, float64]

  - id: attention-mask-per-head
    why: A mask of rank 3 has one matrix for each head, also when the batch is as large.
    steps: [{new: [5, 5, 5, 5]}]
    inputs: {attn_mask: {shape: [null, null, null]}}
    matrix: {kind: *kinds, dtype: [bfloat16, float64]}

  - id: attention-mask-decode
    why: With one query, the masks that have one row need no broadcast over queries.
    past: [40, 40, 40]
    steps: [{new: [1, 1, 1]}]
    attributes: {is_causal: 1}
    matrix:
      kind: *kinds
      shape: {ST: {inputs.attn_mask.shape: [null, null]}, NST: {inputs.attn_mask.shape: [null, null, null]},
              B1ST: {inputs.attn_mask.shape: [null, 1, null, null]}, BNST: {}}
      dtype: &types [float32, float16, bfloat16]

  - id: attention-mask-one-column
    why: A last axis of 1 stands for every key at opset 23. From 24 it is short, and shows key 0 alone.
    past: [4, 4]
    steps: [{new: [3, 3]}]
    matrix:
      graph.opset: [23, 24, 25]
      mask:
        bool: {inputs.attn_mask: {values: [[true], [false], [true]]}}
        additive: {inputs.attn_mask: {values: [[0.5], [-.inf], [-2]]}}
        smallest: {inputs.attn_mask: {values: [true]}}
      dtype: [float32, float16]
    idle: [mask, bias, bidirectional]

  - id: attention-mask-scalar
    why: One number broadcasts to everything.
    graph: {opset: 23}
    attributes: {is_causal: 1}
    steps: [{new: [5]}]
    idle: [mask, bias]
    matrix:
      mask: {bool: {inputs.attn_mask.values: true}, additive: {inputs.attn_mask.values: -1.5}}
      dtype: [float32, float16]

  - id: attention-mask-short
    why: From opset 24, the keys beyond a mask's last column are hidden.
    data: {mask: {short: true}}
    past: [3, 3, 3, 3]
    steps: [{new: [9, 9, 9, 9]}]
    matrix:
      kind: *kinds
      cache: *caches
      causal: *causal
      graph.opset: [24, 25]
      shape: {ST: {inputs.attn_mask.shape: [null, null]}, BNST: {}}
    deal: {dtype: *types, graph.rank: [4, 3]}

  - id: attention-empty-rows
    why: A query that sees no key gives zeros, not NaN and not the mean of V.
    links: [https://github.com/onnx/onnx/pull/8068]
    data: {mask: {empty_rows: true}}
    past: [3, 3, 3, 3]
    steps: [{new: [6, 6, 6, 6]}, {new: [1, 1, 1, 1]}]
    matrix:
      kind: *kinds
      cache: *caches
      causal: *causal
      dtype: [float32, float16, bfloat16, float64]
    deal:
      graph.rank: [4, 3]
      shape: {B1ST: {inputs.attn_mask.shape: [null, 1, null, null]}, BNST: {}}

  - id: attention-left-padding
    why: Padding hides whole tiles, and under a causal mask the first queries see nothing, though no row of the mask is empty.
    inputs: {attn_mask: {shape: [null, 1, null, null]}}
    attributes: {is_causal: 1}
    data: {mask: {pattern: padding, empty_rows: true}}
    heads: {query: 2, kv: 1}
    matrix:
      kind: *kinds
      lengths:
        short: {steps: [{new: [7, 7]}, {new: [1, 1]}]}
        tiles: {steps: [{new: [300, 300]}, {new: [1, 1]}]}
      dtype: *types

  - id: attention-hidden-tiles
    why: An online softmax must survive tiles in which every key is hidden.
    inputs: {attn_mask: {shape: [null, 1, null, null]}}
    data: {mask: {pattern: padding}}
    past: [1500, 1500]
    steps: [{new: [3, 3]}, {new: [1, 1]}]
    matrix: {kind: *kinds, dtype: *types}

  - id: attention-mask-lowest
    why: Models hide keys with the type's lowest number. Two of those must not add up to an empty row or to NaN.
    inputs: {attn_mask: {shape: [null, 1, null, null]}}
    data: {mask: {lowest: true}}
    steps: [{new: [20, 20]}, {new: [1, 1]}]
    matrix:
      data.mask.pattern: [random, padding]
      causal: *causal
      dtype: *types

  - id: attention-mask-finite
    why: Only minus infinity empties a row. A large number added to all of its keys changes nothing.
    dtype: float32
    steps: [{new: [3]}]
    idle: [bias]
    matrix:
      row:
        minus_1000: {inputs.attn_mask.values: [[0, 0, 0], [-1000, -1000, -1000], [0, -1000, 0]]}
        minus_10000: {inputs.attn_mask.values: [[0, 0, 0], [-10000, -10000, -10000], [-10000, -.inf, -10001]]}
        plus_1000: {inputs.attn_mask.values: [[1000, 1000, 1000], [0, 1000, 1001], [0, 0, 0]]}
      causal: *causal
      graph.opset: [23, 24, 25]

  - id: attention-mask-zero-one
    why: A float mask of zeros and ones is added. It is no boolean mask.
    steps: [{new: [3]}]
    inputs: {attn_mask: {values: [[1, 0, 0], [0, 0, 0], [0, 1, 1]]}}
    matrix: {dtype: *types}

  - id: attention-mask-integer
    why: The schema lists integer types and does not explain them. The function body adds them as numbers.
    level: advisory
    dtype: float32
    steps: [{new: [6]}]
    matrix: {inputs.attn_mask.dtype: [int8, int16, int32, int64, uint8, uint16, uint32, uint64]}

  - id: attention-mask-type
    why: The prose wants a float mask of Q's type, and the type constraint allows any.
    expect: {error: true, optional: true}
    steps: [{new: [6]}]
    matrix:
      types:
        float16_float32: {inputs.attn_mask.dtype: float32}
        float32_float16: {dtype: float32, inputs.attn_mask.dtype: float16}
        float32_float64: {dtype: float32, inputs.attn_mask.dtype: float64}
      causal: *causal
