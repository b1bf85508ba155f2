- cases: [negative-scale, flash-negative-scale]
  verdict: wrong
  seen: nan
  intermittent: true # the efficient backend is right, and so is any call with a mask
  reason: >-
    With is_causal and a negative scale the fused kernels give NaN, where the math backend is right.
    Two tokens with Q = K = 0, V = 1 and scale = -1 show it.
- cases: ["attention-zero-scale[float16]", "attention-zero-scale[bfloat16]", "attention-zero-scale[float32]",
          kernel-scale-not-positive]
  verdict: wrong
  seen: nan
  intermittent: true # seen on a CPU, and not tried on a GPU
  reason: >-
    With is_causal and a scale of 0 the fused kernel gives NaN, where the math backend is right.
    Two tokens with Q = K = 0 and V = 1 show it.
- cases: [kernel-padding-far-above, "deep-logits[*-decode-*]", "lone-logit*[*-decode-*]"]
  verdict: wrong
  where: after the first sequence
  seen: leftover
  intermittent: true # only on a GPU that takes the cuDNN backend
  reason: For cuDNN, a boolean mask adds -65,504 and not minus infinity. See kernel-padding-far-above.
- cases: ["backward-very-low-logits[one_query-*]", "backward-*logits[*-low-one_query]"]
  verdict: wrong
  fault: NaN in dk and dv of one query whose logits are all very low
  intermittent: true # only on a GPU that takes the cuDNN backend
  reason: cuDNN's backward pass gives NaN for one query with very low logits. See backward-very-low-logits.
  link: https://github.com/NVIDIA/cudnn-frontend/issues/1072
