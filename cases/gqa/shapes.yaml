# Lengths and head layouts at which kernels change tile, split or template.
op: GroupQueryAttention
dtype: float16
heads: {query: 4, kv: 2, size: 64}
cases:
  - id: prompt-length
    why: The last tile of queries and of keys is full, short by one, or holds one.
    matrix:
      length: {s1: {steps: [{new: [1]}]}, s2: {steps: [{new: [2]}]}, s63: {steps: [{new: [63]}]},
               s64: {steps: [{new: [64]}]}, s65: {steps: [{new: [65]}]}, s127: {steps: [{new: [127]}]},
               s128: {steps: [{new: [128]}]}, s129: {steps: [{new: [129]}]}, s257: {steps: [{new: [257]}]}}
      dtype: &dtypes [float32, float16, bfloat16]

  - id: long-prompt
    why: Whole tiles are masked, and may be skipped.
    heads: {query: 2, kv: 1}
    matrix:
      kind:
        causal: {steps: [{new: [1030]}]}
        window: {steps: [{new: [530]}], attributes: {local_window_size: 130, do_rotary: 1}}
        bidirectional: {steps: [{new: [300, 129]}], attributes.causal: 0}
        bias: {steps: [{new: [270]}], inputs.attention_bias: {}, attributes.softcap: 2}
        chunk: {past: [700], steps: [{new: [200]}], inputs.head_sink: {}}
      dtype: *dtypes

  - id: decode-length
    why: Three decodes that cross an edge at which the keys are split.
    heads: {query: 8, size: 128}
    cache: {mode: static, shared: true}
    steps: [{new: [1], repeat: 3}]
    matrix:
      past: [[254], [510], [1022], [2046], [4094]]
      dtype: *dtypes

  - id: long-decode
    why: Each feature once more, where the keys are split and the parts merged.
    heads: {query: 8}
    past: [2100, 700]
    steps: [{new: [1, 1]}]
    cache: {mode: static, shared: true}
    matrix:
      feature:
        growing: {cache: {mode: growing, shared: false}}
        rotary: {attributes.do_rotary: 1}
        window: {attributes.local_window_size: 1024}
        windowed: {attributes.local_window_size: 512, cache.mode: windowed}
        softcap: {attributes.softcap: 2}
        sink: {inputs.head_sink: {}}
        bias: {inputs.attention_bias: {}}
        int8: {cache: {dtype: int8, scales: per_channel}}
        float8: {cache.dtype: float8}
      dtype: *dtypes

  - id: far-decode
    why: Lengths and positions that fit neither 8 bits nor a 16-bit float.
    heads: {query: 4, kv: 1, size: 128}
    attributes: {do_rotary: 1}
    cache: {mode: static, shared: true}
    past: [8200]
    steps: [{new: [1]}, {new: [3]}]
    matrix: {dtype: *dtypes}

  - id: far-window
    why: A position past 65,535, on a cache that holds only the window.
    heads: {size: 32}
    attributes: {do_rotary: 1, local_window_size: 64}
    cache: {mode: windowed, shared: true}
    past: [66000]
    steps: [{new: [1]}]
    matrix: {dtype: *dtypes}

  - id: head-size
    why: Each size has a kernel of its own, or is padded to the next.
    cache: {mode: static, shared: true}
    steps: [{new: [19]}, {new: [1]}]
    data: {values: dense}
    matrix:
      heads.size: [8, 16, 24, 32, 40, 48, 72, 80, 96, 112, 128, 160, 192, 224, 256, 320, 512]
      dtype: *dtypes

  - id: head-size-split
    why: When the keys are split, each part's output is padded too, and must not reach into the next one.
    cache: {mode: static, shared: true}
    past: [600]
    steps: [{new: [1]}, {new: [3]}]
    data: {values: dense}
    matrix:
      heads.size: [8, 40, 72, 104, 136, 160, 168, 200, 224, 248, 320]
      dtype: *dtypes

  - id: sink-without-splits
    why: So many heads fill any GPU, so that a sink meets several tiles of keys that are not split.
    heads: {query: 32, kv: 32, size: 192}
    inputs: {query: {mean: -0.55}, key: {mean: 0.55}}   # logits near -4, beside which a logit of 0 counts
    matrix:
      logit: {sink: {inputs.head_sink.mean: -4}, smooth: {attributes.smooth_softmax: 1}}
      step:
        prompt: {heads.kv: 4, steps: [{new: [66, 66, 65, 66, 2]}]}
        decode:
          cache: {mode: static, shared: true}
          past: [64, 65, 66, 64, 3, 66, 65, 64, 66, 65]
          steps: [{new: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}]

  - id: head-groups
    why: From one query head for each KV head to one KV head for all.
    cache: {mode: static, shared: true}
    steps: [{new: [9, 5]}, {new: [1, 1]}]
    matrix:
      heads:
        one: {heads: {query: 1, kv: 1}}
        multi_query: {heads: {query: 71, kv: 1}}
        by_3: {heads: {query: 6, kv: 2}}
        by_5: {heads: {query: 40, kv: 8, size: 128}}
        by_6: {heads: {query: 12, kv: 2, size: 128}}
        by_7: {heads: {query: 28, kv: 4, size: 128}}
        phi2: {heads: {query: 32, kv: 32, size: 80, rotary: 32}, attributes.do_rotary: 1}
        phi3: {heads: {query: 32, kv: 32, size: 96}, attributes.do_rotary: 1}
        phi4_mini: {heads: {query: 24, kv: 8, size: 128, rotary: 96}, attributes.do_rotary: 1}
        mistral: {heads: {query: 32, kv: 8, size: 128}, attributes.local_window_size: 4}
        llama3_70b: {heads: {query: 64, kv: 8, size: 128}}
      dtype: *dtypes

  - id: wide-batch
    why: More entries than a warp has threads, each with its own length.
    heads: {size: 32}
    cache: {mode: static, shared: true}
    past: [3, 40, 0, 17, 31, 32, 33, 8, 1, 22, 15, 16, 9, 5, 38, 27, 2, 11, 19, 36, 7, 25, 30, 13, 4, 21, 34, 6, 28, 12, 39, 10, 18, 24]
    steps: [{new: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}]
    matrix: {dtype: *dtypes}

  - id: window-size
    why: A window of one key, one that ends on a tile edge, and ones as long as the sequence.
    steps: [{new: [64]}, {new: [1], repeat: 2}]
    cache: {mode: static, shared: true}
    matrix:
      attributes.local_window_size: [1, 2, 16, 32, 33, 63, 64, 65]
      dtype: *dtypes

  - id: wide-window
    why: A window of several tiles that ends inside one, so that a kernel skips whole tiles and masks the next.
    heads: {query: 2, kv: 1}
    cache: {mode: static, shared: true}
    matrix:
      attributes.local_window_size: [129, 191, 255, 257, 300, 513, 577]
      step:
        prompt: {steps: [{new: [790]}]}
        chunk: {past: [650], steps: [{new: [140]}]}
        decode: {past: [767, 640], steps: [{new: [1, 1], repeat: 2}]}

  - id: beyond-the-classes
    why: Each feature once more, at twice the largest class of rows, keys or batch in sizes.yaml, and more.
    heads: {query: 2, kv: 1}
    cache: {mode: static, shared: true}
    matrix:
      feature:
        plain: {}
        float32: {dtype: float32}
        bfloat16: {dtype: bfloat16}
        rotary: {attributes: {do_rotary: 1, scale: 0.15}, graph.packed_qkv: true}
        position_ids: {attributes: {do_rotary: 1, rotary_interleaved: 1}, heads.rotary: 32, inputs.position_ids: {}}
        qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
        softcap: {attributes.softcap: 2}
        window: {attributes.local_window_size: 21}
        bidirectional: {attributes.causal: 0}
        bias: {inputs.attention_bias: {}}
        sink: {inputs.head_sink: {}}
        int8: {cache: {dtype: int8, scales: per_channel}}
      size:
        prompt_650: {ragged.new: 650}
        chunk_520: {ragged: {past: 70, new: 520}}
        prompts_130: {ragged: {batch: 130, new: 24}}
        decodes_130: {ragged: {batch: 130, past: 70}}
        past_16k: {ragged.past: 16500}
    exclude: {one token has no future: [bidirectional, [decodes_130, past_16k]]}
