# docs/findings-attention.md describes these.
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
- features: [attention, symbolic_dims, rank_3]
  without: [rejection]
  verdict: refused
  message: &zero "Got invalid dimensions for output"
  reason: &inferred Shape inference takes an unknown size for 0, so a bound output is refused. See attention-least-symbolic.
- {features: [attention, symbolic_dims, output_qk], without: [rejection], verdict: refused, message: *zero, reason: *inferred}
- cases: ["attention-bad-lengths[*with_present]", "attention-bad-rotary[*odd_head]",
          "attention-bad-attributes[*integer_softmax]", "attention-bad-attributes[*negative_score_mode]"]
  verdict: accepted
  reason: The rule is not checked.
