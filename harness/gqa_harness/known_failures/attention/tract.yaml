# docs/findings/tract.md describes these.
- features: [attention, is_causal, growing_cache]
  verdict: wrong
  fault: the queries at the first key, despite the past
  reason: The causal mask leaves out the past. See attention-causal-on-a-past.
- features: [attention, opset_25]
  verdict: wrong
  fault: both sides of the window ignored
  reason: The window is ignored. See attention-least-window.
- features: [attention, bias]
  verdict: wrong
  fault: NaN in a row that sees nothing
  intermittent: true # it takes another row of the same tile that sees a key
  reason: &nan A row that sees nothing is NaN, if its neighbour sees a key. See attention-least-empty-row.
- cases: ["attention-left-padding[additive-tiles-float32]", "attention-prompt[float32-empty_rows-*"]
  verdict: wrong
  where: rows that see nothing
  seen: nan
  reason: *nan
- features: [attention, float64]
  verdict: wrong
  fault: float64 computed in float32
  reason: float64 is computed in float32. See attention-least-float64.

- features: [attention, mask]
  without: [rejection]
  verdict: refused
  message: Mask must be floating point
  reason: &bool A boolean mask is refused. See attention-least-mask.
- features: [attention, mask, is_causal]
  verdict: refused
  message: No super type for Bool
  reason: *bool
- features: [attention, bias, is_causal, float16]
  without: &exempt [rejection, mask_type]
  verdict: refused
  message: &cast [mask_combined, Tensor datum type error]
  reason: &causal The causal mask is float32, and is not cast before the mask is added. See attention-least-mask.
- {features: [attention, bias, is_causal, float64], without: *exempt, verdict: refused, message: *cast, reason: *causal}
- features: [attention, mask_over_queries, bidirectional]
  without: *exempt
  verdict: refused
  message: &shape IncompatibleShape
  reason: &broadcast Without is_causal, a mask is not broadcast over the queries or the keys. See attention-least-mask.
- {features: [attention, mask_over_keys, bidirectional], verdict: refused, message: *shape, reason: *broadcast}
- features: [attention, short_mask, bidirectional]
  verdict: refused
  message: *shape
  reason: &short A short mask is not padded. See attention-least-mask.
- {features: [attention, short_mask, is_causal], verdict: refused, message: Can not broadcast, reason: *short}

- cases: ["attention-bad-qkv[*-rank_2]", "attention-bad-heads[*negative_heads]", "attention-bad-heads[*zero_*]",
          "attention-bad-rotary[*id_beyond_the_tables]"]
  verdict: crash
  message: non-unwinding panic
  reason: The invalid input ends in a panic, which aborts the process.
- cases: ["attention-bad-heads[*counts_on_rank_4]", "attention-bad-past[*present_*_alone]",
          "attention-bad-attributes[*integer_softmax]", "attention-bad-attributes[*window*]",
          "attention-bad-rotary[*float64]"]
  verdict: accepted
  reason: The rule is not checked.
