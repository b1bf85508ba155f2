# Three projections, RotaryEmbedding on Q and K, then the node. ONNX Runtime's CUDA provider fuses that into one
# MatMul and `do_rotary`. If a case fails only with the optimisations on, the fusion is wrong.
op: GroupQueryAttention
heads: {query: 4, kv: 2, size: 64}
attributes: {do_rotary: 1}
graph: {rotary: true, projections: true}
inputs: {cos_cache: {source: initializer}, sin_cache: {source: initializer}}
cache: {mode: static, shared: true}
steps: [{new: [9]}, {new: [3]}, {new: [1]}]
cases:
  - id: fusable
    why: A fusion must keep all that the RotaryEmbedding nodes and the attention node were given.
    matrix:
      optimisations: {optimised: {}, unoptimised: {graph.optimise: false}}
      rotary: {contrib: {}, standard: {graph.opset: 23}}
      form:
        plain: {}
        interleaved: {attributes.rotary_interleaved: 1}
        partial: {heads.rotary: 32}
        position_ids: {inputs.position_ids: {}}
        bias: {inputs.attention_bias: {}}
        sink: {inputs.head_sink: {}}
        window: {attributes.local_window_size: 5}
        int8: {cache.dtype: int8}
        batch: {steps: [{new: [9, 4]}, {new: [1, 1]}]}
        growing: {cache: {mode: growing, shared: false}}
        no_cache: {cache: {mode: none, shared: false}, steps: [{new: [9]}]}
        float32: {dtype: float32}
