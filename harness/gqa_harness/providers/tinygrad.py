"""`tinygrad`: its ONNX runner, on the device that tinygrad chooses."""

from .choice import Choice
from .gaps import Gap, wholly
from .hosted import Hosted

GAPS = (
    *wholly(
        "<=0.14.0",
        Gap({"nonpad_kv_seqlen"}, "nonpad_kv_seqlen is not supported"),
        Gap({"window"}, "unexpected keyword argument 'left_window_size'"),
    ),
    Gap({"opset_25"}, "unexpected keyword argument '(left|right)_window_size'"),
    Gap({"static_cache"}, r"TensorScatter\(\) got an unexpected keyword argument 'axis'"),
)


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="tinygrad",
        runtime="tinygrad",
        remedy="Install it with: pip install tinygrad. On a CPU it also needs clang.",
        traits=frozenset({"own_wording"}),
        gaps=GAPS,
        standard_only=True,
    )
