"""The signatures of the two operators, as of ONNX Runtime 1.32."""

from dataclasses import dataclass

GQA = "GroupQueryAttention"
PAGED = "PagedAttention"


@dataclass(frozen=True)
class Operator:
    inputs: tuple[str, ...]  # in position
    outputs: tuple[str, ...]
    attributes: dict[str, type]

    @property
    def caches(self) -> dict[str, str]:
        """The input that each cache output continues."""
        return dict(zip(self.outputs[1:3], self.inputs[3:5], strict=True))


def _typed(ints: str, floats: str, texts: str) -> dict[str, type]:
    return {
        **dict.fromkeys(
            f"num_heads kv_num_heads local_window_size do_rotary rotary_interleaved {ints}".split(), int
        ),
        **dict.fromkeys(f"scale softcap qk_norm_epsilon {floats}".split(), float),
        **dict.fromkeys(f"k_quant_type v_quant_type {texts}".split(), str),
    }


# fmt: off
OPERATORS = {
    GQA: Operator(
        ("query", "key", "value", "past_key", "past_value", "seqlens_k", "total_sequence_length",
         "cos_cache", "sin_cache", "position_ids", "attention_bias", "head_sink", "k_scale", "v_scale",
         "q_norm_weight", "k_norm_weight", "query_seqlens"),
        ("output", "present_key", "present_value", "output_qk"),
        _typed("causal smooth_softmax qk_output kv_cache_bit_width sliding_window_cache",
               "q_norm_epsilon k_norm_epsilon", ""),
    ),
    PAGED: Operator(
        ("query", "key", "value", "key_cache", "value_cache", "cumulative_sequence_length", "past_seqlens",
         "block_table", "cos_cache", "sin_cache", "slot_mapping", "head_sink", "q_norm_weight",
         "k_norm_weight", "k_scale", "v_scale", "attention_metadata"),
        ("output", "key_cache_out", "value_cache_out"),
        _typed("is_causal v_head_size rotary_offset", "", "kv_cache_layout k_cache_dtype v_cache_dtype"),
    ),
}
# fmt: on
HOST_INPUTS = frozenset({"total_sequence_length", "attention_metadata"})
