# Measured on an H100. docs/findings/flashinfer.md describes each fault.
- &scale
  cases: [kernel-scale-not-positive, negative-scale, attention-zero-scale]
  verdict: wrong
  symptoms: ["output: ", "Y: "]
  seen: nan
  reason: A scale of 0 or below gives NaN. See kernel-scale-not-positive.
- {<<: *scale, symptoms: "lse: ", seen: [nan, inf]}
- &ahead
  cases: [kernel-left-window-alone]
  providers: [flashinfer, "flashinfer:no-append"]
  verdict: wrong
  seen: mixture
  reason: With a left window and no causal mask, split keys leave out those far ahead. See kernel-left-window-alone.
- <<: *ahead
  cases: ["*rows_129*", "*rows_140*", "*rows_257*", "*rows_270*"]
  features: [bidirectional, window]
  intermittent: true # the GPU decides whether the keys are split
- cases: [kernel-channels-apart, kernel-smoke-memory, "kernel-views[*-transposed]", "kernel-views[*-spaced]", "kernel-views[*-sliced]"]
  providers: ["flashinfer:no-append"] # the append refuses these layouts
  verdict: [crash, wrong]
  symptoms: ["output: ", "lse: ", wrote outside, unwritten]
  seen: leftover
  reason: Some strides are neither read nor checked. See kernel-channels-apart.
