# Lengths at and beyond what the block table can hold.
op: PagedAttention
dtype: float16
heads: {query: 8, kv: 2, size: 64}
tags: [regression]
cache: {columns: 2}
matrix:
  metadata: {plain: {}, metadata: {inputs.attention_metadata: {}}}
  blocks:   # the first sequence fills its row of the table
    b16: {cache.block_size: 16, past: [32, 9]}
    b256: {cache.block_size: 256, past: [512, 9]}
cases:
  - id: full-and-idle
    why: A full sequence is legal as long as it brings no token.
    matrix: {step: {decode: {steps: [{new: [0, 1]}]}, prefill: {steps: [{new: [0, 5]}]}}}
  - id: full-and-growing
    why: One token more is refused, or gives zeros for that sequence and leaves the other unharmed.
    expect: {error: [block_table capacity, max_num_blocks_per_seq * block_size, exceeds the KV cache capacity], optional: true}
    matrix: {step: {decode: {steps: [{new: [1, 1]}]}, prefill: {steps: [{new: [1, 5]}]}}}
  - id: negative-past
    why: So is a negative past.
    cache: {columns: 3}
    inputs: {past_seqlens: {values: [-3, 9]}}
    expect: {error: must be non-negative, optional: true}
    matrix: {step: {decode: {steps: [{new: [1, 1]}]}, prefill: {steps: [{new: [2, 5]}]}}}
  - id: bad-starts
    why: A malformed cumulative_sequence_length is refused, or at least leaves the unmapped blocks alone.
    cache: {columns: 3}
    steps: [{new: [2, 2]}]
    expect: {optional: true}
    matrix:
      starts:
        late: {inputs.cumulative_sequence_length.values: [1, 2, 4], expect.error: [must start with 0, must start at 0]}
        beyond: {inputs.cumulative_sequence_length.values: [0, 2, 9], expect.error: [end with token_count, end at token_count]}
        falling: {inputs.cumulative_sequence_length.values: [0, 7, 4], expect.error: non-decreasing}
