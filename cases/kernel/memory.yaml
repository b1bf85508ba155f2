# Pages, views and sequences as serving systems have them. The batch mixes a prompt, a chunk and a decode.
op: Kernel
heads: {query: 8, kv: 2, size: 64}
past: [0, 53, 100]
steps: [{new: [17, 5, 1]}, {new: [1, 1, 1]}]
matrix:
  dtype: [float16, bfloat16, float32]
cases:
  - id: kernel-plain
    why: Causal attention on a pool, with nothing else. If this fails, mend it first.
  - id: kernel-pages
    why: Pages of one row, and pages that no shift or bit mask can address, and that tiles straddle.
    past: [0, 53, 300]
    matrix:
      cache.block_size: [1, 3, 48]
  - id: kernel-pages-window
    why: The first key in the window lies inside a page, and the pages before it are evicted.
    attributes: {window: 20}
    cache: {block_size: 3, unmapped: [trailing, evicted]}
  - id: kernel-pages-shared
    why: Sequences share their first pages of one row, as in a radix cache.
    past: [40, 53, 100]
    cache: {block_size: 1, prefix: 37}
  - id: kernel-views
    why: The tensors are views, and all that lies between their elements is NaN.
    matrix:
      attributes.layout: [rows_first, packed, sliced, spaced, transposed]
  - id: kernel-nan-padding
    why: A pool is never cleared, so the unused rows of a last page may hold NaN. A weight of 0 does not hide it.
    data: {unused: nan}
    matrix:
      cache.block_size: [16, 256]
  - id: kernel-no-queries
    why: Sequences sit a step out, with and without keys, first, last and between the others.
    past: [9, 0, 53, 0, 100, 7]
    steps: [{new: [0, 17, 0, 0, 3, 0]}, {new: [1, 0, 1, 0, 1, 0]}]
  - id: kernel-no-keys
    why: A batch that is padded for a CUDA graph has queries without keys. Their output is 0.
    past: [0, 53, 0, 100]
    steps: [{new: [1, 1, 1, 1], append: false}]
  - id: kernel-more-queries-than-keys
    why: With the last query at the last key, the first queries see nothing.
    past: [5, 53, 20]
    steps: [{new: [17, 5, 70], append: false}]
  - id: kernel-scales
    why: The scales of K and V differ from each other and from 1, and the kernel applies them itself.
    matrix:
      cache.dtype: [float8, int8]
      cache.scales: [per_tensor, per_channel]
  - id: kernel-float8-query
    why: Q is float8 too, with a scale for each group of heads.
    cache: {dtype: float8}
    inputs: {q_scale: {}}
  - id: kernel-float8-query-one-scale
    why: The same with one scale for all of Q, which is all that some kernels take.
    cache: {dtype: float8}
    inputs: {q_scale: {fill: 0.007}}
    matrix:
      with:
        plain: {}
        window: {attributes: {window: 20}}
        long: {past: [0, 1100, 2100]}
  - id: kernel-mla-prefill
    why: DeepSeek's prompt has keys of 192 channels and values of 128.
    heads: {query: 4, kv: 4, size: 192, value: 128}
  - id: kernel-mla-decode
    why: Its decode reads one pool of 576 channels, of which the first 512 are the values.
    heads: {query: 16, kv: 1, size: 576, value: 512}
    attributes: {latent: 1, scale: 0.0722}
    cache: {block_size: 64}
    past: [3, 53, 130]
    steps: [{new: [1, 1, 1]}, {new: [2, 2, 2]}]
