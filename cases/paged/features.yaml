# Each feature alone, on a batch that mixes prompts, chunks and decodes. Blocks are always shuffled.
op: PagedAttention
heads: {query: 8, kv: 2, size: 64}
past: [0, 21, 31]
steps: [{new: [17, 5, 1]}, {new: [1, 1, 1], repeat: 2}]
matrix:
  dtype:
    float16: {dtype: float16, tags: [smoke]}
    bfloat16: {dtype: bfloat16}
cases:
  - id: paged
    why: Causal attention through a block table. Every slot that no token writes must stay as it is.
    matrix: &bfloat16_in_smoke {dtype: {bfloat16: {tags: [smoke]}}}
  - id: paged-dense-values
    why: Every channel of every value takes part in the sums.
    data: {values: dense}
  - id: paged-large-blocks
    why: Blocks of 256 reach other kernels than blocks of 16.
    matrix: *bfloat16_in_smoke
    cache: {block_size: 256}
    past: [0, 254, 300]
  - id: paged-packed
    why: Q, K and V arrive in one tensor.
    graph: {packed_qkv: true}
  - id: paged-rotary
    why: Each token turns by its position in its own sequence.
    matrix: *bfloat16_in_smoke
    attributes: {do_rotary: 1}
  - id: paged-rotary-offset
    why: Rotary covers channels 16 to 47, in neighbouring pairs.
    heads: {rotary: 32}
    attributes: {do_rotary: 1, rotary_offset: 16, rotary_interleaved: 1}
  - id: paged-scale
    why: The given scale replaces the default.
    attributes: {scale: 0.2}
  - id: paged-softcap
    why: A cap of 2 bends most logits.
    attributes: {softcap: 2}
  - id: paged-window
    why: A window of W is W keys, and blocks left of it may be evicted.
    matrix: *bfloat16_in_smoke
    attributes: {local_window_size: 7}
    cache: {unmapped: [trailing, evicted]}
  - id: paged-bidirectional
    why: With is_causal=0 a token sees the later ones of its own sequence.
    attributes: {is_causal: 0}
  - id: paged-sink
    why: One more logit for each query head.
    matrix: *bfloat16_in_smoke
    inputs: {head_sink: {}}
    cache: {block_size: 256}
  - id: paged-qk-norm
    why: RMS norm on each head, with an epsilon large enough to count.
    inputs: {q_norm_weight: {}, k_norm_weight: {}}
    attributes: {qk_norm_epsilon: 0.5}
  - id: paged-int8
    why: New tokens are read back as codes, on a prompt too.
    matrix: *bfloat16_in_smoke
    cache: {dtype: int8}
    attributes: {k_cache_dtype: int8, v_cache_dtype: int8}
  - id: paged-int4
    why: Two codes to a byte.
    cache: {dtype: int4, scales: per_channel}
  - id: paged-float8
    why: Codes are clamped to 448 before they are converted.
    cache: {dtype: float8}
  - id: paged-slot-mapping
    why: It steers the writes only. A token whose write is skipped reads what its slot held.
    inputs: {slot_mapping: {}}
  - id: paged-metadata
    why: Bounds on the lengths choose the kernel, and never change the result.
    inputs: {attention_metadata: {}}
  - id: paged-shared-blocks
    why: Sequences with a common prefix read the same blocks.
    cache: {prefix: 2}
    past: [32, 40, 63]
  - id: paged-latent
    why: One cache, whose first channels are the values.
    matrix: *bfloat16_in_smoke
    heads: {kv: 1, size: 96, rotary: 32}
    attributes: {kv_cache_layout: LATENT, v_head_size: 64, rotary_offset: 64, do_rotary: 1, scale: 0.11}
  - id: paged-no-outputs
    why: The caches change in place, whether or not the graph declares them as outputs.
    graph: {omit: [key_cache_out, value_cache_out]}
  - id: paged-bad-block
    why: An id beyond the pool, in a column that nothing needs, is harmless.
    past: [20]
    steps: [{new: [2]}]
    cache: {blocks: 4}
    inputs: {block_table: {values: [[3, 1, 4]]}}
