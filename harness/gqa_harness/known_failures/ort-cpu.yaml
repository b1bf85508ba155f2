- &lost
  features: [gqa, omitted_outputs, decode]
  without: [empty_kv, rejection]
  verdict: wrong
  releases: ">=1.27"
  where: on a past
  seen: leftover
  reason: Without present outputs the past is lost, and leftover memory is read. See past-without-present.
- {<<: *lost, features: [gqa, omitted_outputs, chunk]}
- cases: [empty-batch]
  verdict: crash
  message: SIGFPE
  reason: A batch of 0 divides by zero.
- cases: [length-beyond-total]
  verdict: accepted
  releases: ">=1.22"
  reason: A length above the total is not checked, and the bias is read past its end.

# Faults that later releases mended. Wrong values come first, then valid input refused, then missing checks.
- features: [gqa, chunk]
  without: [rejection]
  verdict: wrong
  releases: "<1.20"
  symptoms: ["present_key: ", "present_value: ", had to stay]
  where: on a past
  seen: leftover
  intermittent: true  # the node may have no present
  reason: &first Several tokens on a past are taken for a first prompt. See later-chunk.
  link: &chunks https://github.com/microsoft/onnxruntime/pull/21523
- features: [gqa, chunk]
  without: [rejection]
  verdict: wrong
  releases: "<1.20"
  fault: several tokens on a past taken for a first prompt
  reason: *first
  link: *chunks
- features: [gqa, window]
  without: [rejection]
  verdict: wrong
  releases: "<1.24"
  fault: a window one key too wide
  reason: A window of W shows W + 1 keys. See window-one-key-too-many.
  link: https://github.com/microsoft/onnxruntime/pull/25927
- &stride
  features: [int8_cache, packed_qkv, batch]
  verdict: wrong
  releases: "==1.27.0"
  where: after the first sequence
  seen: mixture
  reason: Later entries of packed QKV are read with the wrong stride. See int8-packed-batch.
  link: https://github.com/microsoft/onnxruntime/pull/28963
- {<<: *stride, features: [int4_cache, packed_qkv, batch]}
- &bias
  <<: *stride
  cases: [int8-broadcast-bias, "*one_head*"]
  features: [int8_cache, bias, batch]
  seen: [mixture, nan, zero]
  reason: On a quantised cache, later entries of a bias with one head are read past its end. See int8-broadcast-bias.
- {<<: *bias, cases: "*one_head*", features: [int4_cache, bias, batch]}
- features: [output_qk, batch]
  verdict: wrong
  releases: ">=1.23,<1.32"
  symptoms: ["output_qk: ", output_qk unwritten]
  where: beyond the length
  intermittent: true
  reason: The columns past a shorter entry's length hold leftover memory, where later releases write 0. See scores.
- features: [empty_kv, omitted_outputs, growing_cache]
  without: [rejection]
  verdict: crash
  releases: ">=1.27,<1.31"
  message: SIGSEGV
  reason: Zero-length K and V without present outputs are a segmentation fault. See empty-kv-no-present.
- &inner
  cases: [inner-growing-cache]
  verdict: refused
  releases: ">=1.25,<1.32"
  message: Shape mismatch attempting to re-use buffer
  reason: Shape inference gives a growing cache's present the past's length.
  link: https://github.com/microsoft/onnxruntime/pull/32717
- {<<: *inner, cases: ["inner-growing-cache[literal-float16]"], message: Got invalid dimensions for output}
- cases: [packed-symbolic-width]
  verdict: refused
  releases: "<1.31"
  message: Incompatible dimensions
  reason: Shape inference gives the output of packed QKV of symbolic width a width of 0.
  link: https://github.com/microsoft/onnxruntime/pull/32658
- cases: ["legacy-seqlens-shape[1xB*"]
  verdict: refused
  releases: "<1.26"
  message: seqlens_k must be shape
  reason: The batch size must be the first dimension of seqlens_k.
  link: https://github.com/microsoft/onnxruntime/pull/28259
- cases: ["bad-seqlens-shape[scalar]"]
  verdict: crash
  releases: "<1.26"
  message: SIGABRT
  reason: The first dimension of a scalar seqlens_k is read.
- cases: ["bad-seqlens-shape[too_*"]
  verdict: accepted
  releases: "<1.26"
  reason: The length of a one-dimensional seqlens_k is not checked.
- cases: [packed-no-heads]
  verdict: crash
  releases: "<1.31"
  message: SIGFPE
  reason: Shape inference divides by a head count of 0.
  link: https://github.com/microsoft/onnxruntime/pull/32658
- cases: [empty-constant-total]
  verdict: crash
  releases: ">=1.22,<1.31"
  message: SIGABRT
  reason: Shape inference reads the first element of an empty initializer.
  link: https://github.com/microsoft/onnxruntime/pull/32651
- cases: [seqlens-out-of-range, "bad-length-values[chunk_longer_than_sequence]", "bad-total[zero]", "bad-total[negative]"]
  verdict: [accepted, crash]
  releases: "<1.26"
  reason: The values of the lengths are not checked, and reach outside the cache.
  link: https://github.com/microsoft/onnxruntime/pull/28031
- cases: ["bad-total[below_new_keys]", "bad-total[beyond_past_and_new]"]
  verdict: [accepted, crash]
  releases: "<1.31"
  reason: The total is not compared with the lengths of the past and the new keys.
- cases: ["bad-length-values[position_*", "bad-length-values[prompt_base]", "bad-length-values[beyond_tables]"]
  verdict: [accepted, crash]
  releases: "<1.25"
  reason: Positions are not compared with the length of the rotary tables.
- cases: ["bad-rotary[no_tables]"]
  verdict: crash
  releases: "<1.25"
  message: SIGSEGV
  reason: With do_rotary, tables that are absent are read.
- cases: ["bad-past[one_present]"]
  verdict: [accepted, crash]
  releases: ">=1.27,<1.31"
  reason: One present output without the other is not refused.
- cases: ["bad-quantisation[width_alone]"]
  verdict: accepted
  releases: ">=1.25,<1.27"
  reason: The schema has kv_cache_bit_width, and the kernel does not read it.
- cases: ["bad-qkv[key_width]"]
  verdict: refused
  releases: "<1.23"
  message: Tensor size
  reason: The key's width is not checked, and an internal reshape fails later.
- cases: ["bad-bias[rank]"]
  verdict: refused
  releases: ">=1.22,<1.29"
  message: attention_bias dimension 0
  reason: The bias's rank is not checked, so its dimensions are taken for others.
