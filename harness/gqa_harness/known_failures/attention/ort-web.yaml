# docs/findings/ort-web.md describes these. Measured on 1.31.1.
- features: [attention, is_causal, more_keys, growing_cache]
  kernels: [kernel]
  verdict: wrong
  fault: no causal mask for a single query
  reason: One query on a past gets no causal mask, even if K has later keys. See attention-new-keys-beyond-the-queries.
- features: [attention, biased_scores]
  kernels: [kernel]
  verdict: wrong
  fault: the lowest number for hidden keys in score mode 2
  reason: Score mode 2 holds the type's lowest number for a hidden key, not minus infinity. See attention-least-scores.
- features: [attention, mask_over_queries]
  without: [rejection]
  kernels: [kernel]
  verdict: refused
  message: inconsistent q_sequence_length
  reason: A mask is not broadcast over the queries. See attention-least-mask.
- features: [attention, mask_rank_1]
  kernels: [kernel]
  verdict: refused
  message: &rank attn_mask must be 2D or 3D or 4D
  reason: &low_rank A mask of rank 0 or 1 is refused. See attention-least-mask.
- {features: [attention, mask_rank_0], kernels: [kernel], verdict: refused, message: *rank, reason: *low_rank}
- features: [attention, short_mask]
  without: [rejection]
  kernels: [kernel]
  verdict: refused
  message: &columns inconsistent total_sequence_length
  reason: &narrow A mask with fewer columns than keys is neither padded nor broadcast. See attention-least-mask.
- {features: [attention, mask_over_keys], kernels: [kernel], verdict: refused, message: *columns, reason: *narrow}
- cases: [attention-zero-scale, attention-least-zero-scale]
  without: [float64] # which the function body serves
  verdict: refused
  message: scale must be greater than 0
  reason: A scale of 0 is refused.

# The function body, which serves float64, is that of an older onnx.
- features: [attention, float64, empty_rows]
  verdict: wrong
  fault: NaN in a row that sees nothing
  reason: The function body gives NaN for a row that sees nothing. See attention-least-empty-row.
- features: [attention, float64, is_causal, nonpad_kv_seqlen]
  verdict: wrong
  fault: the queries at the first key, despite nonpad_kv_seqlen
  reason: The function body's causal mask leaves out the lengths. See attention-least-float64-body.
- features: [attention, float64, bias, is_causal]
  without: &exempt [rejection, mask_type]
  verdict: refused
  message: &add (Add) bound to different types
  reason: &float32 The function body builds its own masks in float32. See attention-least-float64-body.
- {features: [attention, float64, bias, nonpad_kv_seqlen], without: *exempt, verdict: refused, message: *add, reason: *float32}
- features: [attention, float64, softmax_precision, softmax_scores]
  but: ["*[in_float64-*"]
  verdict: refused
  message: of output arg (qk_matmul_output)
  reason: The function body does not cast the weights back for score mode 3. See attention-least-float64-body.

- cases: ["attention-bad-heads[*zero_*]"]
  verdict: crash
  message: by zero
  reason: A head count of 0 divides by zero.
- cases: ["attention-bad-heads[*counts_on_rank_4]", "attention-bad-lengths[*with_present]",
          "attention-bad-rotary[*odd_head]", "attention-bad-attributes[*integer_softmax]"]
  verdict: accepted
  reason: The rule is not checked.
