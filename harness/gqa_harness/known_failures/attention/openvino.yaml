# docs/findings/openvino.md describes these.
- features: [attention, opset_25]
  verdict: wrong
  fault: both sides of the window ignored
  reason: The window is ignored. See attention-least-window.
- features: [attention, is_causal, growing_cache, query_offsets]
  verdict: wrong
  fault: the queries aligned to the last key
  reason: On a past, the last query is lined up with the last key. See attention-new-keys-beyond-the-queries.
- cases: [attention-zero-scale, attention-least-zero-scale]
  verdict: wrong
  fault: a scale of 0 taken for the default
  reason: A scale of 0 is taken for the default. See attention-least-zero-scale.
- features: [attention, float64]
  verdict: wrong
  fault: float64 computed in float32
  reason: float64 is computed in float32. See attention-least-float64.
- features: [attention, float64, empty_rows, bidirectional]
  verdict: wrong
  fault: the mean of V for a row that sees nothing
  reason: &lowest In float64, minus infinity becomes the lowest float32. See attention-least-empty-row.
- features: [attention, float64, empty_rows, is_causal]
  verdict: wrong
  fault: the masks added as finite numbers, in a row that sees nothing
  reason: *lowest
- &mean
  features: [attention, bfloat16, empty_rows, bidirectional]
  verdict: wrong
  fault: the mean of V for a row that sees nothing
  intermittent: true # it needs a CPU without bfloat16
  reason: &widened On a CPU without bfloat16, minus infinity in that type becomes a number. See attention-least-empty-row[bfloat16].
- {<<: *mean, fault: the mean of the whole cache in a row that sees nothing}
- &causal
  <<: *mean
  features: [attention, bfloat16, empty_rows, is_causal]
  fault: the masks added as finite numbers, in a row that sees nothing
- {<<: *causal, fault: "only the causal mask finite, in a row that sees nothing"}
- features: [attention, float64, biased_scores]
  verdict: wrong
  fault: the lowest float32 for hidden keys in score mode 2
  reason: *lowest

- features: [attention, mask_rank_1, bidirectional]
  without: [nonpad_kv_seqlen]
  verdict: refused
  message: Attention mask input shape not compatible
  reason: A mask of rank 1 is refused, unless another mask is added to it. See attention-least-mask.
- cases: ["attention-least-symbolic[groups]", "attention-dims[symbolic-rank_4-*"]
  verdict: refused
  message: Incompatible MatMul batch dimension
  reason: K and V are not repeated if the head counts are symbolic. See attention-least-symbolic.
- cases: ["attention-bad-qkv[literal-key_batch_of_1]", "attention-bad-qkv[literal-value_batch]",
          "attention-bad-heads[*counts_on_rank_4]", "attention-bad-lengths[literal-rank_2]",
          "attention-bad-lengths[literal-too_few]", "attention-bad-lengths[literal-with_present]",
          "attention-bad-mask[literal-rank_5]", "attention-bad-mask[literal-shorter_than_a_length]",
          "attention-bad-mask[literal-too_wide_24]", "attention-bad-attributes[*integer_softmax]",
          "attention-bad-attributes[*window*]", "attention-bad-attributes[*lengths_in_23]",
          "attention-bad-rotary[literal-float64]", "attention-bad-rotary[literal-id_beyond_the_tables]",
          "attention-bad-rotary[literal-int32_ids]", "attention-bad-rotary[literal-wide_tables]",
          "attention-bad-scatter[literal-int32_indices]"]
  verdict: accepted
  reason: The rule is not checked.
- cases: [attention-empty-constant-past, "attention-constant[*-prompt-past]"]
  verdict: refused
  message: out of the tensor rank range
  reason: An initializer of no elements is taken for a scalar. See attention-empty-constant-past.
