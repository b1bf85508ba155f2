# docs/findings-attention.md describes these.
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
- features: [attention, empty_rows]
  verdict: wrong
  fault: NaN in a row that sees nothing
  reason: A row that sees nothing is NaN. See attention-one-empty-row.
- features: [attention, output_qk]
  verdict: wrong
  fault: score modes 1 and 2 swapped
  reason: Score modes 1 and 2 are swapped. See attention-least-scores.
