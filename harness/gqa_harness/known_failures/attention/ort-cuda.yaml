# docs/findings-attention.md describes these. The function body serves opset 25 and float64.
- features: [attention, is_causal, growing_cache, query_offsets]
  kernels: [FLASH_ATTENTION, EFFICIENT_ATTENTION]
  verdict: wrong
  fault: the queries aligned to the last key
  reason: On a past, the last query is lined up with the last key. See attention-new-keys-beyond-the-queries.
- features: [attention, opset_25, is_causal]
  without: &loads [bfloat16, rejection]
  verdict: crash
  message: SIGSEGV
  reason: &body A function body with a causal mask or a window kills the process. See attention-least-causal-body.
- {features: [attention, opset_25, window], without: *loads, verdict: crash, message: SIGSEGV, reason: *body}
- {features: [attention, opset_25, window_right], without: *loads, verdict: crash, message: SIGSEGV, reason: *body}
- {features: [attention, float64, is_causal], without: *loads, verdict: crash, message: SIGSEGV, reason: *body}
- features: [attention, float64, empty_rows]
  kernels: [function body]
  verdict: wrong
  fault: NaN in a row that sees nothing
  reason: In float64, the function body gives NaN for a row that sees nothing. See attention-least-empty-row.
- cases: ["fusable[optimised-contrib-no_cache]"]
  verdict: crash
  message: SIGSEGV
  reason: Fusing the rotary nodes into a GroupQueryAttention without a past kills the process.

# The checks that it shares with the CPU kernel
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
