"""`openvino` and `openvino:static`: OpenVINO's own ONNX reader and runtime, without ONNX Runtime."""

from dataclasses import replace

import onnx

from ..jobs.job import Job
from ..worker.protocol import Request
from .choice import Choice
from .gaps import Gap, wholly
from .hosted import Hosted

TRAITS = frozenset({"own_wording", "reads_prompt_positions", "finite_padding"})
GAPS = (
    Gap({"sink"}, "head_sink input is not supported", "<2026.4"),
    Gap({"softcap"}, "softcap is not supported", "<=2026.4.1"),
    *wholly(
        "<=2026.5.1",
        Gap({"windowed_cache", "batch"}, "sliding_window_cache is only supported for batch_size == 1"),
        Gap({"mixed_scales"}, "requires matching k_quant_type and v_quant_type"),
        Gap({"paged"}, "No conversion rule found for operations: com.microsoft.PagedAttention"),
    ),
)


class FixedShapes(Hosted):
    """Fixes every dimension at each step. Only then does OpenVINO keep a cache at its capacity."""

    def request(self, job: Job, first: bool) -> Request:
        model = onnx.load_model_from_string(job.model)
        for declared in model.graph.input:
            for dim, size in zip(
                declared.type.tensor_type.shape.dim, job.feeds[declared.name].shape, strict=True
            ):
                dim.dim_value = size
        return super().request(replace(job, model=model.SerializeToString()), first)


def create(choice: Choice) -> Hosted:
    fixed = choice.variant == "static"
    return (FixedShapes if fixed else Hosted)(
        choice,
        family="openvino",
        runtime="openvino",
        remedy="Install it with: pip install openvino",
        traits=TRAITS,
        gaps=GAPS,
        lacks=dict.fromkeys(
            ("growing_cache", "symbolic_dims") * fixed, "the case needs dimensions that are not fixed"
        ),
        package="openvino",
    )
