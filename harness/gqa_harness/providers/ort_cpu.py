"""`ort-cpu`: ONNX Runtime's CPU provider."""

import platform

from .choice import Choice
from .gaps import Gap, wholly
from .hosted import Hosted

TRAITS = frozenset({"checks_values", "ort_checks", "takes_query_seqlens"})
# On x86 the contrib kernels turn float16 into float32 first. On ARM they may multiply it as it is.
ARITHMETIC = {"contrib_float32_logits"} if platform.machine() in ("x86_64", "AMD64") else set()
SEEN = "<=1.32.0"  # the releases on which the gaps were measured
GAPS = (
    Gap({"omitted_outputs"}, "must be provided for quantized KV cache"),
    Gap({"omitted_outputs"}, r"has output size \d not in range|is marked single but has an empty", "<1.27"),
    *wholly(
        SEEN,
        Gap({"qk_norm"}, "q_norm_weight / k_norm_weight inputs are not supported"),
        Gap({"mixed_scales"}, "requires k_quant_type == v_quant_type"),
        Gap({"gqa", "float8_cache"}, "Could not find an implementation for GroupQueryAttention", ">=1.27"),
        Gap({"attention", "bfloat16"}, "Could not find an implementation for"),
        *(
            Gap({"mha", form}, "Packed Q?KV .*not implemented for CPU")
            for form in ("packed_qkv", "packed_kv")
        ),
        Gap({"query_seqlens"}, "has input size 17 not in range", "<1.32"),
        Gap(
            {"windowed_cache", "bias"}, "attention_bias with sliding_window_cache is not implemented", "<1.30"
        ),
        Gap({"empty_kv", "gqa"}, "'query' and 'key' shall have same dim 1", "<1.27"),
        # The schema had quantised caches two releases before this kernel.
        *(Gap({cache}, "Tensor type mismatch", "<1.27") for cache in ("int8_cache", "float8_cache")),
        Gap({"int4_cache"}, "'past_key' dimension 3 should be same as head_size", "<1.27"),
        *(
            Gap({cache, "float16"}, "only supports float Q dtype with quantized KV cache", "<1.29")
            for cache in ("int8_cache", "int4_cache")
        ),
    ),
)


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="ort-cpu",
        runtime="ort",
        remedy="Install it with: pip install onnxruntime",
        traits=TRAITS | ARITHMETIC,
        gaps=GAPS,
        by_body={"opset_25": SEEN},
        package="onnxruntime",
        oldest="1.20",
    )
