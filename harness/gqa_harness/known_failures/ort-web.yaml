# Measured on 1.31.1.
- features: [gqa, growing_cache, literal_dims]
  without: [rejection]
  verdict: refused
  message: Can't merge shape info
  reason: &inferred Shape inference gives a growing cache's present the length of its past. See literal-growing-cache.
- &inner
  cases: ["inner-growing-cache[auto-*"]
  providers: &wasm ["ort-web:wasm"]
  verdict: refused
  message: Shape mismatch attempting to re-use buffer
  reason: The present is planned into a freed buffer of the past's size.
  link: https://github.com/microsoft/onnxruntime/pull/32717
- {<<: *inner, providers: &jsep ["ort-web:jsep"], message: "Failed to generate kernel's output[1]"}
- &lost
  features: [gqa, omitted_outputs, decode]
  without: [empty_kv, rejection]
  verdict: wrong
  where: on a past
  seen: leftover
  reason: Without present outputs the past is lost. See past-without-present.
- {<<: *lost, features: [gqa, omitted_outputs, chunk]}
- cases: [paged-packed-symbolic-width]
  providers: ["ort-web:wasm"]
  verdict: refused
  message: Invalid hidden size
  reason: Shape inference takes a symbolic width of packed QKV for 0, before it is found that there is no kernel.

- features: [gqa, output_qk, batch]
  providers: *wasm
  verdict: wrong
  symptoms: "output_qk: "
  where: beyond the length
  intermittent: true
  reason: Columns of output_qk beyond an entry's length are left unwritten. See scores-of-a-short-entry.
- cases: [empty-batch]
  providers: *wasm
  verdict: crash
  message: divide by zero
  reason: A batch of 0 divides by zero.
- cases: [length-beyond-total]
  providers: *wasm
  verdict: accepted
  reason: A length above the total is not checked, and the bias is read past its end.

- features: [gqa, static_cache]
  without: [omitted_outputs, rejection]
  providers: *jsep
  verdict: wrong
  symptoms: [present_key is, present_value is]
  reason: The present is always the past plus the new rows. See spare-cache-row.
- features: [gqa, no_cache]
  without: [omitted_outputs, rejection]
  providers: *jsep
  verdict: refused
  message: Unsupported OrtValue type
  reason: Without a past, no present is made. See first-token-without-past.
- features: [gqa, window]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  fault: the window ignored
  reason: local_window_size is ignored. See two-keys[window].
- features: [gqa, sink]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  fault: the sink ignored
  reason: head_sink is ignored. See two-keys[sink].
- features: [gqa, bias]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  fault: the bias ignored
  reason: attention_bias is ignored. See two-keys[bias].
- features: [gqa, rotary, position_ids]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  fault: position_ids ignored
  reason: position_ids is ignored. See position-ids-ignored.
- features: [gqa, partial_rotary]
  but: [half-a-head-rotated-by-a-node]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  fault: partial rotary repeated over the whole head
  reason: The width of the rotary tables is taken for the head size. See half-a-head-rotated.
- features: [gqa, rotary, batch]
  providers: *jsep
  verdict: wrong
  fault: the first sequence's rotary position for all
  reason: &first Every entry of a batch is rotated by the positions of the first. See rotary-of-the-second-entry.
- features: [gqa, rotary, batch, padding]
  providers: *jsep
  verdict: wrong
  fault: the first sequence's rotary position for all, and 1 past its end
  reason: *first
- &output
  features: [int8_cache, growing_cache, prompt]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  fault: the other convention for a quantised first prompt
  reason: &unquantised On an empty past, quantisation is ignored. See int8-on-an-empty-past.
- {<<: *output, features: [int4_cache, growing_cache, prompt]}
- features: [int8_cache, growing_cache, prompt]
  without: &present [omitted_outputs, rejection]
  providers: *jsep
  verdict: wrong
  symptoms: (codes)
  seen: leftover  # the bytes of floats
  reason: *unquantised
- features: [int4_cache, growing_cache, prompt]
  without: *present
  providers: *jsep
  verdict: wrong
  symptoms: [present_key is uint8, present_value is uint8] # not packed, so twice as wide
  reason: *unquantised
- cases: [tables-without-rotary]
  providers: *jsep
  verdict: refused
  message: Rotary interleaved is not supported
  reason: rotary_interleaved=1 is refused even where do_rotary is 0.
