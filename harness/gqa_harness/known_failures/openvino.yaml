# Older releases, of which only these cases were traced.
- cases:
    - window-one-key-too-many
    - attribute-ignored[smooth_softmax]
    - attribute-ignored[softcap]
    - attribute-ignored[bias]
  verdict: wrong
  releases: "==2026.3.1"
  reason: The window, smooth softmax and softcap are ignored, and a bias replaces the causal mask.
  link: https://github.com/openvinotoolkit/openvino/pull/37207
- cases: ["attribute-ignored[causal]", "attribute-ignored[partial_rotary]"]
  verdict: [wrong, refused]
  releases: ">=2026.3.1,<=2026.4.0"
  reason: causal=0 is ignored, and a partly rotated head is split at the wrong place.
  link: https://github.com/openvinotoolkit/openvino/pull/37653

# Measured on 2026.5.1.
- features: [static_cache]
  without: [literal_dims, query_seqlens, omitted_outputs, rejection]
  but: ["ragged-decode[*empty_kv*"]
  providers: [openvino]
  verdict: wrong
  message: present_key is
  reason: &mode The kind of cache is taken from the declared shapes, and is fixed only if all of them are. See spare-cache-row.
- features: [growing_cache, literal_dims]
  without: [rejection]
  verdict: refused
  message: ScatterUpdate
  reason: *mode
- features: [float8_cache, query_seqlens, batch]
  verdict: refused
  message: "unsupported src_prc: f8e4m3"
  reason: &select The node is lowered to a Select on float8, which has no kernel. See float8-with-query-seqlens.
- cases: ["chunk[float8-query_seqlens-*"]
  providers: ["openvino:static"]
  verdict: refused
  message: "unsupported src_prc: f8e4m3"
  reason: *select
- cases: [as-many-tokens-as-heads]
  verdict: wrong
  message: "output: "
  reason: &square With fixed shapes, rotary or a norm spoils the output where tokens and query heads are equal in number.
- cases: ["*prompt[*-qwen3-*-s16]", "chunk[*-qwen3-*-t33]", "chunk[*-gemma3-*-t65]"]
  features: [rotary]
  without: [query_seqlens, windowed_cache, sink]
  providers: ["openvino:static"]
  verdict: wrong
  message: "output: "
  reason: *square
- cases: ["ragged-prompt[qk_norm-bidirectional-qwen3-*-s16]"]
  providers: ["openvino:static"]
  verdict: wrong
  message: "output: "
  reason: *square
- cases: [float8-just-above-a-tie]
  verdict: wrong
  message: (codes)
  reason: &twice A float8 code is rounded to float16 first, so a value just beside a tie gets the wrong code.
- features: [float8_cache]
  verdict: wrong
  message: (codes)
  intermittent: true  # it needs a value beside a tie, which depends on the seed
  reason: *twice
- features: [float8_cache, omitted_outputs]
  without: [empty_kv]
  verdict: wrong
  message: "output: "
  intermittent: true
  reason: *twice
- cases: [epsilon-of-the-key, "norm-epsilon[*-key]", "norm-epsilon[*-query]"]
  verdict: wrong
  reason: q_norm_epsilon and k_norm_epsilon are ignored.
- cases: ["legacy-seqlens-shape[1xBx1-*"]
  verdict: refused
  message: Rank of `seqlens_k`
  reason: seqlens_k may have two dimensions at most.
- cases:
    - bad-heads[odd_size]
    - bad-heads[odd_size_for_rotary]
    - bad-rotary[odd_width]
    - bad-rotary[unused_tables_short]
    - bad-step[batched_chunk]
    - bad-step[no_tokens]
    - bad-past[one_present]
    - bad-windowed[int4_rows]
    - bad-windowed[int8_rows]
    - bad-windowed[no_present]
    - bad-query-seqlens[no_new_keys]
    - bad-query-seqlens[no_present]
    - computed-total-batched-chunk
    - empty-batch
  verdict: accepted
  reason: The node is lowered to general operators, which lack these limits of ONNX Runtime's kernels.
- cases:
    - bad-total[below_new_keys]
    - bad-total[beyond_past_and_new]
    - bad-total[negative]
    - bad-total[two]
    - bad-total[zero]
    - bad-query-seqlens[total_below_rows]
    - empty-constant-total
  verdict: accepted
  reason: total_sequence_length is not checked.
- cases:
    - bad-qkv[key_length]
    - bad-qkv[key_rank]
    - bad-qkv[value_rank]
    - bad-past[lengths_differ]
    - bad-rotary[ids_batch]
    - bad-rotary[ids_short]
    - bad-rotary[tables_short]
    - bad-bias[columns]
    - bad-bias[rows]
    - bad-quantisation[width_alone]
    - bad-seqlens-shape[2x2]
  verdict: accepted
  reason: Inputs are reshaped, sliced or broadcast to fit, with no check against the contract.
