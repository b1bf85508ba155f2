# The tier for a GPU: the crossings of sizes.yaml for the other features and types, and real contexts.
op: Attention
dtype: float16
tags: [long]
attributes: {is_causal: 1}
cache: {mode: static}
cases:
  - id: attention-long-sizes
    why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
    ragged: {even: [new]}
    matrix:
      features:
        bfloat16: {dtype: bfloat16, graph.rank: 3}
        past: {attributes.softcap: 2, cache.mode: growing, ragged.even: [past, new]}
        block: {graph.rotary: true, cache: {scatter: linear, shared: true}}
        bool: {inputs.attn_mask: {dtype: bool, shape: [null, 1, null, null]}, data.mask.empty_rows: true}
        bias: {dtype: bfloat16, inputs.attn_mask.shape: [1, null, null, null], attributes.is_causal: 0}
        weights: {attributes.qk_matmul_output_mode: 3, heads.value: 48}
        windows:
          attributes: {is_causal: 0, left_window_size: 136, right_window_size: 3, softcap: 2, scale: 0.15}
          inputs.attn_mask: {dtype: bool, shape: [null, 1, null, null]}
    cover:
      heads.size: [64, 80, 96, 128, 160, 192, 256, 512]
      group:
        group_4: {heads: {query: 8, kv: 2}}
        group_5: {heads: {query: 10, kv: 2}}
        group_6: {heads: {query: 12, kv: 2}}
        group_12: {heads: {query: 24, kv: 2}}
        group_16: {heads: {query: 32, kv: 2}}
        group_32: {heads: {query: 64, kv: 2}}
      batch: {batch_1: {}, batch_2: {ragged.batch: [2, 3]}, batch_9: {ragged.batch: [9, 10]}, batch_33: {ragged.batch: 33}}
      rows:
        rows_1: {}
        rows_2: {ragged.new: [2, 3, 4, 5, 7]}
        rows_8: {ragged.new: [8, 9, 12, 16]}
        rows_17: {ragged.new: [17, 20, 33]}
        rows_65: {ragged.new: [65, 70]}
        rows_129: {ragged.new: [129, 140]}
        rows_257: {ragged.new: [257, 270]}
      past:
        past_0: {}
        past_1: {ragged.past: [15, 31, 64, 100]}
        past_129: {ragged.past: [200, 255, 300, 511]}
        past_1025: {ragged.past: [1150, 1300]}
        past_8193: {ragged.past: [8200, 8255, 8300]}
    exclude: {one key has nothing to weigh: [rows_1, past_0]}

  - id: attention-long-context
    why: Llama 3's heads at the lengths that it serves.
    heads: {query: 32, kv: 8, size: 128}
    matrix:
      phase:
        prompt: {cache.mode: none, steps: [{new: [4099]}]}
        top_left: {cache.mode: none, steps: [{new: [4099], rows: 1030}]}
        chunk: {cache.mode: growing, past: [15000], steps: [{new: [520]}]}
        decode: {past: [32800, 700], steps: [{new: [1, 1]}]}
        window: {attributes.left_window_size: 1023, past: [3000], steps: [{new: [1100]}]}
      dtype: [float16, bfloat16]
