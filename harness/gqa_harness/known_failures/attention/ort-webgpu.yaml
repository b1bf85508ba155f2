# Measured on plugin 0.4.0, through Vulkan. docs/findings/ort-webgpu.md describes these.
- &sums
  features: [attention, float16]
  kernels: [function body]
  verdict: wrong
  max_ratio: 5
  intermittent: true
  reason: MatMul sums in float16, and the bound allows for sums in float32. See attention-sums-in-float16.
- {<<: *sums, cases: [attention-sums-in-float16], max_ratio: 12}
