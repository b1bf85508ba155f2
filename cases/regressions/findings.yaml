# The smallest inputs for what docs/findings/ describes, and for what the fuzzer found.
op: GroupQueryAttention
dtype: float32
heads: {query: 1, kv: 1, size: 8}
tags: [regression]
cases:
  - id: empty-batch
    why: A batch of 0 must be refused, and not kill the process.
    needs: [ort_checks]
    cache: {mode: none}
    inputs: {query: {shape: [0, 1, 8]}, key: {shape: [0, 1, 8]}, value: {shape: [0, 1, 8]}, seqlens_k: {shape: [0]}}
    steps: [{new: [1]}]
    expect: {error: true}

  - id: length-beyond-total
    why: A sequence longer than the total makes the kernel read past the end of the bias.
    needs: [checks_values]
    cache: {mode: static, capacity: 3}
    inputs: {attention_bias: {}}
    past: [2]
    steps: [{new: [1], total: 2}]
    expect: {error: true}

  - id: wide-position-ids
    why: Ids that are wider than the query pass the check, so each entry must get its own row of them.
    level: advisory
    heads: {size: 16}
    attributes: {do_rotary: 1}
    inputs: {position_ids: {values: [[5, 1], [9, 2]]}}
    past: [3, 3]
    steps: [{new: [1, 1]}]

  - id: fully-masked-row
    why: The contract is silent on a row that sees no key. The references give 0.
    level: advisory
    inputs: {attention_bias: {fill: -.inf}}
    steps: [{new: [2]}]
    matrix: {path: {float32: {}, float16: {dtype: float16}, softcap: {attributes.softcap: 2}}}

  - id: split-keys-sink
    why: Once Flash splits the keys, the sink must count once.
    dtype: float16
    heads: {size: 256}
    inputs: {query: {fill: 0}, past_value: {fill: 1}, value: {fill: 1}, head_sink: {fill: 4}}
    past: [63]
    steps: [{new: [2]}]

  - id: mixed-scales-read
    why: V must be written and read with its own kind of scale, and not with K's.
    dtype: float16
    heads: {size: 32}
    cache: {dtype: int8}
    past: [1]
    steps: [{new: [1]}]
    matrix: {scales: {k_per_channel: {cache.scales: [per_channel, per_tensor]}, v_per_channel: {cache.scales: [per_tensor, per_channel]}}}

  - id: mixed-scales-read-only
    why: A new value of 0 has the same code under any scale, so this tests the reading of V alone.
    dtype: float16
    heads: {size: 32}
    cache: {dtype: int8, scales: [per_tensor, per_channel]}
    inputs: {value: {fill: 0}}
    past: [5]
    steps: [{new: [1]}]

  - id: quantised-empty-kv
    why: With zero-length K and V, the last key is in the cache like the others.
    dtype: float16
    heads: {size: 32}
    cache: {dtype: int8}
    past: [1]
    steps: [{new: [1], append: false}]

  - id: quantised-bidirectional-padding
    why: Without the causal mask, only the lengths hide a prompt's padding.
    dtype: float16
    heads: {size: 32}
    attributes: {causal: 0}
    cache: {dtype: int8}
    idle: [bidirectional]
    steps: [{new: [1], rows: 2}]

  - id: unused-tables
    why: Rotary tables without do_rotary must be ignored.
    dtype: float16
    heads: {size: 64}
    inputs: {cos_cache: {}, sin_cache: {}}
    idle: [rotary]
    steps: [{new: [2]}]

  - id: wide-head-sink
    why: A head too wide for Flash goes to the memory-efficient backend, which must use the sink's value.
    dtype: float16
    heads: {size: 264}
    inputs: {query: {fill: 0}, value: {fill: 1}, head_sink: {fill: 2}}
    steps: [{new: [1]}]

  - id: flash-negative-scale
    why: With one key, the output is its value, whatever the scale.
    dtype: float16
    attributes: {scale: -0.125}
    matrix:
      op:
        gqa: {attributes.smooth_softmax: 1}   # keeps the step from cuDNN
        paged: {op: PagedAttention, cache.block_size: 256}
    steps: [{new: [1]}]

  - id: logits-below-the-floor
    why: Every logit is -102,400, so the output is the mean of the values.
    needs: float32_logits
    dtype: float16
    heads: {query: 4, kv: 1, size: 64}
    cache: {mode: static, shared: true}
    inputs: {query: {fill: 64}, key: {fill: -200}}
    past: [1]
    steps: [{new: [1]}]

  - id: split-keys-head-of-136
    why: With a window of 1, every query head returns the new token's value, however the keys are split.
    dtype: float16
    heads: {query: 2, size: 136}
    attributes: {local_window_size: 1}
    past: [64]
    steps: [{new: [1]}]

  - id: paged-packed-symbolic-width
    why: The width of packed QKV may be symbolic, as it may for GroupQueryAttention.
    op: PagedAttention
    dtype: float16
    graph: {packed_qkv: true, dims: symbolic}
    steps: [{new: [1]}]

  - id: subnormal-output
    why: A kernel that applies the sink after the fact rounds a subnormal output twice, and is right.
    op: PagedAttention
    dtype: float16
    heads: {size: 136}
    cache: {block_size: 64}
    inputs: {head_sink: {}, value: {std: 0.001}}
    past: [2]
    steps: [{new: [25]}]
