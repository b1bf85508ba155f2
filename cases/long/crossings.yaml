# Sizes that are large on several axes at once, with the heads of real models. Run them with `-m long`, on a GPU.
dtype: float16
why: A kernel may choose its path by three or four sizes together, and its offsets grow with their product.
tags: [long, sizes]
matrix:
  features:
    plain: {cache: {mode: static, shared: true}}
    softcap: {dtype: bfloat16, attributes: {softcap: 2, do_rotary: 1, local_window_size: 4099}}
    int8: {cache: {mode: static, shared: true, dtype: int8}, attributes.do_rotary: 1}
    paged: {op: PagedAttention, cache.block_size: 256, inputs.attention_metadata: {}}
    paged_sink: {op: PagedAttention, cache.block_size: 256, inputs.head_sink: {}, attributes.local_window_size: 2050}
cover:
  heads.size: [80, 128, 192, 256]
  group:
    group_5: {heads: {query: 20, kv: 4}}
    group_8: {heads: {query: 32, kv: 4}}
    group_12: {heads: {query: 24, kv: 2}}
cases:
  - id: crossed-prompt
    cover:
      lengths:
        rows_8193: {ragged: {new: [8193, 8300]}}
        batch_3_rows_4100: {ragged: {batch: 3, new: [4200, 4353]}}
    exclude: {the widest heads take too long at these lengths: [[size_192, size_256], rows_8193]}

  - id: crossed-chunk
    matrix:
      features: {plain: &batched {inputs.query_seqlens: {}}, softcap: *batched, int8: *batched}
    cover:
      lengths:
        batch_2_rows_1025_past_16k: {ragged: {batch: 2, new: [1025, 1100], past: [16384, 17000]}}
        batch_9_rows_257_past_8k: {ragged: {batch: 9, new: [257, 390], past: [8200, 8400]}}
        batch_33_drafts_past_4k: {ragged: {batch: 33, new: [3, 7, 16], past: [4200, 4400]}}

  - id: crossed-decode
    cover:
      lengths:
        batch_9_past_16k: {ragged: {batch: 9, past: [16383, 17000]}}
        batch_65_past_4k: {ragged: {batch: [65, 70], past: [4200, 4400]}}
