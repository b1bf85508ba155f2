"""`ort-webgpu`: ONNX Runtime's WebGPU plugin."""

from .choice import Choice
from .gaps import Gap
from .hosted import Hosted

TRAITS: frozenset[str] = frozenset()
GAPS = (
    Gap({"float16"}, "requires f16"),  # a limit of the device
    Gap({"bfloat16"}, "Provider type for (GroupQuery|Paged)Attention node with name 'attention' is not set"),
    Gap({"bidirectional"}, "causal=0 is not (implemented|supported)"),
    Gap({"windowed_cache"}, "sliding_window_cache=1 is not implemented"),
    Gap({"output_qk"}, "output_qk optional output is not supported"),
    Gap({"qk_norm"}, "q_norm_weight / k_norm_weight require do_rotary=1"),
    # The kernel knows nothing of quantisation, and stumbles over the cache's type or width.
    Gap({"gqa", "int8_cache"}, "raw_hash_map<>::at"),
    Gap({"gqa", "int4_cache"}, "dimension 3 should match the packed KV head dimension"),
    Gap({"gqa", "float8_cache"}, "Invalid type for variable (past|present)_key"),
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
        traits=TRAITS,
        gaps=GAPS,
        environment={"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"},  # only used where there is no GPU
    )
