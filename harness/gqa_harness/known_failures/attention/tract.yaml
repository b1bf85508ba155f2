# docs/findings-attention.md describes these.
- features: [attention, is_causal, growing_cache]
  verdict: wrong
  fault: the queries at the first key, despite the past
  reason: The causal mask leaves out the past. See attention-causal-on-a-past.
- features: [attention, opset_25]
  verdict: wrong
  fault: both sides of the window ignored
  reason: The window is ignored. See attention-least-window.
- features: [attention, empty_rows]
  verdict: wrong
  fault: NaN in a row that sees nothing
  reason: A row that sees nothing is NaN. See attention-least-empty-row.
