"""`ort-cuda`: ONNX Runtime's CUDA provider, with its own choice of backend or a pinned one."""

import importlib.util
import os
from pathlib import Path

from ..features import QUANTISED
from .choice import Choice
from .gaps import Gap, wholly
from .hosted import Hosted
from .ort_cpu import SEEN

TRAITS = frozenset(
    {
        "fresh_prompt",
        "reads_prompt_positions",
        "checks_attributes",
        "sanitises",
        "masks_unmapped",
        "ort_checks",
        "takes_query_seqlens",
        "takes_qk_norm",
        "contrib_float32_logits",  # the standard operator may run as its function body
    }
)
CODES = sorted(QUANTISED)
GAPS = (
    Gap({"attention", "output_qk"}, "Only kNone and kQK output modes are supported"),
    Gap({"paged", "sink"}, "'head_sink' is only supported by"),
    Gap({"windowed_cache"}, "to equal local_window_size|to share the same buffer"),
    Gap({"gqa", "omitted_outputs"}, "present_key and present_value are required"),
    Gap({"mha", "omitted_outputs"}, "shall be all provided, or all empty"),
    # The node has no CUDA kernel. These are the ways in which that shows before its placement can be read.
    Gap({"float32", "float8_cache"}, "Provider type for GroupQueryAttention node .* is not set"),
    Gap({"float32", "graph_capture"}, "nodes have not been partitioned to the CUDAExecutionProvider"),
    *wholly(
        SEEN,
        Gap({"gqa", "float32"}, "Could not find an implementation"),
        Gap({"gqa", "output_qk"}, "output_qk optional output is not supported|qk_output attribute is not"),
        *(
            Gap({"paged", "sink", "wide_heads", phase}, "'head_sink' is only")
            for phase in ("prompt", "chunk")
        ),
        *(Gap({"gqa", "wide_heads", codes}, "No available .* supports the quantized") for codes in CODES),
        *(Gap({"bias", codes}, "attention_bias with.*quantized KV cache") for codes in CODES),
        *(
            Gap({"bias", name}, "attention_bias with.*smooth softmax or")
            for name in ("sink", "smooth_softmax")
        ),
        Gap({"bias", "windowed_cache"}, "attention_bias with.*sliding_window_cache"),
    ),
)
# The fastest backends take sinks and norms, but not beside these.
APART = ({"sink", "softcap"}, {"sink", "growing_cache"}, {"qk_norm", "softcap"}, {"qk_norm", "sink"})
# With the other backends switched off, nothing is left that has these features.
PINNED_GAPS = (
    *(Gap({codes}, "No available .* supports the quantized KV cache") for codes in CODES),
    *(Gap({name}, "Unfused Group Query Attention not implemented") for name in ("sink", "smooth_softmax")),
    Gap({"paged"}, "PagedAttention requires FlashAttention"),
)
# The word after `SdpaKernel=` in the debug line, and the bit of the `sdpa_kernel` option. XQA has no bit.
BACKENDS = {
    "xqa": ("XQA", 0),
    "cudnn": ("CUDNN_FLASH_ATTENTION", 8),
    "flash": ("FLASH_ATTENTION", 1),
    "efficient": ("EFFICIENT_ATTENTION", 2),
    "math": ("MATH", 16),
}


def library_path() -> dict[str, str]:
    """Lets any release find the CUDA libraries that torch's or NVIDIA's wheels put into this environment."""
    variable, pattern = ("PATH", "*/bin") if os.name == "nt" else ("LD_LIBRARY_PATH", "*/lib")
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or ()
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob(pattern))]
    return {variable: os.pathsep.join(filter(None, [os.environ.get(variable), *folders]))}


def create(choice: Choice) -> Hosted:
    environment = {"ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": "1", **library_path()}
    pinned, bit = BACKENDS.get(choice.variant, (None, 0))
    if pinned:
        environment["ORT_ENABLE_XQA"] = "1" if pinned == "XQA" else "0"
    options = ({"sdpa_kernel": str(bit)} if bit else {}) | choice.settings.options
    # By default a float32 product rounds its inputs to 10 bits, as the provider documents.
    arithmetic = {"tf32"} if options.get("use_tf32", "1") != "0" else set()
    return Hosted(
        choice,
        family="ort-cuda",
        runtime="ort_cuda",
        remedy="It needs an NVIDIA GPU with its driver, and: "
        'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"',
        config={"options": options},
        traits=TRAITS | arithmetic,
        gaps=GAPS + (PINNED_GAPS if pinned else ()),
        environment=environment,
        package="onnxruntime-gpu",
        oldest="1.20",
        pinned_backend=pinned,
        captures=True,
        apart=APART,
        by_body={"opset_25": SEEN},
    )
