# Older releases, of which only these cases were traced.
- &old
  cases: [window-one-key-too-many]
  verdict: wrong
  releases: "==2026.3.1"
  fault: the window ignored
  reason: The window, smooth softmax and softcap are ignored, and a bias replaces the causal mask.
  link: https://github.com/openvinotoolkit/openvino/pull/37207
- {<<: *old, cases: ["attribute-ignored[smooth_softmax]"], fault: smooth_softmax ignored}
- {<<: *old, cases: ["attribute-ignored[softcap]"], fault: softcap ignored}
- {<<: *old, cases: ["attribute-ignored[bias]"], fault: the causal mask left out}
- cases: ["attribute-ignored[causal]"]
  verdict: wrong
  releases: &before ">=2026.3.1,<=2026.4.0"
  fault: causal=0 ignored
  reason: causal=0 is ignored.
  link: &mended https://github.com/openvinotoolkit/openvino/pull/37653
- cases: ["attribute-ignored[partial_rotary]"]
  verdict: refused
  message: must match the length of the chosen axis
  releases: *before
  reason: A partly rotated head is split at the wrong place.
  link: *mended

# Measured on 2026.5.1.
- &static
  features: [gqa, static_cache]
  without: [empty_kv, literal_dims, query_seqlens, omitted_outputs, rejection]
  providers: [openvino]
  verdict: wrong
  symptoms: [present_key is, present_value is]
  reason: &mode The kind of cache is taken from the declared shapes, and is fixed only if all of them are. See spare-cache-row.
- {<<: *static, features: [static_cache, empty_kv], without: [literal_dims, rejection], intermittent: true}
- features: [gqa, growing_cache, literal_dims]
  without: [rejection]
  verdict: refused
  message: ScatterUpdate
  reason: *mode
- &square
  cases: [as-many-tokens-as-heads]
  verdict: wrong
  where: as many tokens as heads
  seen: mixture
  reason: With fixed shapes, rotary or a norm spoils the output where tokens and query heads are equal in number.
- <<: *square
  cases: ["*prompt[*-qwen3-*-s16]", "chunk[*-qwen3-*-t33]", "chunk[*-gemma3-*-t65]"]
  features: [rotary]
  without: [query_seqlens, windowed_cache, sink]
  providers: ["openvino:static"]
- &square_static
  <<: *square
  cases:
    - ragged-prompt[qk_norm-bidirectional-qwen3-*-s16]
  providers: ["openvino:static"]
- <<: *square_static
  cases:
    - sized-*-group_2-*-rows_2-*
    - sized-*-group_4-*-rows_8-*
    - sized-*-group_6-*-rows_12-*
    - sized-*-group_8-*-rows_16-*
  intermittent: true  # it needs rotary, a norm or bfloat16, and with two heads it fails in some runs only
- &square_bfloat16
  <<: *square
  cases: [as-many-tokens-as-heads-in-bfloat16]
  intermittent: true  # it needs a CPU with bfloat16
  reason: In bfloat16, the output is spoilt where tokens and query heads are equal in number. See as-many-tokens-as-heads-in-bfloat16.
- <<: *square_bfloat16
  cases: ["rollback[bfloat16]", "empty-kv[bfloat16]", "smallest-bias[bfloat16-*-int*]",
          "computed-total-steps[decodes-shared-bfloat16]", "prompt[bfloat16-*-qwen3-*-s16]", "prompt[bfloat16-*-phi4-*-s24]"]
  providers: ["openvino:static"]
- features: [float8_cache]
  verdict: wrong
  fault: float8 codes rounded to float16 first
  intermittent: true  # in bfloat16 the next fault takes its place
  reason: A float8 code is rounded to float16 first, so a value just beside a tie gets the wrong code. See float8-just-above-a-tie.
- &codes
  features: [bfloat16, int8_cache]
  verdict: wrong
  fault: codes worked out in bfloat16
  intermittent: true  # it needs a CPU with bfloat16, and a value beside a tie
  reason: With bfloat16 activations, the codes are worked out in bfloat16. See codes-in-bfloat16.
- {<<: *codes, features: [bfloat16, int4_cache]}
- {<<: *codes, features: [bfloat16, float8_cache]}
- features: [float16, initializer]
  verdict: wrong
  fault: a constant scale rounded to float16
  intermittent: true  # it needs a value beside a tie
  reason: The inverse of a scale that is an initializer is rounded to float16. See constant-scale-in-float16.
- cases: [half-a-head-rotated-by-a-node, "fusable[*-contrib-partial]"]
  verdict: wrong
  fault: partial rotary repeated over the whole head
  reason: The contrib RotaryEmbedding rotates the whole head with narrower tables. See half-a-head-rotated-by-a-node.
- features: [gqa, qk_norm]
  verdict: wrong
  fault: q_norm_epsilon and k_norm_epsilon ignored
  reason: q_norm_epsilon and k_norm_epsilon are ignored. See epsilon-of-the-key.
- cases:
    - bad-step[batched_chunk]
    - bad-query-seqlens[no_new_keys]
    - computed-total-batched-chunk
  verdict: accepted
  reason: The node is lowered to general operators, which lack these restrictions of the schema.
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
    - bad-qkv[key_rank]
    - bad-qkv[value_rank]
    - bad-past[lengths_differ]
    - bad-rotary[ids_batch]
    - bad-rotary[ids_short]
    - bad-rotary[tables_short]
    - bad-bias[columns]
    - bad-bias[rows]
    - bad-seqlens-shape[2x2]
  verdict: accepted
  reason: Inputs are reshaped, sliced or broadcast to fit, with no check against the contract.
