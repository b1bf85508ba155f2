- cases: [kernel-sum-overflows, "large-values[float16]", "attention-large-values[float16]"]
  verdict: wrong
  seen: inf
  reason: >-
    With a float16 cache the weighted values are summed in float16 and divided afterwards, so the sum can
    overflow where the result would not. See kernel-sum-overflows.
