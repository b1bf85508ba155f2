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
