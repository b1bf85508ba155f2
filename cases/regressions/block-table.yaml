# -1 in a block table is legal: padding, or a block evicted left of the window. One draft of a check
# refused it. Another mapped bad ids onto block 0, and corrupted that block.
op: PagedAttention
dtype: float16
heads: {query: 8, kv: 2, size: 64}
tags: [regression]
matrix:
  metadata: {plain: {}, metadata: {inputs.attention_metadata: {}}}
  blocks:   # either way, the past ends in the third block
    b16: {cache.block_size: 16, past: [36]}
    b256: {cache.block_size: 256, past: [530]}
  step: {decode: {steps: [{new: [1]}]}, prefill: {steps: [{new: [6]}]}}
cache: {blocks: 4}
cases:
  - id: trailing-unmapped
    why: Columns past the sequence's end are padding.
    inputs: {block_table: {values: [[3, 0, 2, -1, -1]]}}
  - id: evicted-block
    why: Columns keep their meaning when a block left of the window is evicted.
    attributes: {local_window_size: 8}
    inputs: {block_table: {values: [[-1, 2, 0, -1]]}}
  - id: unmapped-visible
    why: The schema is silent, and most CUDA backends mask keys under a -1. On 1.31.0 cuDNN lost the CUDA context here.
    inputs: {block_table: {values: [[3, -1, 2]]}}
  - id: bad-block-read
    why: An id outside the pool counts as -1, and block 0 is not read in its place.
    matrix:
      dtype: [float16, bfloat16]
      block: {minus_2: {inputs.block_table.values: [[3, -2, 2]]}, pool_size: {inputs.block_table.values: [[3, 4, 2]]}}
  - id: bad-block-write
    why: A write into such a block is dropped, and block 0 stays as it is.
    matrix:
      block:
        minus_1: {inputs.block_table.values: [[3, 1, -1]]}
        minus_2: {inputs.block_table.values: [[3, 1, -2]]}
        pool_size: {inputs.block_table.values: [[3, 1, 4]]}
  - id: zero-width-table
    why: A table without columns holds no token.
    needs: [ort_checks]
    inputs: {block_table: {shape: [1, 0]}}
    expect: {error: [block_table dimension 1 must be positive, exceeds the KV cache capacity]}
  - id: bad-past-shape
    why: past_seqlens has one element for each sequence.
    expect: {error: seqlens must be shape (batch_size)}
    matrix:
      shape: {rank: {inputs.past_seqlens.shape: [1, 1]}, length: {inputs.past_seqlens.shape: [2]}}
