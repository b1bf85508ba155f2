# Measured on 2026.5.1.
- cases: ["mha-bad-qkv[heads_first_heads]", "mha-bad-qkv[key_batch]", "mha-bad-qkv[value_batch]",
          "mha-bad-extras[bias_queries]", "mha-bad-extras[lengths_batch]", "mha-bad-extras[mask_batch]"]
  providers: [openvino]
  verdict: accepted
  reason: Axes are broadcast where the schema does not allow it.
- features: [mha, bfloat16, qkv_bias]
  verdict: wrong
  symptoms: ["present_key: ", "present_value: "]
  max_ratio: 2
  intermittent: true  # it needs a present
  reason: In bfloat16, a key plus its bias is not rounded to the nearest number. See mha-bias-in-bfloat16.
