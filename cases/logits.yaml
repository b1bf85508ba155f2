# Logits that are far apart, or far from 0, on keys that span several tiles and several splits.
why: A running maximum, its rescaling and the merge of splits hardly matter on ordinary logits.
tags: [logits]
heads: {query: 8, kv: 2, size: 64}
matrix:
  dtype: [float16, bfloat16]
  phase:
    prompt: {steps: [{new: [333]}], heads: {query: 4, kv: 1}}
    chunk: {past: [700], steps: [{new: [90]}], heads: {query: 4, kv: 1}}
    decode: {past: [2300, 300, 1100, 520, 260, 700], steps: [{new: [1, 1, 1, 1, 1, 1]}]}
cases:
  - id: logits
    op: GroupQueryAttention
    cache: &shared {mode: static, shared: true}
    matrix: &shapes {data.logits: [peaked, high, low, rising, falling]}
    exclude: &too_few {a few rows say nothing if such logits are rounded to 8 bits: [bfloat16, decode, [high, low]]}
  - {id: paged-logits, op: PagedAttention, cache: &pages {block_size: 256}, matrix: *shapes, exclude: *too_few}
  - id: attention-logits
    op: Attention
    attributes: &causal {is_causal: 1}
    cache: {mode: static}
    matrix: *shapes
    exclude: *too_few
  - {id: kernel-logits, op: Kernel, attributes: {lse: 1}, matrix: *shapes, exclude: *too_few}
  - id: float32-logits
    op: GroupQueryAttention
    matrix: {dtype: [float32], data.logits: [peaked, high, low, rising, falling, deep, lone]}
  - id: float64-logits
    op: Attention
    attributes: *causal
    cache: {mode: static}
    matrix: {dtype: [float64], data.logits: [peaked, high, low, rising, falling, deep]}
    exclude: {a prompt has all that they would add: [chunk]}
  - id: logits-beside
    op: GroupQueryAttention
    heads: {size: 128}
    cache: *shared
    matrix:
      data.logits: [peaked, rising, falling]
      feature:
        window: {attributes.local_window_size: 290}
        sink: {inputs.head_sink: {}}
    exclude: {the sink would take all the weight: [sink, rising]}

  - id: deep-logits
    why: &floors Kernels put -10,000, -50,000 or -65,504 for minus infinity, and these logits lie below that.
    needs: float32_logits
    data: {logits: deep}
    matrix:
      operator: &operators
        gqa: {op: GroupQueryAttention, cache: *shared}
        paged: {op: PagedAttention, cache: *pages}
        attention: {op: Attention, attributes: *causal, cache: {mode: static}}
        kernel: {op: Kernel, attributes: {lse: 1}}
  - id: exact-logits
    needs: float32_logits
    matrix: {dtype: [bfloat16], data.logits: [high, low], operator: *operators}
    exclude: {the first four cases have these: [[prompt, chunk]]}
  - id: lone-logit
    why: *floors
    data: {logits: lone}
    matrix: {dtype: [bfloat16], operator: *operators}
  - id: lone-logit-in-range
    why: The product is the logit, and lies below -50,000. Code that rounds it to float16 can still hold it.
    data: {logits: lone}
    attributes: {scale: 1}
    matrix:
      dtype: [float16]
      operator:
        gqa: {op: GroupQueryAttention, cache: *shared, inputs: &smaller {query: {std: 0.075}}}
        paged: {op: PagedAttention, cache: *pages, inputs: *smaller}
        attention: {op: Attention, attributes: *causal, cache: {mode: static}, inputs: {Q: {std: 0.075}}}
        kernel: {op: Kernel, attributes: {lse: 1}, inputs: *smaller}
