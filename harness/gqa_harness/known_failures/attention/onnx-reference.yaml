# docs/findings/onnx-reference.md describes these.
- features: [attention, is_causal, mask_over_queries]
  without: [window] # for which the mask is broadcast first
  verdict: wrong
  fault: the first query's causal row for all
  reason: With a mask of one row, every query gets the causal row of the first. See attention-least-mask.
- features: [attention, raw_scores, softcap]
  releases: ">=1.22"
  verdict: wrong
  fault: softcap in score mode 0
  reason: Score mode 0 includes the cap. See attention-least-scores.
- features: [attention, mask_over_keys]
  releases: ">=1.19"
  verdict: wrong
  fault: a mask of one column padded, as from opset 24
  reason: At opset 23 a mask of one column is padded, and not broadcast. See attention-least-mask.
- features: [attention, bfloat16]
  without: [softmax_precision]
  verdict: wrong
  fault: the weights summed in 16 bits
  reason: &sum The softmax sums in bfloat16, one term at a time. See attention-even-weights-in-bfloat16.
# A long sum turns on the last bit of its terms, so the seeded fault does not always give the same one.
- cases: ["attention-sized-*", attention-logits]
  features: [attention, bfloat16]
  without: [softmax_precision]
  verdict: wrong
  max_ratio: 1.5
  intermittent: true
  reason: *sum
- &rounding
  features: [attention, bfloat16]
  verdict: wrong
  symptoms: ["qk_matmul_output: "] # Y has the bound of narrow_softmax
  max_ratio: 1.5
  intermittent: true
  reason: The weights in the scores are rounded in each of the softmax's four steps. See attention-softmax-in-steps.
- {<<: *rounding, features: [attention, float16]}

- features: [attention, is_causal, mask_rank_1]
  without: [rejection, window]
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
