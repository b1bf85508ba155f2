# The smallest inputs for what docs/findings/ describes.
op: MultiHeadAttention
dtype: float32
heads: {query: 1, kv: 1, size: 8}
cache: {mode: none}
tags: [regression]
cases:
  - id: mha-past-without-present
    why: The present outputs are optional, and attention still covers the past.
    cache: {mode: growing}
    graph: {omit: [present_key, present_value]}
    past: [2]
    steps: [{new: [1]}]
