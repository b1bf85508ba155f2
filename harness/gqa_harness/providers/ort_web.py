"""`ort-web:wasm` and `ort-web:jsep`: onnxruntime-web on the CPU in Node, and on WebGPU in Chromium."""

import tempfile

from . import ort_cpu
from .choice import Choice
from .gaps import Gap, wholly
from .hosted import Hosted

INSTALL = "npm install onnxruntime-web, in the current folder or with NODE_PATH naming its node_modules"
REMEDIES = {
    "wasm": f"It needs Node.js, and: {INSTALL}.",
    "jsep": f"It needs Chromium or Chrome, pip install playwright, and: {INSTALL}.",
}
TRAITS = {"wasm": ort_cpu.TRAITS | {"contrib_float32_logits"}, "jsep": frozenset({"own_wording"})}
SEEN = "<=1.31.1"
COMMON = (
    Gap({"qk_norm"}, "Unrecognized attribute: [qk]_norm_epsilon"),
    *wholly(
        SEEN,
        Gap({"query_seqlens"}, r"has input size 17 not in range \[min=7, max=16\]"),
        Gap({"attention", "window"}, "Unrecognized attribute: (left|right)_window_size"),
        # With no kernel for the node, the runtime casts its inputs to float32, which the schema forbids.
        Gap({"paged"}, r"InsertedPrecisionFreeCast_\w+\) of operator \(PagedAttention\)"),
    ),
    Gap({"opset_25"}, "Unrecognized attribute: (left|right)_window_size"),
)
GAPS = {
    "wasm": COMMON + ort_cpu.GAPS,
    "jsep": (
        *COMMON,
        Gap({"interleaved_rotary"}, "Rotary interleaved is not supported"),
        Gap({"mha", "qkv_bias"}, "AddBiasReshape is not implemented"),
        Gap({"empty_kv"}, "has zero-sized tensor.* This is not supported|Unsupported data type: 1"),
        *wholly(
            SEEN,
            Gap({"gqa", "softcap"}, "Softcap is not supported"),
            Gap({"smooth_softmax"}, "Smooth softmax is not supported"),
            Gap({"gqa", "interleaved_rotary", "-rotary_nodes"}, "Rotary interleaved is not supported"),
            Gap({"gqa", "bidirectional"}, "causal=0 is not implemented"),
            Gap({"windowed_cache"}, "sliding_window_cache=1 is not implemented"),
            Gap({"qk_norm"}, "q_norm_weight / k_norm_weight inputs are not supported"),
            Gap({"gqa", "output_qk"}, "Unsupported OrtValue type"),  # the kernel never makes that output
            *(
                Gap({"mha", name}, "Unsupported OrtValue type")
                for name in ("output_qk", "present_without_past")
            ),
            *(Gap({"mha", form}, "Packed Q?KV is not implemented") for form in ("packed_qkv", "packed_kv")),
            *(
                Gap({"mha", kind}, 'Mask not supported|"key_padding_mask" shape shall be')
                for kind in ("mask", "mask_filter_value")
            ),
            Gap({"int8_cache"}, "Unknown data type: 3"),
            Gap({"int4_cache"}, "Unknown data type: 2"),
        ),
    ),
}


class WebProvider(Hosted):
    """Owns the worker's temporary folder: a killed worker cannot remove the browser's profile."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._scratch = tempfile.TemporaryDirectory(prefix="gqa-", ignore_cleanup_errors=True)
        self.client.environment = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._scratch.name)


def create(choice: Choice) -> Hosted:
    return WebProvider(
        choice,
        family="ort-web",
        runtime="ort_web",
        remedy=REMEDIES[choice.variant],
        config={"variant": choice.variant},
        traits=TRAITS[choice.variant],
        gaps=GAPS[choice.variant],
        lacks={name: f"onnxruntime-web has no tensors for {name}" for name in ("bfloat16", "float8_cache")},
    )
