# docs/findings.md describes each fault.
- cases: [unmapped-visible, bad-block-read, bad-block-write]
  kernels: [EFFICIENT_ATTENTION]
  verdict: wrong
  message: "output: "
  reason: The memory-efficient backend reads an unmapped page as zeros, which take softmax weight.

- features: [gqa, sink]
  without: [rejection]
  kernels: [EFFICIENT_ATTENTION]
  verdict: wrong
  message: the sink   # the diagnosis names it
  reason: The memory-efficient backend takes 0 for every sink. See wide-head-sink.

- &splits
  cases: [split-keys-sink]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  message: ["output: ", split the keys]
  reason: When Flash splits the keys, each part counts the sink. See split-keys-sink.
# Whether the keys are split, and into more than one part that holds any, depends on the GPU.
- {<<: *splits, cases: [], features: [gqa, sink], intermittent: true}
- {<<: *splits, cases: [], features: [smooth_softmax], intermittent: true}

- features: [gqa, mixed_scales]
  kernels: [FLASH_ATTENTION, XQA]
  verdict: wrong
  reason: With two kinds of scale, V is read and written with K's kind. See mixed-scales-read.

- &empty
  features: [empty_kv, int8_cache]
  verdict: wrong
  message: "output: "
  reason: The last keys of a quantised cache are read from the empty K and V. See quantised-empty-kv.
- {<<: *empty, features: [empty_kv, int4_cache]}
- {<<: *empty, features: [empty_kv, float8_cache]}

- &padding
  features: [gqa, bidirectional, padding, int8_cache]
  without: [rejection]
  verdict: wrong
  message: "output: "
  reason: A bidirectional prompt on a quantised cache attends to its padding. See quantised-bidirectional-padding.
- {<<: *padding, features: [gqa, bidirectional, padding, int4_cache]}
- {<<: *padding, features: [gqa, bidirectional, padding, float8_cache]}

- cases: [unused-tables, tables-without-rotary]
  verdict: crash
  reason: With rotary tables and no do_rotary, the kernel makes an illegal memory access.

- cases: ["bad-quantisation[unknown_type]", "bad-quantisation[scale_count]"]
  verdict: accepted
  reason: The kind of scale and the number of scales are not checked, so a short scale is read past its end.

- cases: [negative-scale, flash-negative-scale]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  message: seen nan
  reason: Flash masks and takes the maximum before it scales, so a negative scale gives NaN.

- cases: [split-keys-head-of-136, "head-size-split[size_136-*]", "head-size-split[size_160-*]"]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  message: ["output: ", split the keys]
  reason: With heads of 136 to 160 channels and split keys, the rows overlap. See split-keys-head-of-136.

- cases: [paged-packed-symbolic-width]
  verdict: refused
  message: Invalid hidden size
  reason: Shape inference takes a symbolic width of packed QKV for 0.
