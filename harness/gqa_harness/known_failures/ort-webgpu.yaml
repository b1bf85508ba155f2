# Measured on plugin 0.4.0, through Vulkan.
- features: [gqa, softcap]
  without: [rejection]
  verdict: wrong
  message: "output: "
  reason: softcap is ignored. See two-keys[softcap].
- features: [rotary, position_ids]
  without: [rejection]
  verdict: wrong
  message: "output: "
  reason: position_ids is ignored. See position-ids-ignored.
- features: [empty_kv]
  without: [shared_buffer, omitted_outputs, rejection]
  verdict: wrong
  message: had to stay
  reason: With no new keys, the past is not copied into a separate present. See empty-kv-present.
- cases: [padded-query-row]
  verdict: wrong
  reason: &unread query_seqlens is not read. See padded-query-row.
- features: [query_seqlens, batch, chunk]
  without: [rejection]
  verdict: refused
  message: batch_size must be 1 when sequence_length > 1
  reason: *unread
- cases:
    - even-weights-over-32-keys
    - paged-even-weights-in-window
    - "paged-idle-sequences[many-block_size_16]"
  verdict: wrong
  message: "output: "
  reason: &stale The prefill shader adds one tile's weights to the next tile's logits. See even-weights-over-32-keys.
- cases:
    - "paged-long-prompt[*-block_size_16-*"
    - prompt-length
    - "sink-without-splits[sink-prompt]"
    - "long-prompt[causal-*"
    - "long-prompt[chunk-*"
    - "window-size[local_window_size_64-*"
    - "window-size[local_window_size_65-*"
    - smollm2-default
    - smollm2-shared
    - smollm2-graph-capture
  but: ["prompt-length[s1-*", "prompt-length[s2-*"]
  verdict: wrong
  message: "output: "
  reason: *stale
- features: [paged, window]
  verdict: wrong
  message: "output: "
  intermittent: true  # it needs visible keys in two tiles, whose size depends on the device
  reason: *stale
- cases: ["*prompt[*-s33]"]
  verdict: wrong
  message: "output: "
  intermittent: true  # some features lead to another shader
  reason: *stale
- cases:
    - "large-values[float16]"
    - "paged-idle-sequences[many-block_size_256]"
    - "paged-long-prompt[float16-block_size_256-local_window_size_-1]"
  verdict: wrong
  message: "output: "
  intermittent: true  # 1.0 to 1.2 times the bound, so it depends on the seed
  reason: Values are summed in float16, and the bound allows for sums in float32.
- cases: ["bad-rotary[no_tables]", "paged-bad-cache[no_blocks]"]
  verdict: crash
  message: SIGSEGV
  reason: Missing rotary tables and a pool without blocks are not checked.
- cases: ["bad-query-seqlens[no_new_keys]", "bad-query-seqlens[no_past]", "bad-query-seqlens[no_present]", "bad-query-seqlens[shape]"]
  verdict: accepted
  reason: *unread
- cases: ["bad-past[one_present]", "bad-total[below_new_keys]", "bad-total[beyond_past_and_new]", "bad-quantisation[width_alone]"]
  verdict: accepted
  reason: The kernel lacks these checks of the CPU kernel.
- cases: [unmapped-visible, bad-block-read, bad-block-write]
  verdict: wrong
  message: "output: "
  reason: Keys under a block id outside the pool are not masked. See unmapped-visible.
- cases: ["full-and-growing[metadata-*", "negative-past[metadata-*"]
  verdict: wrong
  message: had to stay
  reason: &unchecked With attention_metadata the lengths are not checked, and a bad one writes into another block.
- cases: ["zero-width-table[metadata-*"]
  verdict: accepted
  reason: *unchecked
- cases: [paged-packed-symbolic-width]
  verdict: refused
  message: Invalid hidden size
  reason: ONNX Runtime's shape inference takes a symbolic width of packed QKV for 0.
- features: [empty_kv, window]
  without: [rejection]
  verdict: wrong
  message: "output: "
  reason: With zero-length K and V, the window is ignored. See window-without-new-keys.
- cases: [smooth-past-without-present, "chunk[smooth-no_present-*", "*decode[smooth-no_present-*", "chunk[window-no_present-*", "*decode[window-no_present-*"]
  verdict: wrong
  message: "output: "
  reason: Without present outputs, the kernel for smooth softmax and windows loses the past. See smooth-past-without-present.
