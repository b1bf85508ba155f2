# docs/findings-attention.md describes these.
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
