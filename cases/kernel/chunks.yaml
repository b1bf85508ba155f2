# Chunked-local attention, as in Llama 4. The batch mixes a prompt, a chunk and a decode.
op: Kernel
heads: {query: 8, kv: 2, size: 64}
past: [0, 53, 127]
steps: [{new: [150, 20, 1]}, {new: [1, 1, 1], repeat: 2}]
matrix:
  dtype: [float16, bfloat16, float32]
cases:
  - id: kernel-chunks
    why: Chunks count from a sequence's first key, and their edges lie on and between the edges of tiles.
    matrix:
      attributes.chunk: [7, 64, 100]
      with:
        plain: {}
        bidirectional: {attributes.causal: 0}
  - id: kernel-chunks-beside
    why: A key must pass the chunk and every other limit, and a new chunk begins with one key beside the sink.
    attributes: {chunk: 64}
    matrix:
      with:
        window: {attributes.window: 20}
        sink: {inputs.sink: {}, attributes.lse: 1}
        softcap: {attributes.softcap: 2}
        top_left: {attributes.top_left: 1, past: [160, 53, 127], steps: [{new: [150, 20, 1], append: false}]}
  - id: kernel-chunks-of-llama4
    why: The model's own chunks, at the step that begins the second one.
    attributes: {chunk: 8192}
    heads: {query: 5, kv: 1, size: 128}
    past: [8185]
    steps: [{new: [12]}, {new: [1]}]
