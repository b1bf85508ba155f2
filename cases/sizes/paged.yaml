# gqa.yaml explains the keys.
op: PagedAttention
why: Kernels change their code path with the sizes, and a feature can be lost on one path alone.
tags: [sizes]
fit:
  features:
    plain: {}
    window: {attributes.local_window_size: 11}
    unmapped_blocks: {attributes.local_window_size: 11, cache.unmapped: [trailing, evicted]}
    bidirectional: {attributes.is_causal: 0}
    softcap: {attributes.softcap: 2}
    scale: {attributes.scale: 0.15}
    rotary: {attributes.do_rotary: 1}
    packed_qkv: {graph.packed_qkv: true}
    qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}
    sink: {inputs.head_sink: {}}
    metadata: {inputs.attention_metadata: {}}
    slot_mapping: {inputs.slot_mapping: {}, cache.unmapped: trailing}
    interleaved_rotary: {attributes: {do_rotary: 1, rotary_interleaved: 1}}
    partial_rotary: {attributes.do_rotary: 1, heads.rotary: 32}
    rotary_offset: {attributes: {do_rotary: 1, rotary_offset: 16}, heads.rotary: 32}
    int8_cache: {cache.dtype: int8}
    int4_cache: {cache.dtype: int4}
    per_channel_scales: {cache: {dtype: int4, scales: per_channel}}
    float8_cache: {cache.dtype: float8}
    latent: {attributes: {kv_cache_layout: LATENT, v_head_size: 48, scale: 0.07}}
  bundles:
    - [plain]
    - [window]
    - [unmapped_blocks]
    - [bidirectional, slot_mapping, interleaved_rotary, partial_rotary, rotary_offset]
    - [softcap, scale, rotary, packed_qkv, qk_norm]
    - [sink, metadata]
    - [int8_cache]
    - [int4_cache, per_channel_scales]
    - [float8_cache]
    - [latent]
  window: attributes.local_window_size
  deal:
    with_metadata: {inputs.attention_metadata: {}}
    rotated: {attributes.do_rotary: 1}
  sizes:
    block: [16, 128, 256]
    plain: {group: [4, 5, 6, 8, 12, 16, 32]}
    sink: {block: [256]}   # FlashAttention needs large pages
    latent: {kv: 1, size: [64, 80, 96, 128, 160, 192, 256, 512, 576], group: [2, 5, 8, 16, 32, 128]}
exclude:
  the schema has only 16-bit types: [float32]
  a window would leave the fastest kernels: [plain, [window, rotated]]
  these are rotated already: [[rotary, partial_rotary], rotated]
  this has metadata already: [metadata, with_metadata]
cases:
  - {id: paged-sized-prompt, fit: {phase: prompt}}
  - {id: paged-sized-chunk, fit: {phase: chunk}}
  - {id: paged-sized-decode, fit: {phase: decode}, exclude: {one token has no future: [bidirectional]}}
