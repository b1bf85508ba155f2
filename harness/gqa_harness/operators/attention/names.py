"""The inputs, outputs and attributes of the Attention node, and of the nodes of a decoder block around it."""

from ..base import Output

OPSETS = (23, 24, 25)

NODE_INPUTS = ("Q", "K", "V", "attn_mask", "past_key", "past_value", "nonpad_kv_seqlen")
ROTARY_INPUTS = ("cos_cache", "sin_cache", "position_ids")
SCATTER_INPUTS = ("key_cache", "value_cache", "write_indices")

NODE_ATTRIBUTES: dict[str, type] = {
    **dict.fromkeys(("is_causal", "q_num_heads", "kv_num_heads"), int),
    **dict.fromkeys(("left_window_size", "right_window_size"), int),
    **dict.fromkeys(("qk_matmul_output_mode", "softmax_precision"), int),
    **dict.fromkeys(("scale", "softcap"), float),
}
ROTARY_ATTRIBUTES: dict[str, type] = {"interleaved": int, "rotary_embedding_dim": int, "num_heads": int}
SCATTER_ATTRIBUTES: dict[str, type] = {"mode": str, "axis": int}
WINDOW = ("left_window_size", "right_window_size")

PRESENT = ("present_key", "present_value")
SCORES = "qk_matmul_output"
NODE_OUTPUTS = ("Y", *PRESENT, SCORES)
UPDATED = ("updated_key_cache", "updated_value_cache")  # what the two TensorScatter nodes give

HEAD_MAJOR = ("batch", "head", "row", "channel")
OUTPUTS = {
    "Y": Output("output", ("batch", "head", "token", "channel"), optional=False),
    "present_key": Output("cache", HEAD_MAJOR, continues="past_key"),
    "present_value": Output("cache", HEAD_MAJOR, continues="past_value", typed_like="V"),
    SCORES: Output("scores", ("batch", "head", "token", "key")),
    "updated_key_cache": Output("cache", HEAD_MAJOR, continues="key_cache", optional=False),
    "updated_value_cache": Output("cache", HEAD_MAJOR, continues="value_cache", optional=False),
}


def rows_first(rank: int, axis: int | None) -> bool:
    """Whether a scattered cache of rank 4 is (batch, row, head, channel), by TensorScatter's `axis`."""
    return rank == 4 and axis in (1, -3)
