- features: [chunk]
  releases: "==2.11.*"
  verdict: refused
  message: [NoValidChoicesError, "target: flex_attention"]
  intermittent: true  # only the compiled kernel, on a GPU, and only at some sizes
  reason: With grouped heads, 33 to 127 queries may find no kernel. See kernel-33-queries-in-groups-of-4.
