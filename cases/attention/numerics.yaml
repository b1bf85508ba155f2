# Values at which careless arithmetic shows, and the corners of scale and softcap.
op: Attention
heads: {query: 4, kv: 2, size: 64}
attributes: {is_causal: 1}
steps: [{new: [18]}, {new: [3]}, {new: [1]}]
matrix: {dtype: [float32, float16, bfloat16]}
cases:
  - id: attention-long-sum
    why: Thousands of like terms stall a sum that is kept in 16 bits.
    data: {values: positive}
    inputs: {Q: {std: 0.1}}
    heads: {kv: 1}
    past: [8190]
    steps: [{new: [1]}, {new: [2]}, {new: [1], inputs: {Q: {std: 10}, V: {std: 4000}}}]  # the last is no mean of V
  - id: attention-peaked
    why: The running maximum moves often, and the earlier tiles must be rescaled.
    inputs: {Q: {std: 4}}
    data: {values: dense}
    past: [300]
    matrix: &all_types {dtype: [float32, float16, bfloat16, float64]}
  - id: attention-every-key
    why: Among thousands of keys, each has a channel that few others share, so that one lost key shows.
    data: {values: thin}
    heads: {query: 4, kv: 4, size: 128}
    cache: {mode: static}
    past: [4200]
    steps: [{new: [2]}]
    matrix: *all_types
  - id: attention-high-logits
    why: Logits near 100 overflow exp, unless the maximum is taken off.
    inputs: {Q: {mean: 3.5}, K: {mean: 3.5, std: 0.3}}
    matrix: {dtype: [float32, float16, float64]}
  - id: attention-low-logits
    why: Logits near -100 vanish if the running maximum starts from 0.
    inputs: {Q: {mean: -3.5}, K: {mean: 3.5, std: 0.3}}
    matrix: {dtype: [float32, float16]}
  - id: attention-large-products
    why: Q times K passes 65504 before it is scaled. The schema scales both factors first for that reason.
    attributes: {scale: 0.00006103515625}
    inputs: {Q: {std: 80}, K: {std: 80}}
  - id: attention-small-values
    why: Outputs so small that an absolute tolerance would see nothing.
    inputs: {V: {std: 0.002}}
  - id: attention-large-values
    why: The weighted sum passes 65504 before it is divided.
    inputs: {V: {std: 8000}, Q: {std: 0.3}}
    data: {values: positive}
    past: [70]
  - id: attention-float64
    why: With a scale whose root is exact in float32, float64 must be far more exact than float32.
    attributes: {scale: 0.25}
    past: [70]
    steps: [{new: [5]}, {new: [1], repeat: 2}]
    matrix: {dtype: [float64], graph.opset: [23, 24, 25]}
  - id: attention-scale
    why: The scale replaces the default one, and applies once, though Q and K each get its root.
    matrix:
      attributes.scale: [0.03, 0.3, 1]
      dtype: [float32, float16, bfloat16, float64]
  - id: attention-zero-scale
    why: The default is what a missing attribute means. A scale of 0 weighs all keys alike.
    attributes: {scale: 0}
    matrix: *all_types
  - id: attention-negative-scale
    why: The prose multiplies by the scale, and the function body takes its root, which is NaN.
    level: advisory
    attributes: {scale: -0.15}
    matrix: {dtype: [float32]}
  - id: attention-softcap
    why: The cap comes after the scale and before the masks, so a hidden key stays hidden.
    links: [https://github.com/microsoft/onnxruntime/pull/28379]
    attributes: {softcap: 1}
    matrix:
      mask:
        causal: {}
        minus_infinity: {inputs.attn_mask: {}, attributes.is_causal: 0}
        bool: {inputs.attn_mask.dtype: bool, attributes.is_causal: 0}
        finite: {inputs.attn_mask: {std: 2}, data.mask.pattern: finite, attributes.is_causal: 0}
        lengths: {cache.mode: static, attributes.is_causal: 0}
        empty_rows: {inputs.attn_mask: {}, data.mask.empty_rows: true}
      dtype: [float32, float16, bfloat16, float64]
  - id: attention-model-softcap
    why: Gemma 2's cap of 50, with logits large enough to meet it.
    attributes: {softcap: 50}
    inputs: {Q: {std: 4}, K: {std: 4}}
    steps: [{new: [70]}, {new: [1]}]
