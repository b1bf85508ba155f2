# Measured on 1.32.0. docs/findings/ort-cuda.md describes these.
- features: [attention, is_causal, growing_cache, query_offsets]
  without: [prompt]
  kernels: [FLASH_ATTENTION, EFFICIENT_ATTENTION]
  verdict: wrong
  fault: the queries aligned to the last key
  reason: On a past, the last query is lined up with the last key. See attention-new-keys-beyond-the-queries.

- features: [attention, value_size]
  kernels: [EFFICIENT_ATTENTION]
  verdict: wrong
  seen: mixture
  reason: With a V of at most 64 channels, the product of a wider Q and K is wrong. See attention-narrow-values.

- &split
  cases: [attention-split-keys-head-of-160]
  kernels: [FLASH_ATTENTION]
  verdict: wrong
  symptoms: ["Y: "]
  seen: leftover
  reason: With heads of 136 to 160 channels and split keys, the rows overlap. See attention-split-keys-head-of-160.
  link: https://github.com/microsoft/onnxruntime/pull/26924
- {<<: *split, cases: ["attention-*size_160*"], intermittent: true}  # the GPU decides whether the keys are split

- cases: [attention-odd-head-on-a-past, "attention-head-size[size_63-*-growing]", "attention-value-size[v_odd-*-growing-*"]
  verdict: wrong
  symptoms: ["Y: ", "present_key: ", "present_value: ", had to stay, unwritten]
  seen: leftover
  reason: &copy The past is copied 8 bytes at a time, and the rest of a head is lost. See attention-odd-head-on-a-past.
- cases: ["attention-head-size[size_1-*-growing]"]
  verdict: crash
  message: "CUDA failure 1: invalid argument"
  reason: *copy

- cases: ["fusable[optimised-contrib-no_cache]"]
  verdict: crash
  message: SIGSEGV
  reason: Fusing the rotary nodes into a GroupQueryAttention without a past kills the process.

# The function body serves opset 25, float64, and a mask of another type than Q.
- &body
  features: [attention, opset_25]
  without: [bidirectional, bfloat16, rejection]
  verdict: crash
  message: SIGSEGV
  reason: A function body with a causal mask or a window kills the process. See attention-least-causal-body.
- {<<: *body, features: [attention, float64], but: ["attention-value-type[float64_float32-*"]}
- {<<: *body, features: [attention, mask_type], but: ["attention-smoke[other_types]"]}
- {<<: *body, features: [attention, window], without: [bfloat16, rejection]}
- {<<: *body, features: [attention, window_right], without: [bfloat16, rejection]}
- features: [attention, empty_rows]
  without: [float16]
  kernels: [function body]
  verdict: wrong
  fault: NaN in a row that sees nothing
  reason: In float32 and float64, the function body gives NaN for a row that sees nothing. See attention-least-empty-row.

- cases: [attention-softmax-in-float64, "attention-softmax-precision[in_float64-*"]
  without: [opset_25, float64]
  verdict: refused
  message: softmax_precision must be a valid TensorProto data type
  reason: A softmax in float64 is refused. See attention-softmax-in-float64.
- cases: ["attention-bad-scatter[*does_not_fit]", "attention-bad-rotary[*id_beyond_the_tables]"]
  verdict: accepted
  reason: &unchecked The rule is not checked.

# The checks that it shares with the CPU kernel
- cases: [attention-zero-scale, attention-least-zero-scale]
  without: [float64]
  verdict: refused
  message: scale must be greater than 0
  reason: A scale of 0 is refused. See attention-least-zero-scale.
- cases: ["attention-bad-lengths[*with_present]", "attention-bad-rotary[*odd_head]",
          "attention-bad-attributes[*negative_score_mode]"]
  verdict: accepted
  reason: *unchecked
- features: [attention, mask_over_queries]
  without: &kernel [opset_25, float64, rejection]
  verdict: refused
  message: inconsistent q_sequence_length
  reason: A mask is not broadcast over the queries. See attention-least-mask.
- features: [attention, mask_rank_1]
  without: *kernel
  verdict: refused
  message: &rank attn_mask must be 2D or 3D or 4D
  reason: &low_rank A mask of rank 0 or 1 is refused. See attention-least-mask.
- {features: [attention, mask_rank_0], without: *kernel, verdict: refused, message: *rank, reason: *low_rank}
- features: [attention, short_mask]
  without: *kernel
  verdict: refused
  message: &columns inconsistent total_sequence_length
  reason: &narrow A mask with fewer columns than keys is neither padded nor broadcast. See attention-least-mask.
- {features: [attention, mask_over_keys], without: *kernel, verdict: refused, message: *columns, reason: *narrow}
- features: [attention, symbolic_dims, rank_3]
  without: [rejection]
  verdict: refused
  message: &zero "Got invalid dimensions for output"
  reason: &inferred Shape inference takes an unknown size for 0, so a bound output is refused. See attention-least-symbolic.
- {features: [attention, symbolic_dims, output_qk], without: [rejection], verdict: refused, message: *zero, reason: *inferred}
