# Measured on 1.31.1. docs/findings/ort-web.md describes these.
- features: [mha, omitted_outputs, decode]
  verdict: wrong
  where: on a past
  seen: leftover
  reason: Without present outputs the past is lost. See mha-past-without-present.
- &beams
  features: [mha, cache_indirection, mask]
  without: [padding_mask, rejection]
  providers: ["ort-web:wasm"]
  verdict: wrong
  seen: leftover
  symptoms: "output: "
  intermittent: true
  reason: Beside a mask of rank 1 or 3, cache_indirection is ignored. See mha-beams-with-lengths.
- <<: *beams
  features: [mha, cache_indirection, bias, batch]
  without: [mask_over_batch, rejection]
  where: after the first sequence
  reason: With cache_indirection, a group of beams reads one entry of attention_bias. See mha-bias-of-each-beam.

- features: [mha]
  without: [bidirectional]
  providers: &jsep ["ort-web:jsep"]
  verdict: wrong
  fault: the causal mask left out
  reason: unidirectional is ignored. See mha-two-keys[unidirectional].
- features: [mha, scale]
  providers: *jsep
  verdict: wrong
  fault: scale ignored
  intermittent: true  # a scale of 1 is kept
  reason: A scale below 1 is ignored. See mha-two-keys[scale].
- features: [mha, shared_buffer]
  without: [rejection]
  providers: *jsep
  verdict: wrong
  symptoms: [present_key is, present_value is, "output: "]
  seen: leftover
  reason: &unread past_sequence_length is neither read nor refused. See mha-prompt-in-shared-buffer.
- &bias
  features: [mha, shared_buffer, bias]
  providers: *jsep
  verdict: refused
  message: Expect "attention_bias" shape
  reason: *unread
- &broadcast
  <<: *bias
  features: [mha, mask_over_batch]
  reason: attention_bias is not broadcast. See mha-one-bias-for-two-entries.
- {<<: *broadcast, features: [mha, mask_over_heads]}
- cases: ["mha-bad-qkv[value_rank]", "mha-bad-extras[short_bias]"]
  providers: *jsep
  verdict: accepted
  reason: The shape is not checked.
