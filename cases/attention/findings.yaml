# The smallest inputs for what docs/findings-attention.md describes.
op: Attention
dtype: float32
heads: {query: 1, kv: 1, size: 8}
cache: {mode: none}
tags: [regression]
cases:
  # Faults that releases of ONNX Runtime or of onnx have had, and mended.
  - id: attention-two-groups
    why: Query heads 0 and 1 read KV head 0, and heads 2 and 3 read KV head 1.
    links: [https://github.com/microsoft/onnxruntime/pull/25966]
    heads: {query: 4, kv: 2}
    steps: [{new: [1]}]

  - id: attention-causal-with-lengths
    why: Two queries on four valid keys sit at positions 2 and 3.
    links: [https://github.com/microsoft/onnxruntime/issues/28904]
    attributes: {is_causal: 1}
    cache: {mode: static, capacity: 6}
    past: [2]
    steps: [{new: [2]}]

  - id: attention-one-empty-row
    why: A query that sees no key gives zeros.
    links: [https://github.com/onnx/onnx/pull/8068]
    inputs: {attn_mask: {values: [[true, true], [false, false]]}}
    steps: [{new: [2]}]

  - id: attention-cap-before-mask
    why: The cap comes first, so a key under minus infinity stays hidden.
    links: [https://github.com/microsoft/onnxruntime/pull/28379]
    attributes: {softcap: 1}
    inputs: {attn_mask: {values: [[0, -.inf]]}}
    steps: [{new: [2], rows: 1}]
    idle: [softcap]

  - id: attention-first-present
    why: A first step has no past, and still returns its cache.
    links: [https://github.com/microsoft/onnxruntime/issues/26262]
    graph: {outputs: [present_key, present_value]}
    steps: [{new: [1]}]
