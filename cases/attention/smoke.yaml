# A few small cases that between them use every feature of Attention, for slow providers.
op: Attention
dtype: float16
heads: {query: 4, kv: 2, size: 32}
attributes: {is_causal: 1}
tags: [smoke]
steps: [{new: [6, 6]}, {new: [1, 1]}]
cases:
  - id: attention-smoke
    why: Between them, these use every feature of the operator.
    matrix:
      form:
        past: {steps: [{new: [6]}, {new: [3]}, {new: [1]}], dtype: float32}
        bfloat16: {dtype: bfloat16, graph.rank: 3}
        top_left: {cache.mode: none, steps: [{new: [7], rows: 3}, {new: [3], rows: 7}], attributes.scale: 0.3}
        present: {cache.mode: none, graph: {rank: 3, outputs: [present_key, present_value]}, heads.value: 16}
        lengths: {cache.mode: static, steps: [{new: [6, 3]}, {new: [1, 1]}]}
        lengths_bfloat16: {dtype: bfloat16, cache.mode: static, past: [9, 2], attributes.softcap: 2}
        bool: {inputs.attn_mask: {dtype: bool, shape: [null, null, null]}, data.mask.empty_rows: true, attributes.is_causal: 0}
        softcap: {inputs.attn_mask.shape: [null, null], attributes: {softcap: 1, is_causal: 0}, dtype: float32}
        lowest: {inputs.attn_mask.shape: [null, 1, null, null], data.mask.lowest: true, dtype: bfloat16}
        one_row: {inputs.attn_mask: {dtype: bool, shape: [null]}, past: [5, 5]}
        scalar: {inputs.attn_mask.values: true, idle: [mask]}
        short: {inputs.attn_mask: {}, data.mask.short: true, attributes.is_causal: 0}
        window: {attributes: {left_window_size: 2, right_window_size: 1, is_causal: 0}}
        raw: {attributes: {qk_matmul_output_mode: 0, softcap: 2}, dtype: float32}
        capped: {attributes: {qk_matmul_output_mode: 1, softcap: 2}, dtype: float64}
        biased: {attributes.qk_matmul_output_mode: 2, dtype: float32}
        weights: {attributes: {qk_matmul_output_mode: 3, softmax_precision: 1}}
        block:
          graph: {rotary: true, projections: true}
          cache: {mode: static, scatter: linear, shared: true}
          dtype: float32
        ring:
          graph: {rotary: true, optimise: false}
          attributes: {axis: 1, interleaved: 1}
          cache: {mode: static, scatter: circular, capacity: 6}
        other_types:
          inputs: {V: {dtype: float32}, attn_mask: {dtype: float32}}
          expect: {error: true, optional: true}
        integers: {inputs.attn_mask.dtype: int32, level: advisory}
        uneven_groups: {heads.query: 3, expect.error: true, tags: [smoke, rejection]}
