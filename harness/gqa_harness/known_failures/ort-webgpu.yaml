# Measured on plugin 0.4.0, through Vulkan. docs/findings/ort-webgpu.md describes each fault.
- features: [gqa, softcap]
  verdict: wrong
  fault: softcap ignored
  reason: softcap is ignored. See two-keys[softcap].
- features: [gqa, rotary, position_ids]
  but: [fusable] # where other nodes rotate
  verdict: wrong
  fault: position_ids ignored
  reason: position_ids is ignored. See position-ids-ignored.
- features: [empty_kv]
  without: [shared_buffer, omitted_outputs, rejection]
  verdict: wrong
  symptoms: [had to stay, present_key unwritten, present_value unwritten]
  seen: nan
  reason: With no new keys, the past is not copied into a separate present. See empty-kv-present.
- features: [empty_kv, window]
  verdict: wrong
  fault: the window ignored
  reason: With zero-length K and V, the window is ignored. See window-without-new-keys.
- features: [query_seqlens, padding]
  verdict: wrong
  fault: query_seqlens ignored
  reason: &unread query_seqlens is neither read nor refused. See padded-query-row.
- cases: ["bad-query-seqlens[no_new_keys]", "bad-query-seqlens[no_past]", "bad-query-seqlens[shape]"]
  verdict: accepted
  reason: *unread

# The tiles have 8 keys on lavapipe and 4 on SwiftShader, and only some steps take this shader.
- &stale
  cases: ["*"]
  without: [attention]
  verdict: wrong
  fault: the weights of each 8 keys added to the next 8 logits
  intermittent: true
  reason: The prefill shader adds one tile's weights to the next tile's logits. See even-weights-over-32-keys.
- {<<: *stale, fault: the weights of each 4 keys added to the next 4 logits}
- &sums
  features: [float16]
  without: [attention]
  verdict: wrong
  symptoms: "output: "
  max_ratio: 2
  intermittent: true
  reason: Values are summed in float16, and the bound allows for sums in float32. See sums-in-float16.
# The longest sums, and the smallest weights
- {<<: *sums, cases: ["*rows_65-*", "*rows_70-*", "*rows_97-*", "*rows_129-*", "*rows_140-*", "*rows_257-*",
                     "*rows_270-*"], features: [float16, empty_kv], max_ratio: 6}
- {<<: *sums, cases: [sums-in-float16, "logits-beside[*-falling-sink]"], max_ratio: 4}
- cases: [product-beyond-float16, "extreme-products[float16-plus_4e6-window]"]
  verdict: wrong
  fault: the unscaled product held in float16
  reason: &product With a window, Q times K overflows float16 before it is scaled. See product-beyond-float16.
# Where every logit of a row overflows to minus infinity, the weights may come out even.
- cases: ["extreme-products[float16-minus_4e6-window]"]
  verdict: wrong
  where: products beyond float16
  seen: [nan, mixture]
  reason: *product

- &lost
  features: [omitted_outputs, smooth_softmax]
  without: [empty_kv, rejection]
  verdict: wrong
  where: on a past
  seen: leftover
  intermittent: true  # a first prompt has no past to lose
  reason: Without present outputs, the kernel for smooth softmax and windows loses the past. See smooth-past-without-present.
- {<<: *lost, features: [gqa, omitted_outputs, window]}

- cases: ["bad-rotary[no_tables]", "paged-bad-cache[no_blocks]"]
  verdict: crash
  message: SIGSEGV
  reason: Missing rotary tables and a pool without blocks are not checked.
- cases: ["bad-total[below_new_keys]", "bad-total[beyond_past_and_new]", "bad-query-seqlens[total_below_rows]"]
  verdict: accepted
  reason: The total is not compared with the lengths of the past and the new keys.
- cases: [paged-packed-symbolic-width]
  verdict: refused
  message: Invalid hidden size
  reason: ONNX Runtime's shape inference takes a symbolic width of packed QKV for 0.
