# What serving kernels take, and no ONNX operator can state.
op: Kernel
heads: {query: 8, kv: 2, size: 64}
matrix:
  dtype: [float16, bfloat16, float32]
  phase:
    prompt: {steps: [{new: [70, 70, 70]}]}
    chunk: {past: [150, 150, 150], steps: [{new: [9, 9, 9]}]}
    decode: {past: [300, 300, 300], steps: [{new: [1, 1, 1], repeat: 2}]}
cases:
  - id: kernel-scales
    why: A scale must follow its sequence, its token or its block of channels.
    matrix:
      cache.dtype: [int8, int4, float8, e5m2, float4]
      cache.scales: [per_tensor, per_sequence, per_token, per_block]
    exclude: {other files have these: [per_tensor, [int8, float8]]}

  - id: kernel-float8-per-sequence
    why: FlashAttention 3 takes a scale for each sequence and KV head, with float8 queries.
    cache: {dtype: float8, scales: per_sequence}
    inputs: {q_scale: {}}

  - id: kernel-top-k
    why: Each query sees a list of keys, in no order, with -1 for none.
    matrix:
      attributes.top_k: [5, 40]
      feature:
        plain: {}
        sink: {inputs.sink: {}}
        latent: {heads: {kv: 1, value: 32}, attributes.latent: 1}

  - id: kernel-broadcast
    why: A mask or a bias with a size of 1 on an axis has a stride of 0 there.
    matrix:
      table: {mask: {inputs.mask: {}}, bias: {inputs.bias: {}}}
      attributes.broadcast: [batch, heads, queries, all]
    attributes: {causal: 0}
    idle: [bidirectional]

  - id: kernel-expanded
    why: K and V have a stride of 0 along the batch, and along the heads if there is one.
    attributes: {layout: expanded}
    matrix:
      heads.kv: [1, 2]
      phase:
        prompt: {past: [70, 70, 70], steps: [{new: [70, 70, 70], append: false}]}
        decode: {past: [300, 300, 300], steps: [{new: [1, 1, 1], append: false}]}

  - id: kernel-replanned
    why: A plan is made once for a batch, and must hold nothing of the first layer's tensors.
    attributes: {replanned: 1}
    matrix:
      feature: {plain: {}, window: {attributes.window: 37}}
