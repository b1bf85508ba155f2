# Measured on an H100. docs/findings/flash-attn.md describes each fault.
- &scale
  cases: [kernel-scale-not-positive, negative-scale, flash-negative-scale, attention-zero-scale]
  verdict: wrong
  symptoms: ["output: ", "Y: "]
  seen: nan
  reason: A scale of 0 or below gives NaN. See kernel-scale-not-positive.
- {<<: *scale, symptoms: "lse: ", seen: [nan, inf]}
- cases: [kernel-high-sink, sink-extremes]
  providers: &third [flash-attn, "flash-attn:3"]
  verdict: wrong
  symptoms: "lse: "
  seen: inf
  reason: A sink far above the logits makes the log-sum-exp infinite. See kernel-high-sink.
- &ahead
  cases: [kernel-window-sees-ahead]
  providers: [flash-attn, "flash-attn:3", "flash-attn:packed"]
  verdict: wrong
  seen: mixture
  reason: With a window, the first queries of a tile see keys ahead of them. See kernel-window-sees-ahead.
- <<: *ahead
  cases: ["*sized-chunk[*-window_1100-*", "kernel-model-windows[*-phi3]"]
  intermittent: true # how the keys are split decides, and that depends on the GPU
- features: [nan_padding, prompt]
  providers: *third
  verdict: wrong
  symptoms: ["output: "]
  seen: nan
  intermittent: true # the size of the pages and of a tile of queries decide
  reason: NaN in the unused rows of a large page reaches the output. See kernel-nan-in-a-large-page.
  link: https://github.com/Dao-AILab/flash-attention/issues/2374
