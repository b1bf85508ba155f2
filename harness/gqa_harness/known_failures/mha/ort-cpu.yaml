# docs/findings/ort-cpu.md describes these.
- features: [mha, omitted_outputs, decode]
  verdict: wrong
  where: on a past
  seen: leftover
  reason: Without present outputs the past is lost. See mha-past-without-present.
- features: [mha, cache_indirection, mask]
  without: [padding_mask, rejection]
  releases: ">=1.31"
  verdict: wrong
  seen: leftover  # the values of another beam
  symptoms: "output: "
  intermittent: true  # it needs a beam that reads another's past
  reason: Beside a mask of rank 1 or 3, cache_indirection is ignored. See mha-beams-with-lengths.
- features: [mha, cache_indirection, bias, batch]
  without: [mask_over_batch, rejection]
  verdict: wrong
  where: after the first sequence
  seen: leftover  # the weights of another beam
  symptoms: "output: "
  intermittent: true  # it needs a past
  reason: With cache_indirection, a group of beams reads one entry of attention_bias. See mha-bias-of-each-beam.

# Faults that later releases mended
- &overrun
  features: [mha, shared_buffer]
  without: [cache_indirection, rejection]
  releases: "<1.31"
  verdict: [wrong, crash]
  symptoms: [wrote outside, had to stay, unwritten, "output: ", "present_key: ", "present_value: "]
  seen: leftover
  reason: Outside a beam search, a shared buffer is taken for a growing past, and overrun. See mha-prompt-in-shared-buffer.
- {<<: *overrun, features: [mha, shared_buffer, mask], without: [padding_mask, rejection]}
- &unchecked
  cases: ["mha-bad-shared-buffer[chunk_beyond]"]
  releases: "<1.31"
  verdict: [accepted, crash]
  symptoms: [ran, wrote outside]
  reason: What would leave the shared buffer is not checked.
- <<: *unchecked
  cases: ["mha-bad-shared-buffer[full]", "mha-bad-shared-buffer[negative]", "mha-bad-shared-buffer[no_such_beam]"]
  releases: "<1.27"
  intermittent: true  # seen up to 1.24.4
- features: [mha, mask, more_keys]
  without: [rejection]
  releases: "<1.21"
  verdict: wrong
  seen: mixture
  intermittent: true  # one query may get its mask
  reason: The mask is laid out for as many keys as queries. See mha-mask-in-cross-attention.
- &entries
  features: [mha, mask_over_batch]
  without: [rejection]
  releases: "<1.20"
  verdict: wrong
  where: after the first sequence
  seen: leftover
  reason: A bias with one batch entry is read past its end. See mha-one-bias-for-two-entries.
- <<: *entries
  features: [mha, mask_over_heads, batch]
  without: [mask_over_batch, rejection]
  releases: "==1.20.*"
  reason: Later entries of a bias with one head are read past its end. See mha-one-bias-for-two-heads.
