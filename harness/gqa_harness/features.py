"""The table of features. Each is stated here once, and everything else reads its row.

Workers and exported scripts import this file too, so it needs nothing but Python.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

# What a feature is to a kernel that does not declare it
SUPPLIED = "the harness does the work, so a pass says nothing of the feature"
REQUIRED = "the kernel gets no such case"
ALWAYS = "there is nothing to declare, and every kernel is tested on it"
NEVER = "no plain function could get it right or wrong"

DTYPES = ("float32", "float16", "bfloat16")  # that a kernel can declare
CODES = ("int8_cache", "int4_cache", "float8_cache", "e5m2_cache", "float4_cache")
QUANTISED, SCALES = frozenset(CODES), ("k_scale", "v_scale")
DIFFERENTIATING = ("autograd", "gradients")  # the two ways in which a kernel gives gradients

# A number of keys, one number, a number for each head, or one for each head, query and key
Kind = Literal["keys", "number", "heads", "table"]


class Option(NamedTuple):
    """A field of `Problem` that is given as it is.

    Its name is also a keyword of the Python call, a declaration with its argument, and a key of `op: Kernel`.
    """

    name: str
    kind: Kind
    least: int = 0  # of a number of keys


class Feature(NamedTuple):
    means: str
    to_a_kernel: str = SUPPLIED
    declares: tuple[str, ...] | None = None  # if a kernel can declare it: the arguments that it then gets
    by: tuple[str, ...] = ()  # other declarations that bring it
    needs: tuple[str, ...] = ()  # its declaration means nothing without one of these
    fields: tuple[str, ...] = ()  # of `Problem`
    used: Callable[[Any], object] | None = None  # whether a `Problem` uses it
    option: Option | None = None


def _option(means: str, name: str, kind: Kind, least: int = 0, **more: Any) -> Feature:
    fields = (name, f"{name}_rows") if kind == "table" else (name,)
    more = {"used": lambda p: getattr(p, name) is not None, **more}
    return Feature(means, REQUIRED, (name,), fields=fields, option=Option(name, kind, least), **more)


def _past(problem: Any) -> Any:
    return problem.key_lengths - problem.query_lengths


def _is_paged(problem: Any) -> bool:
    return bool(problem.block_table.tolist() != [[block] for block in range(len(problem.key_lengths))])


FEATURES = {
    "gqa": Feature("GroupQueryAttention", ALWAYS),
    "paged": Feature("PagedAttention", declares=("block_table", "key_lengths"), used=_is_paged),
    "attention": Feature("the standard Attention operator", ALWAYS),
    "mha": Feature("MultiHeadAttention", ALWAYS),
    "kernel": Feature("a problem that only a kernel can be given", ALWAYS),
    "opset_23": Feature("Attention at opset 23"),
    "opset_24": Feature("Attention at opset 24"),
    "opset_25": Feature("Attention at opset 25"),
    "float64": Feature("float64 activations", NEVER),
    "float32": Feature("float32 activations", REQUIRED, declares=()),
    "float16": Feature("float16 activations", REQUIRED, declares=()),
    "bfloat16": Feature("bfloat16 activations", REQUIRED, declares=()),
    "prompt": Feature("a step with no past", ALWAYS,
        used=lambda p: ((p.query_lengths > 0) & (_past(p) <= 0)).any()),
    "chunk": Feature("several new tokens on a past", ALWAYS,
        used=lambda p: ((p.query_lengths > 1) & (_past(p) > 0)).any()),
    "decode": Feature("one new token on a past", ALWAYS,
        used=lambda p: ((p.query_lengths == 1) & (_past(p) > 0)).any()),
    "batch": Feature("more than one sequence", declares=("query_lengths", "key_lengths"), by=("varlen",),
        used=lambda p: len(p.key_lengths) > 1),
    "padding": Feature("query rows that are padding", by=("batch",)),
    "wide_heads": Feature("heads of more than 256 channels", ALWAYS),
    "no_cache": Feature("no past inputs", ALWAYS),
    "growing_cache": Feature("a cache that grows with each step"),
    "static_cache": Feature("a cache of fixed capacity",
        used=lambda p: not _is_paged(p) and (p.key_lengths < p.block_size).any()),
    "windowed_cache": Feature("a cache that evicts (sliding_window_cache)"),
    "shared_buffer": Feature("one buffer for past and present"),
    "rollback": Feature("tokens undone by lowering the lengths"),
    "int8_cache": Feature("an int8 cache", declares=SCALES,
        used=lambda p: p.key_pool.cells.dtype.name == "int8"),
    "int4_cache": Feature("an int4 cache", declares=SCALES),
    "float8_cache": Feature("a float8 cache", declares=SCALES,
        used=lambda p: p.key_pool.cells.dtype.name == "float8_e4m3fn"),
    "e5m2_cache": Feature("a cache of float8 codes with two bits of mantissa", declares=SCALES),
    "float4_cache": Feature("a cache of 4-bit float codes (e2m1)", declares=SCALES),
    "per_channel_scales": Feature("a quantisation scale for each channel", by=CODES,
        used=lambda p: (x := p.key_pool.scale) is not None and x.min() < x.max()),
    "mixed_scales": Feature("K and V with different kinds of scale", by=CODES),
    "packed_qkv": Feature("Q, K and V in one input"),
    "packed_kv": Feature("K and V in one input"),
    "heads_first_kv": Feature("K and V with heads before tokens, as cross attention keeps them"),
    "qkv_bias": Feature("a bias that is added to Q, K and V"),
    "padding_lengths": Feature("a padding mask that gives the length of each sequence"),
    "padding_starts": Feature("a padding mask that also gives where each sequence starts"),
    "padding_mask": Feature("a padding mask of (batch, keys)"),
    "mask_filter_value": Feature("a stated number that is added to the logit of a masked key"),
    "cache_indirection": Feature("beams that read each other's cache rows"),
    "rotary": Feature("rotary embedding", declares=("cos", "sin", "positions", "interleaved"),
        needs=("append",), fields=("rotary",)),
    "interleaved_rotary": Feature("rotary on neighbouring channels", by=("rotary",)),
    "partial_rotary": Feature("rotary on some of the channels", by=("rotary",)),
    "rotary_offset": Feature("rotary from a later channel on", declares=("rotary_offset",),
        needs=("rotary",)),
    "position_ids": Feature("rotary positions as an input", by=("rotary",)),
    "scale": Feature("a scale other than the default", ALWAYS, fields=("scale",),
        used=lambda p: not math.isclose(p.scale, p.query.shape[2] ** -0.5, rel_tol=1e-5)),
    "softcap": _option("a cap c on the logits: c * tanh(logit / c), before the bias and ALiBi",
        "softcap", "number", used=lambda p: p.softcap),
    "window": _option("a local window: the keys that a token sees up to itself, its own included",
        "window", "keys", least=1),
    "bidirectional": Feature("no causal mask", REQUIRED, declares=("causal",), fields=("causal",),
        used=lambda p: not p.causal),
    "bias": _option("an attention bias or an additive mask, which is added to the logits", "bias", "table"),
    "sink": _option("a sink: one more logit for each head, which has no value", "sink", "heads"),
    "smooth_softmax": Feature("smooth softmax", REQUIRED, by=("sink",)),
    "qk_norm": Feature("RMS norm on Q and K", fields=("query_norm", "key_norm")),
    "query_seqlens": Feature("the real query lengths as an input"),
    "empty_kv": Feature("zero-length K and V", used=lambda p: p.new_key is None),
    "output_qk": Feature("logits or weights as an output", NEVER, fields=("scores",)),
    "omitted_outputs": Feature("no cache outputs"),
    "unit_dimensions": Feature("seqlens_k with extra dimensions of 1"),
    "computed_input": Feature("an input made by other nodes"),
    "initializer": Feature("an input that is a constant of the model"),
    "neighbours": Feature("nodes around the cache or the output"),
    "literal_dims": Feature("a model with every dimension fixed"),
    "symbolic_dims": Feature("a model with every dimension symbolic"),
    "graph_capture": Feature("CUDA graph capture and replay", NEVER),
    "slot_mapping": Feature("write slots as an input", by=("append",)),
    "metadata": Feature("attention_metadata"),
    "shared_blocks": Feature("sequences that share blocks", by=("paged",)),
    "unmapped_blocks": Feature("block ids of -1", declares=(), used=lambda p: (p.block_table < 0).any()),
    "sanitising": Feature("block ids or lengths that are out of range"),
    "latent": Feature("the LATENT cache layout", REQUIRED, declares=(), fields=("latent_size",),
        used=lambda p: not p.value_pool),
    "rank_3": Feature("Q, K and V with the heads in their last axis"),
    "nonpad_kv_seqlen": Feature("the lengths of a static cache as an input"),
    "present_without_past": Feature("cache outputs, and no past inputs"),
    "more_keys": Feature("more new keys than queries", ALWAYS),
    "fewer_keys": Feature("fewer new keys than queries", ALWAYS),
    "is_causal": Feature("Attention's own causal mask", ALWAYS),
    "query_offsets": Feature("a last query that does not line up with the last key", REQUIRED,
        declares=("query_offsets",), by=("top_left",), fields=("query_offsets",),
        used=lambda p: p.starts_elsewhere(_past(p))),
    "negative_offset": Feature("queries that lie before the first key", REQUIRED, by=("empty_rows",)),
    "window_right": _option("a window on the keys after the query, without the causal mask",
        "window_right", "keys", needs=("bidirectional",),
        used=lambda p: p.window_right is not None and not p.causal),
    "chunked_local": _option("chunked-local attention: a token sees only its own chunk of so many keys",
        "chunk", "keys", least=1),
    "mask": _option("a boolean mask: a key must be True in it, and within the query's reach",
        "mask", "table"),
    "integer_mask": Feature("a mask of integers"),
    "mask_type": Feature("a mask of another floating-point type than Q"),
    "lowest_mask": Feature("keys hidden by the type's lowest number", REQUIRED, by=("bias",)),
    "mask_rank_0": Feature("a mask that is one number"),
    "mask_rank_1": Feature("a mask of (keys)"),
    "mask_rank_2": Feature("a mask of (queries, keys)"),
    "mask_rank_3": Feature("a mask of (heads, queries, keys)"),
    "mask_over_batch": Feature("one mask for all batch entries"),
    "mask_over_heads": Feature("one mask for all heads"),
    "mask_over_queries": Feature("one mask for all queries"),
    "mask_over_keys": Feature("one column of the mask for all keys"),
    "short_mask": Feature("a mask with fewer columns than there are keys"),
    "empty_rows": Feature("queries that see no key", REQUIRED, declares=()),
    "raw_scores": Feature("qk_matmul_output_mode 0: the scaled product"),
    "capped_scores": Feature("qk_matmul_output_mode 1: after softcap"),
    "biased_scores": Feature("qk_matmul_output_mode 2: after the mask"),
    "softmax_scores": Feature("qk_matmul_output_mode 3: the weights"),
    "softmax_precision": Feature("a stated type for the softmax", NEVER),
    "value_size": Feature("values of another width than the keys", REQUIRED, declares=(),
        used=lambda p: p.value_pool and p.value_size != p.query.shape[2]),
    "value_type": Feature("values of another type than the keys", NEVER),
    "linear_scatter": Feature("a cache written by TensorScatter"),
    "circular_scatter": Feature("a ring buffer written by TensorScatter"),
    "rows_first_cache": Feature("a scattered cache of (batch, row, head, channel)"),
    "rotary_nodes": Feature("RotaryEmbedding nodes ahead of the attention node"),
    "projections": Feature("Q, K and V from three MatMuls on one input"),
    "unoptimised": Feature("graph optimisations turned off"),
    "append": Feature("new keys and values that a kernel is to store", declares=("new_k", "new_v", "slots"),
        needs=("paged",), fields=("new_key", "new_value", "slots")),
    "any_block_size": Feature("pages of fewer than 16 rows, or of no power of two", REQUIRED, declares=(),
        needs=("paged",)),
    "strided": Feature("tensors that are views", REQUIRED, declares=()),
    "channel_stride": Feature("views whose channels are not adjacent", REQUIRED, by=("strided",)),
    "nan_padding": Feature("NaN or infinity in rows that must not be read", by=("paged", "batch", "varlen")),
    "no_queries": Feature("a sequence without queries in a batch", by=("varlen",)),
    "tree_mask": Feature("draft tokens that see only their ancestors", REQUIRED, declares=("tree_mask",),
        by=("mask",)),
    "alibi": _option("ALiBi: each head's slope times the distance is subtracted from the logit",
        "alibi", "heads"),
    "float8_query": Feature("float8 queries", REQUIRED, declares=("q_scale", "dtype"),
        needs=("float8_cache",)),
    "lse": Feature("the log-sum-exp as an output", REQUIRED, declares=(), fields=("lse",),
        used=lambda p: p.lse),
    "key_indices": Feature("top-k attention: a list of the only keys that each query sees", REQUIRED,
        declares=("key_indices",), by=("mask",)),
    "sequence_scales": Feature("a quantisation scale for each sequence", REQUIRED, by=("block_scales",)),
    "token_scales": Feature("a quantisation scale for each token", REQUIRED, by=("block_scales",)),
    "block_scales": Feature("a quantisation scale for each block of a token's channels", REQUIRED,
        declares=(), needs=CODES),
    "broadcast": Feature("a mask, a bias, or K and V, that is the same along an axis", declares=()),
    "replanned": Feature("a second run on the plan of the first", REQUIRED, by=("plan",)),
    "backward": Feature("the gradients of Q, K and V", REQUIRED, by=DIFFERENTIATING,
        fields=("dout", "gradients"), used=lambda p: p.dout is not None),
    "dsink": Feature("the gradient of a sink", REQUIRED, by=DIFFERENTIATING,
        used=lambda p: "dsink" in p.gradient_shapes),
    "dbias": Feature("the gradient of a bias", REQUIRED, by=DIFFERENTIATING,
        used=lambda p: "dbias" in p.gradient_shapes),
    "rejection": Feature("input that must be refused", NEVER),
}  # fmt: skip
OPTIONS = {name: row.option for name, row in FEATURES.items() if row.option}  # by feature


def declaration_of(feature: str) -> str:
    return OPTIONS[feature].name if feature in OPTIONS else feature


# What a kernel can declare: features, and how it takes its tensors
DECLARATIONS = {declaration_of(name): row for name, row in FEATURES.items() if row.declares is not None} | {
    "varlen": Feature("packed queries", declares=("query_starts", "key_lengths")),
    "finite_padding": Feature("no NaN in unused rows", declares=(), needs=("paged", "batch", "varlen")),
    "packed_keys": Feature("K and V without padding", declares=("key_starts",), needs=("varlen",)),
    "autograd": Feature("differentiable by torch.autograd", declares=()),
    "gradients": Feature("it returns the gradients for a dout", declares=("dout",)),
    "merge": Feature("a row that sees no key has an lse of minus infinity", declares=(), needs=("lse",)),
    "plan": Feature("it plans once for a batch, and runs many times", declares=("plan",)),
    "top_left": Feature("the first query is always at the first key", declares=()),
    "out": Feature("a buffer for the output", declares=("out",)),
    "deterministic": Feature("the same bits in every run", declares=()),
    "batch_invariant": Feature("the same bits in any batch", declares=(), needs=("batch", "varlen")),
}


def arguments_of(declared: frozenset[str]) -> list[str]:
    """The keyword arguments that a kernel gets in every call, beside `scale`."""
    return sorted({argument for name in declared for argument in DECLARATIONS[name].declares or ()})


def features_of(problem: Any) -> frozenset[str]:
    """Those that show in a `Problem`."""
    return frozenset(name for name, row in FEATURES.items() if row.used and row.used(problem))
