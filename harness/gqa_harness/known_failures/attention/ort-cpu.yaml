# docs/findings/ort-cpu.md describes these.
- features: [attention, is_causal, more_keys, growing_cache]
  kernels: [kernel]
  verdict: wrong
  fault: no causal mask for a single query
  reason: One query on a past gets no causal mask, even if K has later keys. See attention-new-keys-beyond-the-queries.
- features: [attention, biased_scores]
  releases: "!=1.23.1,!=1.23.2"
  kernels: [kernel]
  verdict: wrong
  fault: the lowest number for hidden keys in score mode 2
  reason: Score mode 2 holds the type's lowest number for a hidden key, not minus infinity. See attention-least-scores.
- features: [attention, mask_over_queries]
  without: [rejection]
  kernels: [kernel]
  verdict: refused
  message: inconsistent q_sequence_length
  reason: A mask is not broadcast over the queries. See attention-least-mask.
- features: [attention, mask_rank_1]
  kernels: [kernel]
  verdict: refused
  message: &rank attn_mask must be 2D or 3D or 4D
  reason: &low_rank A mask of rank 0 or 1 is refused. See attention-least-mask.
- {features: [attention, mask_rank_0], kernels: [kernel], verdict: refused, message: *rank, reason: *low_rank}
- features: [attention, short_mask]
  without: [rejection]
  kernels: [kernel]
  verdict: refused
  message: &columns inconsistent total_sequence_length
  reason: &narrow A mask with fewer columns than keys is neither padded nor broadcast. See attention-least-mask.
- {features: [attention, mask_over_keys], kernels: [kernel], verdict: refused, message: *columns, reason: *narrow}
- cases: [attention-zero-scale, attention-least-zero-scale]
  without: [float64] # which the function body serves
  verdict: refused
  message: scale must be greater than 0
  reason: A scale of 0 is refused.
- features: [attention, symbolic_dims, rank_3]
  without: [rejection]
  verdict: refused
  message: &zero "Got invalid dimensions for output"
  reason: &inferred Shape inference takes an unknown size for 0, so a bound output is refused. See attention-least-symbolic.
- {features: [attention, symbolic_dims, output_qk], without: [rejection], verdict: refused, message: *zero, reason: *inferred}
- cases: ["attention-bad-lengths[*with_present]", "attention-bad-rotary[*odd_head]",
          "attention-bad-attributes[*integer_softmax]", "attention-bad-attributes[*negative_score_mode]"]
  verdict: accepted
  reason: The rule is not checked.

# Faults that later releases mended, as far as the smoke and regression cases show them. First the kernel's.
- &remainder
  features: [attention]
  releases: "==1.23.0"
  verdict: wrong
  fault: query heads mapped to KV heads by remainder
  reason: Query head n reads KV head n mod K. See attention-two-groups.
  link: https://github.com/microsoft/onnxruntime/pull/25966
- &ignored
  features: [attention, nonpad_kv_seqlen]
  releases: "==1.24.*"
  kernels: [kernel]
  verdict: wrong
  fault: nonpad_kv_seqlen ignored
  reason: nonpad_kv_seqlen is ignored. See attention-causal-with-lengths.
- {<<: *ignored, features: [attention, nonpad_kv_seqlen, decode], fault: no causal mask for a single query, intermittent: true}
- &lengths
  features: [attention, is_causal, nonpad_kv_seqlen, chunk]
  releases: ">=1.25,<1.28"
  verdict: wrong
  fault: the queries at the first key, despite nonpad_kv_seqlen
  reason: The causal mask leaves out the lengths. See attention-causal-with-lengths.
  link: https://github.com/microsoft/onnxruntime/issues/28904
- {<<: *lengths, features: [attention, is_causal, negative_offset]}
- &empty
  features: [attention, empty_rows, mask]
  releases: "<1.28,!=1.23.1,!=1.23.2"
  kernels: [kernel]
  verdict: wrong
  fault: the mean of the whole cache in a row that sees nothing
  reason: A row that sees nothing is not zero. See attention-one-empty-row.
  link: https://github.com/onnx/onnx/pull/8068
- {<<: *empty, releases: ">=1.23.1,<1.24", fault: &nan NaN in a row that sees nothing}
- {<<: *empty, features: [attention, empty_rows, bias], releases: "<1.28", fault: *nan}
- &cap
  features: [attention, softcap]
  releases: "<1.27"
  verdict: wrong
  fault: softcap after the masks, so that hidden keys leak
  reason: The cap follows the masks. See attention-cap-before-mask.
  link: https://github.com/microsoft/onnxruntime/pull/28379
- &mode
  features: [attention, capped_scores]
  releases: "<1.27"
  verdict: wrong
  fault: the masks in place of softcap in score mode 1
  reason: Score mode 1 comes after the masks, and before the cap. See attention-least-scores.
- features: [attention, present_without_past]
  without: [float64, bfloat16, rejection]
  releases: "<1.24"
  verdict: refused
  message: past_key and present_key both null
  reason: A present without a past is refused. See attention-first-present.
  link: https://github.com/microsoft/onnxruntime/issues/26262
- features: [attention, float16]
  releases: "<1.25"
  kernels: [kernel]
  verdict: wrong
  max_ratio: 12
  intermittent: true
  reason: The products are summed in float16. See attention-sums-in-float16.
- cases: ["attention-smoke[bool]"]
  releases: "<1.25"
  verdict: refused
  message: not compatible with kv_num_heads
  reason: A mask's heads are checked against the KV heads.

# The function body is that of the onnx which a release was built with.
- {<<: *remainder, releases: "==1.23.*", kernels: &body [function body]}
- {<<: *cap, releases: "==1.27.*", kernels: *body}
- {<<: *mode, releases: "==1.27.*", kernels: *body}
- {<<: *empty, features: [attention, empty_rows], releases: "<1.32", kernels: *body, fault: *nan}
- {<<: *lengths, features: [attention, is_causal, nonpad_kv_seqlen], releases: "<1.32", kernels: *body}
- &float32
  features: [attention, float64, bias, is_causal]
  without: [rejection, mask_type]
  releases: "<1.32"
  verdict: refused
  message: (Add) bound to different types
  reason: The function body builds its own masks in float32. See attention-least-float64-body.
- {<<: *float32, features: [attention, float64, bias, nonpad_kv_seqlen]}
- {<<: *float32, features: [attention, bfloat16, bias]}
- features: [attention, float64, softmax_precision, softmax_scores]
  but: ["*[in_float64-*"]
  releases: "<1.32"
  verdict: refused
  message: of output arg (qk_matmul_output)
  reason: The function body does not cast the weights back for score mode 3. See attention-least-float64-body.
- cases: [attention-least-float64, "attention-least-causal-body[float64]", "attention-least-empty-row[float64]"]
  releases: "<1.24"
  verdict: wrong
  message: OrtValue shape verification failed
  reason: The function body drops the output's axes of length 1. See attention-least-float64.
