# Written by `gqa-harness import` from SmolLM2-135M-Instruct, as the onnxruntime-genai 0.18.0 builder exports it.
idle: [scale]   # the exports spell out the default
cases:
- id: smollm2-default
  why: The default export takes both lengths from the attention mask.
  op: GroupQueryAttention
  dtype: float32
  heads: {query: 9, kv: 3, size: 64}
  attributes: {scale: 0.125, local_window_size: -1, softcap: 0.0, do_rotary: 1, rotary_interleaved: 0}
  steps:
  - new: [37]
  - new: [5]
  - new: [1]
    repeat: 3
  inputs:
    seqlens_k: {source: mask_sum}
    total_sequence_length:
      source: mask_shape
      shape: []
    cos_cache: {source: initializer}
    sin_cache: {source: initializer}
  graph: {packed_qkv: true}
- id: smollm2-shared
  why: The default export, with past and present in one buffer as onnxruntime-genai binds them.
  op: GroupQueryAttention
  dtype: float32
  heads: {query: 9, kv: 3, size: 64}
  attributes: {scale: 0.125, local_window_size: -1, softcap: 0.0, do_rotary: 1, rotary_interleaved: 0}
  cache: {mode: static, shared: true}
  steps:
  - new: [37]
  - new: [5]
  - new: [1]
    repeat: 3
  inputs:
    seqlens_k: {source: mask_sum}
    total_sequence_length:
      source: mask_shape
      shape: []
    cos_cache: {source: initializer}
    sin_cache: {source: initializer}
  graph: {packed_qkv: true}
- id: smollm2-graph-capture
  why: The export for graph capture computes the total on the device, as the longest row of the mask.
  op: GroupQueryAttention
  dtype: float16
  heads: {query: 9, kv: 3, size: 64}
  attributes: {scale: 0.125, local_window_size: -1, softcap: 0.0, do_rotary: 1, rotary_interleaved: 0}
  cache: {mode: static, shared: true}
  steps:
  - new: [37]
  - new: [5]
  - new: [1]
    repeat: 3
  inputs:
    seqlens_k: {source: mask_sum}
    total_sequence_length:
      source: mask_max
      shape: []
    cos_cache: {source: initializer}
    sin_cache: {source: initializer}
  graph: {packed_qkv: true}
- id: smollm2-paged
  why: The paged export feeds its lengths, with three bounds as metadata.
  op: PagedAttention
  dtype: float16
  heads: {query: 9, kv: 3, size: 64}
  attributes: {scale: 0.125, local_window_size: -1, softcap: 0.0, do_rotary: 1, rotary_interleaved: 0}
  cache: {block_size: 256}
  past: [0, 254]
  steps:
  - new: [37, 5]
  - new: [1, 5]
  - new: [1, 1]
    repeat: 3
  inputs:
    cos_cache: {source: initializer}
    sin_cache: {source: initializer}
    attention_metadata:
      shape: [3]
  graph: {packed_qkv: true}
