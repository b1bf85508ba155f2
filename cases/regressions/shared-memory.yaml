# XQA, built for Hopper and run on sm_120, asked for 140 KB of shared memory where 99 KB exist, and decode
# failed with cudaErrorInvalidValue. These are the decodes that XQA takes. They must be right on any backend.
op: GroupQueryAttention
tags: [regression]
cache: {mode: static, shared: true}
past: [70, 17]
steps: [{new: [1, 1], repeat: 2}]
why: A kernel that does not fit the device's shared memory must give way to one that does.
matrix:
  heads.size: [64, 128, 256]
  dtype: [float16, bfloat16]
  codes: {plain: {}, int8: {cache.dtype: int8}, float8: {cache.dtype: float8}}
cases:
  - id: shared-memory-decode
    heads: {kv: 1}
    matrix: {heads.query: [1, 2, 4, 5, 8, 16, 32]}
  - id: shared-memory-replay
    heads: {query: 8, kv: 2}
    graph: {capture: true, same_as_plain: true}
    steps: [{new: [1, 1], repeat: 4}]
