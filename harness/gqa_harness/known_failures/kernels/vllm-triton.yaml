# Measured on an H100. docs/findings/vllm-triton.md describes each fault.
- features: [alibi, sink]
  verdict: wrong
  fault: ALiBi counted from the first new token
  reason: Beside a sink, ALiBi depends on where a chunk begins. See kernel-alibi-beside-a-sink.
- cases: [kernel-append-from-a-slice, kernel-channels-apart, kernel-smoke-memory,
          "kernel-views[*-sliced]", "kernel-views[*-spaced]", "kernel-views[*-transposed]"]
  verdict: wrong
  symptoms: ["output: ", "k: ", "v: ", outside its slots, wrote outside, had to stay, unwritten]
  seen: leftover
  reason: Some strides are neither read nor checked. See kernel-append-from-a-slice.
