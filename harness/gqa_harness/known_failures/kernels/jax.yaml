- features: [bidirectional, window]
  releases: "<0.8.2"
  verdict: wrong
  fault: the window ignored
  intermittent: true # lengths, a mask or a past hide it
  reason: &unmasked local_window_size is ignored unless there is another mask. See kernel-window-without-mask.
- features: [window_right]
  releases: "<0.8.2"
  verdict: wrong
  fault: the right window ignored
  intermittent: true
  reason: *unmasked
