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
    - paged-window
    - "evicted-block[*-b16-prefill]"
    - "paged-idle-sequences[many-block_size_16]"
  verdict: wrong
  message: "output: "
  reason: &stale The prefill shader adds one tile's weights to the next tile's logits. See even-weights-over-32-keys.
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
