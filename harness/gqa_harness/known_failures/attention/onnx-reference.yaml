# docs/findings-attention.md describes these.
- features: [attention, is_causal, mask_over_queries]
  verdict: wrong
  fault: the first query's causal row for all
  reason: With a mask of one row, every query gets the causal row of the first. See attention-least-mask.
- features: [attention, raw_scores, softcap]
  releases: ">=1.22"
  verdict: wrong
  fault: softcap in score mode 0
  reason: Score mode 0 includes the cap. See attention-least-scores.
- features: [attention, is_causal, mask_rank_1]
  without: [rejection]
  verdict: refused
  message: not enough values to unpack
  reason: &rank With is_causal, a mask of rank 0 or 1 is refused. See attention-least-mask.
- {features: [attention, mask_rank_0], verdict: refused, message: tuple index out of range, reason: *rank}
- cases: ["attention-bad-qkv[*key_batch_of_1]", "attention-bad-qkv[*value_batch]", "attention-bad-past[*present_*_alone]",
          "attention-bad-lengths[*rank_2]", "attention-bad-lengths[*with_present]", "attention-bad-mask[*rank_5]",
          "attention-bad-mask[*short*]", attention-bad-types, "attention-bad-attributes[*integer_softmax]",
          "attention-bad-attributes[*_in_2*]", "attention-bad-attributes[*score_mode*]", "attention-bad-rotary[*float64]",
          "attention-bad-rotary[*int32_ids]", "attention-bad-scatter[*int32_indices]"]
  verdict: accepted
  reason: The evaluator checks no types and few shapes.
