# Every key of the first release's known-failure format.
- cases: ["window[*]"]
  but: ["window[shared]"]
  providers: [ort-cpu]
  releases: "<1.24"
  verdict: wrong
  reason: A window of W shows W + 1 keys.
  link: https://example.org/2
- cases: [capped]
  providers: ["kernel:my_kernels:no_softcap"]
  verdict: [wrong, crash]
  message: [values are out of bounds, worst at]
  intermittent: true
  reason: It ignores the cap here too.
- features: [softcap]
  without: [omitted_outputs]
  providers: ["kernel:my_kernels:no_softcap"]
  kernels: ["no_softcap; harness: cache writes"]
  verdict: wrong
  message: matches the reference with softcap ignored
  reason: It ignores the cap.
