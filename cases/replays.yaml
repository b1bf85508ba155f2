# A CUDA graph is captured on one side of a threshold, and replayed on the other.
why: What the host decides from the lengths is fixed at the capture, so a replay keeps a choice that no longer fits.
graph: {capture: true}
heads: {query: 8, kv: 2, size: 128}
matrix:
  dtype: [float16, bfloat16]
  operator:
    gqa: {op: GroupQueryAttention, cache: &shared {mode: static, shared: true}}
    int8: {op: GroupQueryAttention, cache: {<<: *shared, dtype: int8}}
    paged: {op: PagedAttention, cache: {unmapped: trailing}, inputs: &bounds {attention_metadata: {}}}
    large_pages: {op: PagedAttention, cache: {unmapped: trailing, block_size: 256}, inputs: *bounds}
cases:
  - id: replay-into-the-window
    matrix:
      window:
        narrow: {attributes.local_window_size: 8, past: [5], steps: [{new: [1], repeat: 6}]}
        wide: {attributes.local_window_size: 300, past: [297, 20], steps: [{new: [1, 1], repeat: 6}]}

  - id: replay-across
    matrix:
      operator:
        attention: {op: Attention, attributes.is_causal: 1, cache: {<<: *shared, scatter: linear}}
      edge:   # of a page, of a tile, and of a part when the keys are split
        keys_16: {past: [14, 2], steps: &decodes [{new: [1, 1], repeat: 4}]}
        keys_128: {past: [126, 2], steps: *decodes}
        keys_256: {past: [254, 2], steps: *decodes}
        keys_1024: {past: [1022, 2], steps: *decodes}
        keys_4096: {past: [4094, 2], steps: *decodes}
        down: {past: [4200, 2], steps: [{new: [1, 1]}, {new: [1, 1], undo: [4190, 0]}, {new: [1, 1]}]}

  - id: replay-from-the-start
    past: [1]
    steps: [{new: [1], repeat: 270}]
    matrix: {dtype: [float16]}
