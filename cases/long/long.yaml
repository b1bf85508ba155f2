# Long context. Off by default: run it with `-m long`, on a GPU.
dtype: float16
heads: {query: 32, kv: 8, size: 128}
tags: [long]
cases:
  - id: long-prefill
    why: Hundreds of tiles of queries and of keys.
    attributes: {do_rotary: 1}
    matrix:
      size:
        8k: {steps: [{new: [8192]}], heads: {query: 16, kv: 4}}
        8k_bfloat16: {steps: [{new: [8191]}], heads: {query: 8, kv: 2}, dtype: bfloat16}
        32k: {steps: [{new: [32768]}], heads: {query: 4, kv: 1}}
        32k_window: {steps: [{new: [32769]}], heads: {query: 4, kv: 1}, attributes.local_window_size: 4096}
        32k_paged: {op: PagedAttention, steps: [{new: [32768]}], heads: {query: 4, kv: 1}, cache.block_size: 256}

  - id: every-key-counts
    why: With a thin V and even weights, the loss of any one of 131,072 keys is out of bounds.
    data: {values: thin}
    inputs: {query: {std: 0.1}}
    past: [131069]
    steps: [{new: [1], repeat: 3}]
    matrix:
      cache:
        shared: {cache: {mode: static, shared: true}}
        paged: {op: PagedAttention, cache.block_size: 256, inputs.attention_metadata: {}}

  - id: decode-128k
    why: Features at a length where the keys are split many ways.
    heads: {query: 8, kv: 2}
    cache: {mode: static, shared: true}
    past: [131071, 40000]
    steps: [{new: [1, 1]}]
    matrix:
      feature:
        rotary: {attributes.do_rotary: 1}
        bfloat16: {dtype: bfloat16}
        window: {attributes.local_window_size: 32768}
        sink: {inputs.head_sink: {}}
        softcap: {attributes.softcap: 2}
        int8: {cache.dtype: int8}
        chunk: {past: [131000], steps: [{new: [72]}]}

  - id: large-pool
    why: Block ids above 65,535.
    op: PagedAttention
    heads: {query: 8, kv: 2, size: 64}
    cache: {blocks: 100000}
    past: [30000, 0, 9000]
    steps: [{new: [1, 200, 17]}, {new: [1, 1, 1]}]

  - id: past-2-to-the-31
    why: Offsets into a cache of more than 2^31 elements overflow a 32-bit index.
    cache: {dtype: int8}
    matrix:
      cache:
        # The second entry's last head starts beyond 2^31.
        dense: {cache: {mode: static, shared: true, capacity: 1130000}, past: [900, 2000], steps: [{new: [1, 1]}]}
        paged:
          op: PagedAttention
          cache: {block_size: 256, blocks: 8300}
          inputs.block_table.values: [[8299, 5, 8250]]
          past: [700]
          steps: [{new: [1]}]
