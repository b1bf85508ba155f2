# gqa.yaml explains the keys. All entries of a batch have the same lengths, and heads come in no groups.
op: MultiHeadAttention
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
attributes: {unidirectional: 1}
ragged: {even: [past, new]}
fit:
  features:
    plain: {}
    bidirectional: {attributes.unidirectional: 0, cache.mode: none}   # an encoder, so only a prompt
    padding_mask: {inputs.key_padding_mask: {}}
    qkv_bias: {inputs.bias: {}}
    scale: {attributes.scale: 0.15}
    bias: {inputs.attention_bias.shape: [1, null, null, null]}
  bundles:
    - [plain]
    - [bidirectional]
    - [padding_mask, qkv_bias, scale, bias]
  window: attributes.window   # there is none
  sizes:
    plain: &sizes {group: [1], size: [32, 64, 80, 128]}
    bidirectional: *sizes
    padding_mask: *sizes
    qkv_bias: *sizes
    scale: *sizes
    bias: *sizes
cases:
  - {id: mha-sized-prompt, fit: {phase: prompt}}
  - {id: mha-sized-chunk, fit: {phase: chunk}}
  - {id: mha-sized-decode, fit: {phase: decode}}
