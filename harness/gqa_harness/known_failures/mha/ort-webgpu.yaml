# Measured on plugin 0.4.0, through Vulkan. docs/findings/ort-webgpu.md describes these.
- features: [mha, omitted_outputs, decode]
  verdict: wrong
  where: on a past
  seen: leftover
  reason: Without present outputs the past is lost. See mha-past-without-present.
- features: [mha, shared_buffer]
  without: [rejection]
  verdict: wrong
  message: The output OrtValue provided
  reason: &unread past_sequence_length is neither read nor refused. See mha-prompt-in-shared-buffer.
- features: [mha, shared_buffer, bias]
  verdict: refused
  message: should be same as total_sequence_length
  reason: *unread
- cases: ["mha-bad-qkv[part_of_a_head]"]
  verdict: accepted
  reason: A width that is no multiple of num_heads is not checked.
