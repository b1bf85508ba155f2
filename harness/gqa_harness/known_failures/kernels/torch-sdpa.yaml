- cases: ["negative-scale[float16]", "negative-scale[bfloat16]"]
  verdict: wrong
  message: seen nan
  reason: &nan >-
    With is_causal and a negative scale the fused kernels give NaN, where the math backend is right.
    Two tokens with Q = K = 0, V = 1 and scale = -1 show it.
- cases: ["negative-scale[float32]"]
  verdict: wrong
  message: seen nan
  intermittent: true # it fails on a CPU, and passes on a GPU
  reason: *nan
