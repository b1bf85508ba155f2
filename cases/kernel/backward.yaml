# Gradients. cases/sizes/backward.yaml has them at every size.
op: Kernel
tags: [backward]
heads: {query: 8, kv: 2, size: 64}
attributes: {backward: 1}
cases:
  - id: backward
    why: The backward pass is a second kernel, and can lose any feature that the first one has.
    matrix:
      dtype: [float16, bfloat16, float32]
      phase:
        prompt: {steps: [{new: [150]}]}
        ragged: {past: [0, 70, 131], steps: [{new: [67, 20, 1]}]}
      feature:
        plain: {}
        dense: {data.values: dense}
        no_groups: {heads.kv: 8}
        one_kv_head: {heads.kv: 1}
        scale: {attributes.scale: 0.2}
        bidirectional: {attributes.causal: 0}
        window: {attributes.window: 37}
        both_windows: {attributes: {causal: 0, window: 20, window_right: 9}}
        chunks: {attributes.chunk: 48}
        softcap: {attributes.softcap: 2}
        alibi: {inputs.alibi: {}}
        mask: {inputs.mask: {}}
        top_k: {attributes.top_k: 24}
        sink: {inputs.sink: {}}
        dsink: {inputs.sink: {}, attributes.dsink: 1}
        sink_in_a_window: {inputs.sink: {}, attributes: {dsink: 1, window: 37}}
        bias: {inputs.bias: {}}
        dbias: {inputs.bias: {}, attributes.dbias: 1}
        capped_bias: {inputs.bias: {}, attributes: {dbias: 1, softcap: 2}}
        value_size: {heads.value: 32}
        views: {attributes.layout: sliced}
        spaced: {attributes.layout: spaced}

  - id: backward-alignment
    why: With fewer or more queries than keys, the two alignments differ. Hidden keys have a gradient of exactly 0.
    matrix:
      dtype: [float16, bfloat16, float32]
      alignment: {top_left: {attributes.top_left: 1}, bottom_right: {}}
      lengths:
        fewer_queries: {past: [200], steps: [{new: [70], append: false}]}
        more_queries: {past: [70], steps: [{new: [200], append: false}]}

  - id: backward-empty-rows
    why: A query that sees no key has a dq of 0, and adds nothing to dk and dv.
    past: [40, 0, 90]
    steps: [{new: [70, 5, 90], append: false}]
    matrix:
      dtype: [float16, bfloat16, float32]
      feature:
        plain: {}
        mask: {inputs.mask: {}}
        dsink: {inputs.sink: {}, attributes.dsink: 1}

  - id: backward-shared-bias
    why: The gradient of a broadcast bias is a sum over the axes that share it.
    inputs: {bias: {}}
    attributes: {dbias: 1, causal: 0}
    past: [30, 30, 30]
    steps: [{new: [40, 40, 40]}]
    matrix:
      dtype: [float16, bfloat16, float32]
      attributes.broadcast: [batch, heads, queries, all]

  - id: backward-logits
    why: The weights are worked out again from the log-sum-exp, which is large here.
    tags: [backward, logits]
    needs: [float32_logits]
    matrix:
      dtype: [float16, bfloat16]
      data.logits: [peaked, high, low, rising, falling]
      phase: &phases
        prompt: {steps: [{new: [200]}]}
        one_query: {past: [127], steps: [{new: [1]}]}
        chunk: {past: [700], steps: [{new: [9]}]}
    exclude: {one query on a ramp has one key that counts: [one_query, [rising, falling]]}

  - id: backward-rounded-logits
    why: The same, in code that may round its logits to 16 bits.
    tags: [backward, logits]
    matrix:
      dtype: [float16, bfloat16, float32]
      data.logits: [peaked, high, low]
      phase: *phases
    exclude:
      bfloat16 cannot hold such logits: [bfloat16, [high, low]]
      one query's dq would be within the noise of its rounded logits: [float16, one_query, [high, low]]

  - id: backward-very-low-logits
    why: The spare keys and queries of a tile have a logit of 0, whose weight overflows where the log-sum-exp is below -89.
    links: [https://github.com/NVIDIA/cudnn-frontend/issues/1072, https://github.com/pytorch/pytorch/issues/196678]
    tags: [backward, logits]
    attributes: {causal: 0}
    idle: [bidirectional]
    inputs: {query: {mean: -7, std: 0.2}, key: {mean: 1.9, std: 0.35}}
    matrix:
      lengths:
        one_query: {past: [127], steps: [{new: [1]}]}
        half_a_tile: {steps: [{new: [192]}], inputs.mask: {}}
        few_keys: {steps: [{new: [40]}]}
      kind:
        float32: {dtype: float32}
        float16: {dtype: float16, needs: [float32_logits]}
        bfloat16: {dtype: bfloat16, needs: [float32_logits]}

  - id: backward-smoke
    why: Gradients, for a first try.
    tags: [backward, smoke]
    past: [0, 40]
    steps: [{new: [70, 9]}]
    matrix:
      feature:
        float16: {dtype: float16}
        bfloat16: {dtype: bfloat16}
        float32: {dtype: float32}
        window: {attributes.window: 20}
        dsink: {inputs.sink: {}, attributes.dsink: 1}
        dbias: {inputs.bias: {}, attributes.dbias: 1}
