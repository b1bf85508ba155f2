title: PyTorch
owner: PyTorch
seen: 2.11.0, on an H100
about: Releases after 2.11.0 have been run only on a CPU.
findings:
  - id: sdpa-gives-nan-causal-mask
    title: SDPA gives NaN for a causal mask with a scale of 0 or below
    op: scaled_dot_product_attention
    kind: disagreement
    rule: The flash backend differs from the math backend. No ONNX schema applies.
    seen: 2.13.0 and 2.16.0 on the CPU in every type, and 2.11.0 on an H200 in the 16-bit ones
    cases: [negative-scale]
    text:
      - >-
        Input: two tokens, Q = K = 0, V = 1, `scale=-1` or 0, `is_causal=True`. The flash backend gives NaN, and the math backend
        is right.
    excuses:
      # intermittent: the efficient backend is right, and so is any call with a mask
      - {family: [torch-sdpa], cases: [negative-scale, flash-negative-scale], verdict: wrong, seen: nan, intermittent: true}
      # intermittent: seen on a CPU, and not tried on a GPU
      - {family: [torch-sdpa], cases: ['attention-zero-scale[float16]', 'attention-zero-scale[bfloat16]',
         'attention-zero-scale[float32]', kernel-scale-not-positive], verdict: wrong, seen: nan, intermittent: true}

  - id: cudnn-boolean-mask-adds-only
    title: For cuDNN, a boolean mask adds only -65,504
    op: scaled_dot_product_attention
    kind: disagreement
    rule: On a CPU a masked key is hidden, whatever its logit.
    cases: ['deep-logits[float16-decode-gqa]']
    text:
      - It needs the cuDNN backend, which is the default on an H100.
      - >-
        Input: visible logits of -120,000, and padding under a boolean mask. The output is the padding's value.
      - >-
        Cause: for the cuDNN backend, `convert_boolean_attn_mask_cudnn` turns `False` into -65,504. `kernel-padding-far-above` is
        the smallest case that follows from this. It has run only on a CPU, where it passes.
    excuses:
      # intermittent: only on a GPU that takes the cuDNN backend
      - {family: [torch-sdpa], cases: [kernel-padding-far-above, 'deep-logits[*-decode-*]', 'lone-logit*[*-decode-*]'],
         verdict: wrong, where: after the first sequence, seen: leftover, intermittent: true}

  - id: cudnn-backward-pass-gives-nan
    title: cuDNN's backward pass gives NaN for one query with very low logits
    op: scaled_dot_product_attention
    kind: disagreement
    rule: The flash and the efficient backend are right.
    owner: cuDNN
    cases: ['backward-very-low-logits[one_query-float16]']
    links: ['https://github.com/NVIDIA/cudnn-frontend/issues/1072']
    text:
      - It needs `backend=cudnn`, and shows in both 16-bit types.
      - >-
        Input: one query on 128 keys, with every logit below -90. The output and dq are right, and all of dk and dv is NaN.
      - >-
        float16 needs far less. With cuDNN 9.19 on an H200, dv has NaN once the log-sum-exp is below -11.1, and dk at -20. In
        bfloat16 both begin at -88.7. Those are where exp(-lse) overflows the type.
    excuses:
      # intermittent: only on a GPU that takes the cuDNN backend
      - {family: [torch-sdpa], cases: ['backward-very-low-logits[one_query-*]', 'backward-*logits[*-low-one_query]'],
         verdict: wrong, fault: NaN in dk and dv of one query whose logits are all very low, intermittent: true}

  - id: cudnn-dq-nan
    title: cuDNN's backward pass gives NaN in dq for very low logits under a mask
    op: scaled_dot_product_attention
    kind: disagreement
    rule: The output is finite, and so are the true gradients.
    owner: cuDNN
    cases: ['backward-very-low-logits[half_a_tile-float16]']
    links: ['https://github.com/pytorch/pytorch/issues/196678']
    text:
      - 'Input: 192 tokens with a mask, and every logit below -90, with `backend=cudnn`. All of dq is NaN, in both 16-bit types.'
      - In float16 a log-sum-exp of -20 is enough, and -12 is not. `jax:cudnn` has the fault too, with JAX 0.11.2.
      - By the upstream report, the length must be an odd multiple of 64.
    excuses:
      # intermittent: only on a GPU that takes the cuDNN backend
      - {family: [torch-sdpa], cases: ['backward-very-low-logits[half_a_tile-*]'], verdict: wrong, intermittent: true,
         fault: 'NaN in dq from the spare keys of a tile, where all logits are very low'}
      - {family: [jax], providers: ['jax:cudnn'], cases: ['backward-very-low-logits[half_a_tile-*]'], verdict: wrong,
         fault: 'NaN in dq from the spare keys of a tile, where all logits are very low'}

  - id: compiled-kernel-refuses-some-short
    title: The compiled kernel refuses some short chunks with grouped heads
    op: flex_attention
    kind: disagreement
    rule: The uncompiled function takes the same input. No ONNX schema applies.
    cases: [kernel-33-queries-in-groups-of-4]
    links: ['https://github.com/pytorch/pytorch/pull/185349']
    text:
      - >-
        Input: 4 query heads on one KV head, a block mask, and 33 or 90 queries on 790 keys. It raises `NoValidChoicesError`. 32
        queries are right.
      - >-
        Cause: the kernel for decodes packs a group's rows into one tile, and takes no tile larger than the mask's block of 128.
        `flex_decoding.py` of 2.16.0 caps that tile, so the fault is likely gone there.
    excuses:
      # intermittent: only the compiled kernel, on a GPU, and only at some sizes
      - {family: [torch-flex], features: [chunk], releases: ==2.11.*, verdict: refused,
         message: [NoValidChoicesError, 'target: flex_attention'], intermittent: true}
