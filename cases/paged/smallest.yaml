# Each optional input at its smallest legal size.
op: PagedAttention
matrix: {dtype: [float16, bfloat16]}
cases:
  - id: paged-smallest-call
    why: One head of 16 channels, one new token, and a pool and a table of one block.
    heads: {query: 1, kv: 1, size: 16}
    cache: {blocks: 1, columns: 1}
    past: [1]
    steps: [{new: [1]}]
    matrix:
      input:
        none: {heads.size: 8}
        tables: {attributes.do_rotary: 1, inputs: {cos_cache: {shape: [2, null]}, sin_cache: {shape: [2, null]}}}
        slot_mapping: {inputs.slot_mapping.values: [5]}
        sink: {inputs.head_sink: {}}
        norms: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
        one_scale: {cache.dtype: int8}
        channel_scales: {cache: {dtype: int4, scales: per_channel}}
        metadata: {inputs.attention_metadata: {}}
      cache.block_size: [16, 256]

  - id: paged-smallest-tables
    why: Rotary tables that end at the last position, and a block table that ends at the last block.
    heads: {query: 8, kv: 2, size: 64, rotary: 16}
    attributes: {do_rotary: 1}
    inputs: {cos_cache: {shape: [256, null]}, sin_cache: {shape: [256, null]}}
    past: [3, 250]
    steps: [{new: [9, 5]}, {new: [1, 1]}]
    matrix:
      blocks: {b16: {cache: {columns: 16, blocks: 17}}, b256: {cache: {block_size: 256, columns: 1, blocks: 2}}}
