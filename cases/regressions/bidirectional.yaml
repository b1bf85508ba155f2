# causal=0 exists from 1.30.0. A provider without it must refuse, and not run causally.
# Q and K are distinct and not zero: with equal weights, many wrong masks give the right mean.
op: GroupQueryAttention
dtype: float16
heads: {query: 8, kv: 2, size: 64}
tags: [regression]
attributes: {causal: 0}
cases:
  - id: bidirectional-steps
    why: Every token sees every real key, in each kind of step.
    matrix:
      step:
        prompt: {steps: [{new: [8]}]}
        ragged: {steps: [{new: [4, 2]}]}
        chunk: {past: [9], steps: [{new: [4]}]}
        decode: {past: [9, 3], steps: [{new: [1, 1]}], cache: {mode: static, shared: true}, idle: [bidirectional]}
      feature:
        plain: {}
        bias: {inputs.attention_bias: {}}
        sink: {inputs.head_sink: {}}
        softcap: {attributes.softcap: 2}
        int8: {cache.dtype: int8}
        float8: {cache.dtype: float8}

  - id: bidirectional-window
    why: Three backends once gave three answers, so the combination is refused.
    attributes: {local_window_size: 2}
    steps: [{new: [4]}]
    expect: {error: local_window_size must be -1}
    matrix: {dtype: [float32, float16]}

  - id: causal-2
    why: causal is 0 or 1.
    attributes: {causal: 2}
    steps: [{new: [4]}]
    expect: {error: causal must be 0 or 1}
