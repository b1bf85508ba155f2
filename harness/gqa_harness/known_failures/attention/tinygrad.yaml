# docs/findings/tinygrad.md describes these.
- features: [attention]
  verdict: wrong
  fault: query heads mapped to KV heads by remainder
  reason: Query head n reads KV head n mod K. See attention-two-groups.
- features: [attention, is_causal, growing_cache]
  verdict: wrong
  fault: the queries at the first key, despite the past
  reason: The causal mask leaves out the past. See attention-causal-on-a-past.
- features: [attention, softcap]
  verdict: wrong
  fault: softcap after the masks, so that hidden keys leak
  reason: The cap follows the masks. See attention-cap-before-mask.
- &empty
  features: [attention, empty_rows]
  verdict: wrong
  fault: NaN in a row that sees nothing
  reason: A row that sees nothing is NaN. See attention-one-empty-row.
# Without the past, the causal mask may leave a query only keys that the other mask hides.
- {<<: *empty, features: [attention, is_causal, growing_cache], intermittent: true}
- features: [attention, capped_scores]
  verdict: wrong
  fault: the masks in place of softcap in score mode 1
  reason: Score mode 1 comes after the masks, and before the cap. See attention-least-scores.
- cases: [attention-product-beyond-float16, "attention-large-products[float16]"]
  verdict: wrong
  fault: the unscaled product held in float16
  reason: Q times K is rounded to float16 before it is scaled. See attention-product-beyond-float16.
- cases: ["attention-scatter[*no_indices*"]
  verdict: refused
  message: "missing 1 required positional argument: 'indices'"
  reason: TensorScatter's write_indices is taken to be required. See attention-scatter.
- cases: ["attention-mask-one-column[opset_24-*", "attention-mask-one-column[opset_25-*"]
  verdict: wrong
  fault: a short mask's last column broadcast
  reason: &short A short mask is not padded. See attention-least-mask.
- features: [attention, short_mask]
  without: [rejection]
  verdict: refused
  message: cannot be broadcast to a single shape
  reason: *short
- cases: [attention-softmax-in-float64, "attention-softmax-precision[in_float64-*"]
  verdict: refused
  message: "KeyError: 11"
  reason: A softmax in float64 is refused. See attention-softmax-in-float64.
- cases: ["attention-bad-qkv[*key_batch_of_1]", "attention-bad-qkv[*-rank_*]", "attention-bad-qkv[*value_batch]",
          "attention-bad-heads[*counts_on_rank_4]", "attention-bad-past[*present_*_alone]", "attention-bad-mask[*rank_5]",
          "attention-bad-types[*integer_*]", "attention-bad-types[*key]", "attention-bad-types[*past_value]",
          "attention-bad-attributes[*score_mode*]", "attention-bad-rotary[*float64]", "attention-bad-rotary[*int32_ids]",
          "attention-bad-rotary[*id_beyond_the_tables]", "attention-bad-rotary[*wide_tables]"]
  verdict: accepted
  reason: The rule is not checked.
