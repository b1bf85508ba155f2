# left_window_size and right_window_size, from opset 25.
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
cases:
  - id: attention-window
    why: Both sides count from the query's position, which each form of cache defines, with and without is_causal.
    matrix:
      window:
        left_0: {attributes: {left_window_size: 0}}
        left_3: {attributes: {left_window_size: 3}}
        right_0: {attributes: {right_window_size: 0}}
        right_2: {attributes: {right_window_size: 2}}
        own_key: {attributes: {left_window_size: 0, right_window_size: 0}}
        left_2_right_0: {attributes: {left_window_size: 2, right_window_size: 0}}
        left_4_right_1: {attributes: {left_window_size: 4, right_window_size: 1}}
        left_1_right_4: {attributes: {left_window_size: 1, right_window_size: 4}}
        causal_left_3: {attributes: {is_causal: 1, left_window_size: 3}}
        causal_right_2: {attributes: {is_causal: 1, left_window_size: 3, right_window_size: 2}}
      lengths:
        square: {cache.mode: none, steps: [{new: [9, 9]}]}
        more_keys: {cache.mode: none, steps: [{new: [14], rows: 7}]}
        fewer_keys: {cache.mode: none, steps: [{new: [7], rows: 14}]}
        past: {past: [6, 6], steps: [{new: [7, 7]}, {new: [1, 1]}]}
        past_more_keys: {past: [6], steps: [{new: [9], rows: 3}]}
        ragged: {cache.mode: static, past: [11, 0, 3], steps: [{new: [7, 4, 7]}, {new: [1, 1, 1]}]}
    deal:
      dtype: [float32, float16, bfloat16, float64]
      graph.rank: [4, 3]

  - id: attention-window-wide
    why: Windows of several tiles, whose edges lie inside a tile.
    heads: {query: 2, kv: 1}
    matrix:
      window:
        causal: {attributes: {is_causal: 1, left_window_size: 136}}
        both_sides: {attributes: {left_window_size: 70, right_window_size: 133}}
        right: {attributes: {right_window_size: 65}}
      lengths:
        prompt: {cache.mode: none, steps: [{new: [300]}]}
        chunk: {past: [500], steps: [{new: [150]}, {new: [1]}]}
        ragged: {cache.mode: static, past: [500, 20], steps: [{new: [150, 150]}, {new: [1, 1]}]}
      dtype: [float32, float16]

  - id: attention-window-lifted
    why: A side of -1, or one beyond all keys, hides nothing, and must not overflow.
    past: [5]
    steps: [{new: [6]}]
    idle: [window, window_right]
    matrix:
      window:
        minus_1: {attributes: {left_window_size: -1, right_window_size: -1}}
        all_keys: {attributes: {left_window_size: 10, right_window_size: 5}}
        int32_max: {attributes: {left_window_size: 2147483647, right_window_size: 2147483647}}
        beyond_int32: {attributes: {left_window_size: 4294967298, right_window_size: 4294967297}}
      dtype: [float32, float16]

  - id: attention-window-mask
    why: A key must be inside the window and visible in the mask.
    attributes: {left_window_size: 4, right_window_size: 2}
    past: [5, 5]
    steps: [{new: [7, 7]}]
    matrix:
      kind: {bool: {inputs.attn_mask.dtype: bool}, additive: {inputs.attn_mask: {}}}
      shape:
        T: {inputs.attn_mask.shape: [null]}
        NST: {inputs.attn_mask.shape: [null, null, null]}
        B11T: {inputs.attn_mask.shape: [null, 1, 1, null]}
        empty_rows: {data.mask.empty_rows: true}
      cache: {growing: {}, static: {cache.mode: static, past: [5, 1]}}
      causal: {alone: {}, causal: {attributes.is_causal: 1}}
    deal: {dtype: [float32, float16]}
