# Blocks, slots, lengths and layouts.
op: PagedAttention
heads: {query: 8, kv: 2, size: 64}
matrix: {dtype: [float16, bfloat16]}
cases:
  - id: block-size
    why: A chunk and decodes that cross the end of a block.
    past: [500, 254]
    steps: [{new: [20, 1]}, {new: [1, 1], repeat: 2}]
    matrix:
      cache.block_size: [16, 32, 64, 128, 256, 512]
      metadata: &metadata {plain: {}, metadata: {inputs.attention_metadata: {}}}

  - id: paged-head-size
    why: Each size has a kernel of its own, or is padded to the next.
    data: {values: dense}
    steps: [{new: [19, 3]}, {new: [1, 1]}]
    matrix:
      heads.size: [8, 32, 40, 80, 96, 128, 192, 256]
      cache.block_size: [16, 256]

  - id: paged-long-decode
    why: The keys are split, and the parts merged.
    past: [2100, 700, 1]
    steps: [{new: [1, 1, 1]}]
    inputs: {attention_metadata: {}}
    matrix:
      feature:
        plain: {}
        window: {attributes.local_window_size: 1024, cache.unmapped: [evicted]}
        sink: {inputs.head_sink: {}}
        int8: {cache: {dtype: int8, scales: per_channel}}
        float8: {cache.dtype: float8}
      cache.block_size: [16, 256]

  - id: paged-long-prompt
    why: Several tiles of queries, in sequences that start in the middle of one.
    heads: {query: 2, kv: 1}
    past: [0, 300, 0]
    steps: [{new: [257, 130, 64]}]
    matrix: {cache.block_size: [16, 256], attributes.local_window_size: [-1, 70]}

  - id: paged-wide-window
    why: A window of several tiles that ends inside one, in a batch that mixes a prompt, a chunk and a decode.
    heads: {query: 2, kv: 1}
    past: [0, 650, 767]
    steps: [{new: [790, 140, 1]}, {new: [1, 1, 1]}]
    matrix:
      attributes.local_window_size: [129, 191, 255, 257, 300, 513, 577]
    deal: {cache.block_size: [16, 256]}

  - id: paged-beyond-the-classes
    why: Each feature once more, at twice the largest class of rows, keys or batch in sizes.yaml, and more.
    heads: {query: 2, kv: 1}
    cache: {block_size: 256}
    matrix:
      feature:
        plain: {cache.block_size: 16}
        rotary: {attributes: {do_rotary: 1, scale: 0.15}, graph.packed_qkv: true}
        qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
        softcap: {attributes.softcap: 2}
        window: {attributes.local_window_size: 21}
        sink: {inputs.head_sink: {}}
        int8: {cache: {dtype: int8, scales: per_channel}}
      size:
        prompt_650: {ragged.new: 650}
        chunk_520: {ragged: {past: 70, new: 520}}
        chunks_130: {ragged: {batch: 130, past: 70, new: 5}}
        past_16k: {ragged.past: 16500}

  - id: paged-long-sum
    why: Thousands of like terms stall a sum that is kept in 16 bits.
    heads: {query: 4, kv: 1}
    data: {values: positive}
    inputs: {query: {std: 0.1}}
    past: [8190]
    # The first step has even weights. In the second, one large value's weight tells attention from a mean.
    steps: [{new: [1]}, {new: [1], inputs: {query: {std: 10}, value: {std: 4000}}}]

  - id: few-tokens
    why: No more tokens than sequences does not mean one token each.
    attributes: {do_rotary: 1}
    past: [7, 20]
    steps: [{new: [2, 0]}, {new: [0, 2]}, {new: [0, 1]}]
    matrix:
      cache: {plain: {}, int8: {cache.dtype: int8}, large: {cache.block_size: 256}}
      metadata: *metadata

  - id: no-tokens
    why: A step without tokens leaves the pool alone.
    past: [7, 20]
    steps: [{new: [0, 0]}, {new: [1, 1]}]

  - id: metadata-bounds
    why: Unknown, tight and loose bounds give the same result.
    past: [40, 9]
    cache: {columns: 16}
    matrix:
      step: {decode: {steps: [{new: [1, 1]}]}, chunk: {steps: [{new: [4, 2]}]}}
      bounds:
        unknown: {inputs.attention_metadata.values: [0, 0]}
        loose: {inputs.attention_metadata.values: [8, 200]}
        lower_bound: {inputs.attention_metadata.shape: [3]}

  - id: given-slots
    why: Slots as the table would give them, skipped ones, and ones outside the pool.
    cache: {blocks: 3}
    past: [14]
    steps: [{new: [4]}]
    inputs: {block_table: {values: [[2, 0]]}}
    matrix:
      slots:
        as_table: {inputs.slot_mapping.values: [46, 47, 0, 1], idle: [slot_mapping]}
        all_skipped: {inputs.slot_mapping.values: [-1, -1, -1, -1]}
        outside: {inputs.slot_mapping.values: [46, 48, -7, 1]}

  - id: paged-quantised
    why: Each kind of code with each kind of scale, in groups that XQA serves.
    heads: {size: 128}
    past: [0, 30]
    steps: [{new: [18, 3]}, {new: [1, 1], repeat: 2}]
    inputs: {attention_metadata: {}}
    matrix:
      cache.dtype: [int8, int4, float8]
      scales:
        per_tensor: {}
        per_channel: {cache.scales: per_channel}
        k_per_channel: {cache.scales: [per_channel, per_tensor]}
      cache.block_size: [16, 256]

  - id: paged-ties
    why: A number halfway between two codes goes to the even one.
    data: {values: dense}
    cache: {dtype: int8}
    inputs: {k_scale: {fill: 0.03125}, v_scale: {fill: 0.015625}}
    steps: [{new: [40]}]

  - id: latent
    why: DeepSeek's layout, and one in which the values are the whole row.
    heads: {query: 16, kv: 1}
    past: [0, 70]
    steps: [{new: [9, 2]}, {new: [1, 1]}]
    attributes: {kv_cache_layout: LATENT, do_rotary: 1}
    matrix:
      layout:
        deepseek: {heads: {size: 576, rotary: 64}, attributes: {v_head_size: 512, rotary_offset: 512, scale: 0.05}}
        whole_row: {heads: {size: 128}}
      cache: {plain: {}, int8: {cache: {dtype: int8, scales: per_channel}}}

  - id: paged-replay
    why: A captured decode is replayed as the lengths rise and fall and the table fills.
    graph: {capture: true}
    inputs: {attention_metadata: {}}
    cache: {unmapped: [trailing]}
    past: [254, 15]
    steps: [{new: [1, 1], repeat: 3}, {new: [1, 1], undo: [200, 0]}, {new: [1, 1]}]
    matrix:
      feature:
        plain: {}
        rotary: {attributes.do_rotary: 1}
        window: {attributes.local_window_size: 40}
        int8: {cache.dtype: int8}
        chunks: {steps: [{new: [3, 1]}, {new: [2, 2]}, {new: [0, 4]}]}
      cache.block_size: [16, 256]

  - id: paged-numerics
    why: Values at which careless arithmetic shows.
    past: [300, 0]
    steps: [{new: [3, 18]}, {new: [1, 1]}]
    matrix:
      values:
        peaked: {inputs.query.std: 4, data.values: dense}
        # At 91, for the reason given in cases/gqa/numerics.yaml
        high_logits: {heads.size: 256, inputs: {query: {mean: 2.375, std: 0.1}, key: {mean: 2.375, std: 0.4}}}
        low_logits: {heads.size: 256, inputs: {query: {mean: -2.39, std: 0.1}, key: {mean: 2.375, std: 0.4}}}
        small_values: {inputs.value.std: 0.002}
        default_epsilon: {inputs: {q_norm_weight: {}, k_norm_weight: {}, query: {std: 0.001}, key: {std: 0.001}}}
        far_positions: {attributes.do_rotary: 1, past: [4200, 0]}
        high_products: {attributes.scale: 0.000003814697265625, inputs: {query: {mean: 256}, key: {mean: 256, std: 128}}}
        low_products: {attributes.scale: 0.000003814697265625, inputs: {query: {mean: -256}, key: {mean: 256, std: 128}}}

  - id: paged-drafts
    why: A speculative step packs its drafts and the heads of a group into one tile, which they rarely fill.
    links: [https://github.com/microsoft/onnxruntime/pull/32340]
    inputs: {attention_metadata: {}}
    cache: {block_size: 128}
    past: [130, 9]
    matrix:
      heads.size: [64, 128, 256]
      group: {group_4: {heads.query: 8}, group_5: {heads.query: 10}, group_6: {heads.query: 12}, group_16: {heads.query: 32}}
      drafts: {drafts_3: {steps: [{new: [2, 3]}]}, drafts_7: {steps: [{new: [7, 2]}]}}
    deal:
      cache: {plain: {}, int8: {cache.dtype: int8}, float8: {cache.dtype: float8}}
    exclude: {the reported fault is on a plain cache: [size_256, group_6, [int8, float8]]}

  - id: paged-nan-in-unused-rows
    why: A kernel that loads whole pages and gives the unused rows a weight of 0 passes their NaN on. The contract is silent.
    links: [https://github.com/Dao-AILab/flash-attention/issues/2374]
    level: advisory
    matrix:
      step:
        decode: {past: [12], steps: [{new: [1]}]}
        mixed: {past: [0, 300, 21], steps: [{new: [19, 1, 4]}]}
      data.unused: [nan, infinity]
      cache.block_size: [16, 256]
      metadata: *metadata
