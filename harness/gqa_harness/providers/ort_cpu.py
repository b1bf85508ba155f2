"""`ort-cpu`: ONNX Runtime's CPU provider."""

from .choice import Choice
from .gaps import Gap
from .hosted import Hosted

TRAITS = frozenset({"prompt_base_position", "checks_values"})
GAPS = (
    Gap({"qk_norm"}, "q_norm_weight / k_norm_weight inputs are not supported"),
    Gap({"mixed_scales"}, "requires k_quant_type == v_quant_type"),
    Gap({"omitted_outputs"}, "must be provided for quantized KV cache"),
)


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="ort-cpu",
        runtime="ort",
        remedy="Install it with: pip install onnxruntime",
        traits=TRAITS,
        gaps=GAPS,
        package="onnxruntime",
        oldest="1.20",
    )
