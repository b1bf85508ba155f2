- features: [gqa, omitted_outputs, decode]
  without: &exempt [empty_kv, rejection]
  verdict: wrong
  releases: ">=1.27"
  message: "output: "
  reason: &lost Without present outputs the past is lost, and leftover memory is read. See past-without-present.
- features: [gqa, omitted_outputs, chunk]
  without: *exempt
  verdict: wrong
  releases: ">=1.27"
  message: "output: "
  reason: *lost
- cases: [empty-batch]
  verdict: crash
  reason: A batch of 0 divides by zero.
- cases: [length-beyond-total]
  verdict: accepted
  releases: ">=1.22"
  reason: A length above the total is not checked, and the bias is read past its end.
