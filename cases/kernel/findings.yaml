# The smallest case of each fault in docs/findings/.
op: Kernel
heads: {query: 1, kv: 1, size: 8}
tags: [regression]
cases:
  - id: kernel-window-without-mask
    why: JAX ignored a window up to 0.8.1, unless something else made it build a mask.
    dtype: float32
    attributes: {causal: 0, window: 1, window_right: 1}
    steps: [{new: [3]}]
  - id: kernel-sum-overflows
    why: Two values of 40,000 have a mean that float16 holds, and a sum that it does not.
    inputs: {query: {fill: 0}, value: {fill: 40000}}
    past: [1]
    steps: [{new: [1]}]
  - id: kernel-logit-overflows
    why: A logit of 131,072 is beyond float16, though Q and K are not. No bound can judge that, but the output must be finite.
    attributes: {scale: 1}
    steps:
      - {new: [1]}
      - {new: [1], inputs: {query: {fill: 128}, key: {fill: 128}}}
