# docs/mha.md says how a case chooses the form of its inputs and the kind of its mask.
op: MultiHeadAttention
heads: {query: 3, kv: 3, size: 64}
cache: {mode: none}
steps: [{new: [19, 19]}]
matrix: {dtype: [float32, float16, bfloat16]}
cases:
  - id: mha-forms
    why: Each form of Q, K and V has its own code for the bias and the transposition, and meets each mask.
    matrix:
      form:
        separate: {}
        cross: {steps: [{new: [37, 37], rows: 5}]}
        packed_qkv: {graph.packed_qkv: true}
        packed_kv: {inputs.key.shape: [null, null, null, null, null], steps: [{new: [11, 11], rows: 19}]}
        heads_first_kv: {inputs.key.shape: [null, null, null, null], steps: [{new: [37, 37], rows: 5}]}
        value_size: {heads.value: 32}
      with:
        nothing: {}
        qkv_bias: {inputs.bias: {}}
        causal: {attributes.unidirectional: 1}
        lengths: {inputs.key_padding_mask.shape: [null]}
        starts: {inputs.key_padding_mask.shape: [8]}
        holes: {inputs.key_padding_mask: {}}
        each_query: {inputs.key_padding_mask.shape: [null, null, null]}
        bias: {inputs.attention_bias: {}, attributes.scale: 0.2}
    exclude:
      packed K and V take no bias: [packed_kv, qkv_bias]
      nothing says where the queries lie: [causal, [cross, packed_kv, heads_first_kv]]

  - id: mha-attention-bias
    why: Each axis that broadcasts changes a stride. Kernels also choose their path by the alignment of its rows.
    matrix:
      shape:
        whole: {inputs.attention_bias.shape: [null, null, null, null]}
        one_entry: {inputs.attention_bias.shape: [1, null, null, null]}
        one_head: {inputs.attention_bias.shape: [null, 1, null, null]}
        one_of_each: {inputs.attention_bias.shape: [1, 1, null, null]}
      step:
        aligned: {steps: [{new: [32, 32]}]}
        odd_keys: {steps: [{new: [21, 21], rows: 16}]}
        masked: {inputs.key_padding_mask: {}, attributes.unidirectional: 1}
        decode: {cache.mode: growing, past: [20, 20], steps: [{new: [1, 1]}]}

  - id: mha-caches
    why: A prompt, a chunk and decodes. A mask or a bias then spans the past too.
    attributes: {unidirectional: 1}
    steps: [{new: [9, 9]}, {new: [4, 4]}, {new: [1, 1], repeat: 2}]
    matrix:
      cache:
        growing: {cache.mode: growing}
        shared: {cache: {mode: static, shared: true}, data.unused: nan}
      with:
        nothing: {}
        bidirectional: {attributes.unidirectional: 0}
        qkv_bias: {inputs.bias: {}}
        lengths: {inputs.key_padding_mask.shape: [null]}
        left_padding: {inputs.key_padding_mask: {}, data.mask.pattern: padding}
        each_query: {inputs.key_padding_mask.shape: [null, null, null]}
        bias: {inputs.attention_bias: {}}

  - id: mha-beams
    why: In a beam search each past row is read from the beam that wrote it, within its own group of beams.
    cache: {mode: static, shared: true}
    inputs: {cache_indirection: {}}
    past: [21, 21, 21, 21, 21, 21]
    steps: [{new: [1, 1, 1, 1, 1, 1], repeat: 2}]
    matrix:
      with:
        nothing: {}
        qkv_bias: {inputs.bias: {}}
        holes: {inputs.key_padding_mask: {}}
        bias: {inputs.attention_bias.shape: [1, null, null, null]}
        scale: {attributes.scale: 0.2}
        qk: {graph.outputs: [qk]}

  - id: mha-optional-outputs
    why: An optional output turns the fastest kernels off.
    matrix:
      outputs:
        first_present: {graph.outputs: [present_key, present_value], inputs.bias: {}}
        qk: {graph.outputs: [qk], attributes.scale: 0.2}
        cross_qk: {graph.outputs: [qk], inputs.key.shape: [null, null, null, null], steps: [{new: [37, 37], rows: 2}]}

  - id: mha-mask-filter-value
    why: The number is added to the logit of a masked key, so a small one only lowers its weight.
    inputs: {key_padding_mask: {}}
    matrix: {attributes.mask_filter_value: [-2, -30000]}

  - id: mha-logits
    why: Peaked and far-off logits, beside a mask that is only a large number.
    tags: [logits]
    steps: [{new: [150, 150]}]
    matrix:
      data.logits: [peaked, high, low, rising]
      mask: {no_mask: {}, holes: {inputs.key_padding_mask: {}}}

  - id: mha-models
    why: The layers of real encoders, Whisper and vision towers, with fewer heads.
    matrix:
      like:
        minilm: {heads.size: 32, inputs: {bias: {source: initializer}, key_padding_mask: {shape: [null]}}, steps: [{new: [128, 128]}]}
        vit: {inputs.bias.source: initializer, steps: [{new: [197]}], graph.dims: literal}
        siglip: {heads.size: 72, steps: [{new: [256]}], graph.consumer: true}
        whisper_cross: {inputs.key.shape: [null, null, null, null], steps: [{new: [1500], rows: 4}, {new: [1500], rows: 1}]}
        unet_cross: {heads.size: 40, inputs.key.shape: [null, null, null, null, null], steps: [{new: [77, 77], rows: 256}]}
        t5: {attributes.scale: 1, inputs: {query: {std: 0.125}, attention_bias: {source: computed}, key_padding_mask: {source: computed}}}
        odd_heads: {heads.size: 13, graph.dims: symbolic}
