# gqa.yaml explains the keys. Gradients have arrays of their own, in the phases that training has.
op: Kernel
why: The backward pass has other tiles than the forward pass, and a feature can be lost on one path alone.
tags: [sizes, backward]
attributes: {backward: 1}
fit:
  features:
    plain: {}
    window: {attributes.window: 11}
    softcap: {attributes.softcap: 2}
    scale: {attributes.scale: 0.15}
    sink: {inputs.sink: {}}
    dsink: {inputs.sink: {}, attributes.dsink: 1}
    bidirectional: {attributes.causal: 0}
    bias: {inputs.bias: {}}
    dbias: {inputs.bias: {}, attributes.dbias: 1}
    mask: {inputs.mask: {}}
    query_offsets: {attributes.top_left: 1}
  bundles:
    - [plain]
    - [window]
    - [softcap, scale, sink, dsink]
    - [bidirectional, bias, dbias]
    - [mask, query_offsets]
  window: attributes.window
  sizes:
    block: [16]
    plain: {group: [1, 4, 5, 6, 8, 12, 16, 32]}
exclude:
  a window would leave the fastest kernels: [plain, window]
  at the top left a window hides no past: [query_offsets, window]
cases:
  - {id: backward-sized-prompt, fit: {phase: prompt}, exclude: {both alignments are the same: [query_offsets]}}
  - {id: backward-sized-chunk, fit: {phase: chunk}}
