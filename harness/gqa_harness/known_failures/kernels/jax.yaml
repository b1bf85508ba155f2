- features: [bidirectional, window]
  releases: "<0.8.2"
  verdict: wrong
  fault: the window ignored
  intermittent: true # lengths, a mask or a past hide it
  reason: &unmasked local_window_size is ignored unless there is another mask. See kernel-window-without-mask.
- features: [window_right]
  releases: "<0.8.2"
  verdict: wrong
  fault: the right window ignored
  intermittent: true
  reason: *unmasked
- cases: [kernel-scale-not-positive, negative-scale, flash-negative-scale, attention-zero-scale]
  providers: ["jax:cudnn"]
  verdict: wrong
  symptoms: ["output: ", "Y: "]
  seen: nan
  intermittent: true # a call that needs a mask spelled out takes another path
  reason: On cuDNN, a scale of 0 or below gives NaN. See kernel-scale-not-positive.
- features: [float16]
  providers: [jax, "jax:xla"]
  verdict: refused
  message: Unsupported dot precision algorithm
  intermittent: true # only on a GPU
  reason: On a GPU, float16 does not compile for some shapes. See kernel-one-key.
