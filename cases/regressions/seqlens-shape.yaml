# Older Qwen3 exports give seqlens_k the shape [1, 1], and a stricter check broke them.
op: GroupQueryAttention
dtype: float16
heads: {query: 4, kv: 2, size: 16}
links: [https://github.com/microsoft/onnxruntime/pull/28259]
tags: [regression]
cases:
  - id: legacy-seqlens-shape
    why: Exported models have [B, 1], and ONNX Runtime takes any dimensions of 1. Each entry must get its own length.
    matrix:
      shape:
        1x1: {inputs.seqlens_k.shape: [1, 1], past: [5], steps: [{new: [1]}, {new: [3]}]}
        Bx1: {inputs.seqlens_k.shape: [3, 1], steps: &ragged [{new: [4, 7, 2]}, {new: [1, 1, 1]}]}
        1xB: {inputs.seqlens_k.shape: [1, 3], steps: *ragged}
        1xBx1: {inputs.seqlens_k.shape: [1, 3, 1], steps: *ragged}
      dtype: [float32, float16, bfloat16]

  - id: bad-seqlens-shape
    why: Up to 1.25.1 a scalar aborted the process, and an element too many was accepted.
    past: [5]
    steps: [{new: [1]}]
    matrix:
      shape:
        scalar: {inputs.seqlens_k.shape: [], expect.error: must be at least 1D}
        too_many: {inputs.seqlens_k.shape: [2], expect.error: must have batch_size}
        too_few: {past: [5, 5], steps: [{new: [1, 1]}], inputs.seqlens_k.shape: [1], expect.error: must have batch_size}
        2x2: {past: [5, 4, 3, 2], steps: [{new: [1, 1, 1, 1]}], inputs.seqlens_k.shape: [2, 2], expect.error: [unexpected shape, must be shape (batch_size)]}
