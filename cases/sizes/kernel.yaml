# gqa.yaml explains the keys. A kernel gets these arrays, and not those of the ONNX operators.
op: Kernel
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
fit:
  features:
    plain: {}
    window: {attributes.window: 11}
    unmapped_blocks: {attributes.window: 11, cache.unmapped: [trailing, evicted]}
    softcap: {attributes.softcap: 2}
    scale: {attributes.scale: 0.15}
    strided: {attributes.layout: packed}
    rotary: {attributes.do_rotary: 1}
    sink: {inputs.sink: {}}
    any_block_size: {cache.block_size: 3}
    interleaved_rotary: {attributes: {do_rotary: 1, rotary_interleaved: 1}}
    partial_rotary: {attributes.do_rotary: 1, heads.rotary: 16}
    rotary_offset: {attributes: {do_rotary: 1, rotary_offset: 16}, heads.rotary: 16}
    bidirectional: {attributes.causal: 0}
    bias: {inputs.bias: {}}
    window_right: {attributes: {causal: 0, window_right: 3}}
    mask: {inputs.mask: {}}
    chunked_local: {attributes.chunk: 40}
    alibi: {inputs.alibi: {}}
    tree_mask: {inputs.tree_mask: {}}
    query_offsets: {attributes.top_left: 1}
    int8_cache: {cache.dtype: int8}
    float8_cache: {cache.dtype: float8}
    per_channel_scales: {cache: {dtype: float8, scales: per_channel}}
    float8_query: {cache.dtype: float8, inputs.q_scale: {fill: 0.007}}
    key_indices: {attributes.top_k: 40}
    sequence_scales: {cache: {dtype: float8, scales: per_sequence}}
    token_scales: {cache: {dtype: e5m2, scales: per_token}}
    block_scales: {cache: {dtype: int8, scales: per_block}}
    int4_cache: {cache: {dtype: int4, scales: per_block}}
    float4_cache: {cache: {dtype: float4, scales: per_block}}
    value_size: {heads.value: 32}
    latent: {attributes: {latent: 1, scale: 0.07}, heads.value: 32}
  bundles:
    - [plain]
    - [window]
    - [unmapped_blocks]
    - [softcap, scale, strided, rotary]
    - [sink, any_block_size, interleaved_rotary, partial_rotary, rotary_offset]
    - [bidirectional, bias]
    - [window_right, mask]
    - [chunked_local]
    - [alibi]
    - [tree_mask]
    - [query_offsets]
    - [int8_cache]
    - [float8_cache, per_channel_scales]
    - [float8_query]
    - [key_indices]
    - [sequence_scales]
    - [token_scales]
    - [block_scales]
    - [int4_cache]
    - [float4_cache]
    - [value_size]
    - [latent]
  window: attributes.window
  deal:
    nan: {data.unused: nan}
    infinity: {data.unused: infinity}
  sizes:
    block: [16, 64, 256]
    plain: {group: [1, 4, 5, 6, 8, 12, 16, 32]}
    block_scales: &in_blocks {size: [64, 96, 128, 192, 256]}
    int4_cache: *in_blocks
    float4_cache: *in_blocks
    any_block_size: {block: [1, 3, 48]}
    value_size: {size: [[64, 32], [64, 256], [96, 64], [128, 64], [192, 128], [256, 128]]}
    latent: {kv: 1, size: [[64, 32], [128, 64], [192, 128], [288, 256], [576, 512]], group: [2, 5, 8, 16, 32, 128]}
exclude:
  a window would leave the fastest kernels: [plain, window]
  at the top left a window hides no past: [query_offsets, window]
  these codes get no NaN: [[int8_cache, block_scales, int4_cache, float4_cache], [nan, infinity]]
  nor can those of float8 be infinite: [[float8_cache, float8_query, sequence_scales], infinity]
cases:
  - {id: kernel-sized-prompt, fit: {phase: prompt}, exclude: {both alignments are the same: [query_offsets]}}
  - {id: kernel-sized-chunk, fit: {phase: chunk}}
  - id: kernel-sized-decode
    fit: {phase: decode}
    exclude: {one token has no future: [[bidirectional, window_right, tree_mask]], it would see one key: [query_offsets]}
