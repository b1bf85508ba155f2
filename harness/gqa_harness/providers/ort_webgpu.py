"""`ort-webgpu`: ONNX Runtime's WebGPU plugin."""

from .choice import Choice
from .gaps import Gap, wholly
from .hosted import Hosted

NO_KERNEL = r"Provider type for \w+ node with name \S+ is not set"
GAPS = (
    Gap({"float16"}, "requires f16"),  # a limit of the device
    Gap({"empty_kv"}, "non-flash attention path does not support kv_sequence_length==0"),
    Gap({"qk_norm"}, "q_norm_weight / k_norm_weight require do_rotary=1"),
    *wholly(
        "<=0.4.0",
        Gap({"bfloat16"}, NO_KERNEL),
        *(Gap({op, "bidirectional"}, "causal=0 is not (implemented|supported)") for op in ("gqa", "paged")),
        Gap({"windowed_cache"}, "sliding_window_cache=1 is not implemented"),
        Gap({"gqa", "output_qk"}, "(output_qk optional output|qk_output attribute) is not supported"),
        Gap({"qk_norm", "packed_qkv"}, "q_norm_weight / k_norm_weight are not supported when QKV is packed"),
        Gap({"paged", "softcap"}, "non-zero softcap is not supported yet"),
        Gap({"paged", "qk_norm"}, "q_norm_weight/k_norm_weight inputs are not supported yet"),
        *(Gap({"mha", form}, "Packed Q?KV .*not implemented for") for form in ("packed_qkv", "packed_kv")),
        *(Gap({"mha", kind}, "`key_padding_mask` not implemented") for kind in ("mask", "mask_filter_value")),
        Gap({"rotary_offset"}, "rotary_offset != 0 is not supported yet"),
        Gap({"slot_mapping"}, "slot_mapping input is not supported yet"),
        Gap({"latent"}, "kv_cache_layout='LATENT' is not supported yet"),
        *(Gap({"paged", f"{codes}_cache"}, NO_KERNEL) for codes in ("int8", "int4", "float8")),
        # The dense kernel knows nothing of quantisation, and stumbles over the cache's type or width.
        Gap({"gqa", "int8_cache"}, "raw_hash_map<>::at"),
        Gap({"gqa", "int4_cache"}, "dimension 3 should match the packed KV head dimension"),
        Gap({"gqa", "float8_cache"}, "Invalid type for variable (past|present)_(key|value)"),
    ),
)


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="ort-webgpu",
        runtime="ort_plugin",
        remedy="It needs: pip install onnxruntime onnxruntime-ep-webgpu. On Linux it also needs the Vulkan "
        "loader (libvulkan1) and a driver; without a GPU, set VK_ICD_FILENAMES to a recent lavapipe's.",
        config={
            "provider": "WebGpuExecutionProvider",
            "options": {"library": "onnxruntime_ep_webgpu"} | choice.settings.options,
        },
        traits=frozenset({"fresh_prompt", "takes_qk_norm"}),
        gaps=GAPS,
        environment={"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"},  # only used where there is no GPU
    )
