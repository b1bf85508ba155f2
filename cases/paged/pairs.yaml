# Every two features that can go together, in each kind of step, alone and in a ragged batch.
op: PagedAttention
dtype: float16
why: Two features that are each right alone can be wrong together.
tags: [pairs]
pairs:
  dtype: {bfloat16: {dtype: bfloat16}}
  input:
    packed: {graph.packed_qkv: true}
    latent: {attributes: {kv_cache_layout: LATENT, v_head_size: 48, scale: 0.1}, heads.kv: 1}
  rotary:
    rotary: {attributes.do_rotary: 1}
    interleaved: {attributes: {do_rotary: 1, rotary_interleaved: 1}}
  width: {offset: {attributes: {do_rotary: 1, rotary_offset: 24}, heads.rotary: 32}}
  norm: {qk_norm: {inputs: {q_norm_weight: {}, k_norm_weight: {}}}}
  scale: {scale: {attributes.scale: 0.15}}
  softcap: {softcap: {attributes.softcap: 2}}
  window: {window: {attributes.local_window_size: 11, cache.unmapped: [trailing, evicted]}}
  mask: {bidirectional: {attributes.is_causal: 0}}
  sink: {sink: {inputs.head_sink: {}}}
  codes:
    int8: {cache.dtype: int8}
    int4: {cache: {dtype: int4, scales: per_channel}}
    float8: {cache.dtype: float8}
  slots: {slot_mapping: {inputs.slot_mapping: {}}}
  metadata: {metadata: {inputs.attention_metadata: {}}}
deal:
  heads:
    llama3: {heads: {query: 32, kv: 8, size: 128}}   # Mistral 7B's too
    qwen3: {heads: {query: 16, kv: 8, size: 128}}
    qwen2: {heads: {query: 14, kv: 2, size: 64}}
    phi4: {heads: {query: 24, kv: 8, size: 128}}
    gemma3_1b: {heads: {query: 4, kv: 1, size: 256}}
    gpt_oss: {heads: {query: 64, kv: 8, size: 64}}
  blocks: {b16: {}, b64: {cache.block_size: 64}, b256: {cache: {block_size: 256, columns: 1}}}
exclude:
  an offset brings plain rotary with it: [rotary, offset]
  LATENT has none of these: [latent, [qk_norm, sink, int4]]
  only Flash has sinks for a prompt, and it needs large blocks: [sink, [b16, b64]]
cases:
  - id: paged-prompt
    deal:
      length: {s15: {steps: [{new: [15]}]}, s16: {steps: [{new: [16]}]}, s33: {steps: [{new: [33]}]}}
  - id: paged-ragged-prompt
    deal:
      length: {s17: {steps: [{new: [17, 6]}]}, s16: {steps: [{new: [1, 16, 8]}]}}
  - id: paged-chunk
    deal:
      length:
        t32: {past: [15], steps: [{new: [17]}]}
        t65: {past: [57], steps: [{new: [8]}]}
        t130: {past: [127], steps: [{new: [3]}]}
  - id: paged-mixed
    deal:
      length:
        t65: {past: [0, 62, 15], steps: [{new: [5, 3, 1]}]}
        t129: {past: [9, 125, 31, 16], steps: [{new: [2, 4, 0, 1]}]}
  - id: paged-decode
    idle: [bidirectional]   # one token has no future
    steps: [{new: [1]}]
    deal:
      length: {t16: {past: [15]}, t17: {past: [16]}, t64: {past: [63]}, t100: {past: [99]}, t129: {past: [128]}, t256: {past: [255]}}
  - id: paged-ragged-decode
    idle: [bidirectional]
    deal:
      length:
        t33: {past: [32, 5], steps: [{new: [1, 1]}]}
        t129: {past: [0, 128, 63], steps: [{new: [1, 1, 1]}]}
