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
  - id: kernel-smoke-softmax
    why: A tree with ALiBi in float8, and its log-sum-exp.
    dtype: bfloat16
    attributes: {lse: 1}
    cache: {dtype: float8}
    inputs: {q_scale: {}, tree_mask: {}, alibi: {}}
