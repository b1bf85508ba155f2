# Between them, these use each feature that only a kernel can have.
op: Kernel
tags: [smoke]
heads: {query: 8, kv: 2, size: 64}
past: [0, 53, 100, 9]
steps: [{new: [17, 5, 1, 0]}, {new: [1, 1, 1, 1]}]
cases:
  - id: kernel-smoke-memory
    why: Odd pages in views, with NaN all round.
    attributes: {layout: spaced}
    cache: {block_size: 3}
    data: {unused: nan}
  - id: kernel-smoke-chunks
    why: Chunks, with rotary and a bias.
    attributes: {chunk: 12, do_rotary: 1}
    inputs: {bias: {}}
  - id: kernel-smoke-scales
    why: Scales and codes that change from token to token.
    matrix:
      cache:
        e5m2: {cache: {dtype: e5m2, scales: [per_sequence, per_token]}}
        float4: {cache: {dtype: float4, scales: per_block}}
  - id: kernel-smoke-top-k
    why: A list of keys for each query.
    attributes: {top_k: 12}
  - id: kernel-smoke-plan
    why: A second run on one plan, and a broadcast bias.
    past: [20, 20]
    steps: [{new: [9, 9]}]
    matrix:
      feature:
        replanned: {attributes.replanned: 1}
        broadcast: {attributes.broadcast: batch, inputs.bias: {}}
  - id: kernel-smoke-softmax
    why: A tree with ALiBi in float8, and its log-sum-exp.
    dtype: bfloat16
    attributes: {lse: 1}
    cache: {dtype: float8}
    inputs: {q_scale: {}, tree_mask: {}, alibi: {}}
