# Measured on 1.32.0. docs/findings/ort-cuda.md describes each fault.
- cases: [unmapped-visible, bad-block-read, bad-block-write]
  kernels: [EFFICIENT_ATTENTION]
  verdict: wrong
  fault: unmapped blocks read as zeros
  reason: The memory-efficient backend reads an unmapped page as zeros, where the other backends mask it.

- features: [gqa, sink]
  without: [rejection]
  kernels: [EFFICIENT_ATTENTION]
  verdict: wrong
  fault: a logit of 0 in place of the sink
  reason: The memory-efficient backend takes 0 for every sink. See wide-head-sink.

- cases: [split-keys-sink]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  fault: the sink counted twice
  reason: &splits When Flash splits the keys, each part counts the sink. See split-keys-sink.
# Elsewhere the number of parts that hold a key differs from row to row, and from one GPU to the next.
- &parts
  features: [gqa, sink]
  but: [split-keys-sink]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  message: ["output: ", split the keys]
  seen: shrunk
  intermittent: true
  reason: *splits
- {<<: *parts, features: [smooth_softmax]}

- features: [gqa, mixed_scales]
  kernels: &quantising [FLASH_ATTENTION, XQA]
  verdict: wrong
  fault: V written with K's kind of scale
  reason: &mixed With two kinds of scale, V is written with K's kind. See mixed-scales-read.
# If that kind is per channel, V's one scale is read past its end.
- cases: ["*k_per_channel*", mixed-scales]
  features: [gqa, mixed_scales]
  kernels: *quantising
  verdict: wrong
  symptoms: ["present_value: ", "output: "]
  where: on a past
  seen: leftover
  reason: *mixed

- &empty
  features: [empty_kv, int8_cache]
  verdict: wrong
  symptoms: ["output: ", had to stay]
  seen: leftover
  reason: The last keys of a quantised cache are read from the empty K and V. See quantised-empty-kv.
- {<<: *empty, features: [empty_kv, int4_cache]}
- {<<: *empty, features: [empty_kv, float8_cache]}

- &padding
  features: [gqa, bidirectional, padding, int8_cache]
  without: [rejection]
  verdict: wrong
  fault: a prompt's padding read as keys and values of 0
  reason: A bidirectional prompt on a quantised cache attends to its padding. See quantised-bidirectional-padding.
- {<<: *padding, features: [gqa, bidirectional, padding, int4_cache]}
- {<<: *padding, features: [gqa, bidirectional, padding, float8_cache]}

- cases: [unused-tables, tables-without-rotary]
  verdict: crash
  message: illegal memory access
  reason: With rotary tables and no do_rotary, the kernel makes an illegal memory access.

- cases: ["bad-quantisation[unknown_type]", "bad-quantisation[scale_count]"]
  verdict: accepted
  reason: The kind of scale and the number of scales are not checked, so a short scale is read past its end.

- cases: [negative-scale, flash-negative-scale]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  seen: nan
  reason: Flash masks and takes the maximum before it scales, so a negative scale gives NaN.

- cases: [logits-below-the-floor, "deep-logits[*-decode-gqa]", "lone-logit[bfloat16-decode-gqa]"]
  kernels: [XQA]
  verdict: wrong
  seen: nan
  reason: XQA gives NaN where the logits lie below -100,000. See logits-below-the-floor.

- &narrow
  cases: [split-keys-head-of-136]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  message: ["output: ", split the keys]
  seen: leftover
  reason: With heads of 136 to 160 channels and split keys, the rows overlap. See split-keys-head-of-136.
  link: https://github.com/microsoft/onnxruntime/pull/26924
# The rows also run past the end of the workspace, and so can reach a cache that is staged behind it.
- <<: *narrow
  cases: ["*size_136*", "*size_160*"]
  features: [gqa]
  symptoms: ["output: ", "present_key: ", "present_value: ", had to stay]
  intermittent: true  # whether the keys are split depends on the GPU

- features: [gqa, nan_padding]
  kernels: [CUDNN_FLASH_ATTENTION, MATH]
  verdict: wrong
  seen: nan
  intermittent: true  # cuDNN's decode is right, and MATH reads only up to the longest sequence's end
  reason: These backends need finite numbers in spare rows, of which the schema says nothing. See nan-in-spare-rows.

- cases: [paged-packed-symbolic-width]
  verdict: refused
  message: Invalid hidden size
  reason: Shape inference takes a symbolic width of packed QKV for 0.
