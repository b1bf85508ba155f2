# Masks, ALiBi and the log-sum-exp. The batch mixes a prompt, a chunk and a decode.
op: Kernel
heads: {query: 8, kv: 2, size: 64}
past: [0, 53, 100]
steps: [{new: [17, 5, 1]}, {new: [1, 1, 1]}]
matrix:
  dtype: [float16, bfloat16, float32]
cases:
  - id: kernel-lse
    why: Split keys and cascades are merged by the log-sum-exp, so it must be of the very logits that were used.
    attributes: {lse: 1}
    matrix:
      with:
        plain: {}
        sink: {inputs: {sink: {}}}
        softcap: {attributes: {softcap: 2}}
        window: {attributes: {window: 7}}
        long: {past: [0, 1100, 2100]}
  - id: kernel-alibi
    why: The slope of each query head times the distance, after the cap. A sink shows where distances count from.
    inputs: {alibi: {}}
    matrix:
      with:
        plain: {}
        bidirectional: {attributes: {causal: 0}}
        softcap: {attributes: {softcap: 2}}
        sink: {inputs: {sink: {}}}
  - id: kernel-mask
    why: A boolean mask for each head, on a ragged batch and together with the causal one.
    inputs: {mask: {}}
  - id: kernel-tree
    why: Draft tokens see the past and their ancestors. A window counts keys by their place in the cache.
    inputs: {tree_mask: {}}
    past: [3, 53, 100]
    steps: [{new: [7, 12, 1]}, {undo: [4, 9, 0], new: [33, 33, 33]}]
    matrix:
      with:
        plain: {}
        window: {attributes: {window: 20}}
  - id: kernel-tree-alone
    why: Some kernels take one tree for the whole batch, so this has one sequence.
    inputs: {tree_mask: {}}
    past: [53]
    steps: [{new: [7]}, {undo: [4], new: [33]}]
    matrix:
      with:
        plain: {}
        window: {attributes: {window: 20}}
  - id: kernel-top-left
    why: The first query lines up with the first key, so the later keys are hidden from all.
    attributes: {top_left: 1}
    past: [40, 53, 9]
    steps: [{new: [17, 5, 12], append: false}]
    matrix:
      with:
        plain: {}
        window: {attributes: {window: 7}}
  - id: kernel-two-sided-window
    why: Without the causal mask a window has two sides, or only one of them.
    attributes: {causal: 0}
    matrix:
      sides:
        both: {attributes: {window: 7, window_right: 3}}
        right: {attributes: {window_right: 3}}
  - id: kernel-model-windows
    why: The windows of real models, in a chunk of several tiles. Tiles of keys are not always a power of two.
    attributes: {window: 1024}
    past: [1100]
    steps: [{new: [300]}]
    matrix:
      model:
        gemma3: {heads: {query: 8, kv: 4, size: 256}}
        gemma3_1b: {heads: {query: 4, kv: 1, size: 256}, attributes.window: 512}
        gemma2: {heads: {query: 4, kv: 2, size: 256}, attributes: {window: 4096, softcap: 50}, past: [4200]}
        phi3: {heads: {query: 2, kv: 2, size: 96}, attributes.window: 2047, past: [2100], steps: [{new: [700]}]}
        mistral: {heads: {query: 4, kv: 1, size: 128}, attributes.window: 4096, past: [4200]}
