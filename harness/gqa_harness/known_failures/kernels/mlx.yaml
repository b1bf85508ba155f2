- cases: [kernel-logit-overflows, "float16-overflow[wide_head_large]"]
  verdict: wrong
  where: products beyond float16
  seen: nan
  intermittent: true # seen on the CPU; a Mac runs another kernel
  reason: On the CPU the logits are held in float16, so one above 65,504 makes its row NaN. See kernel-logit-overflows.
