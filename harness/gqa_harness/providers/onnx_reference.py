"""`onnx-reference`: the evaluator that comes with the onnx package."""

from .choice import Choice
from .hosted import Hosted


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="onnx-reference",
        runtime="onnx_reference",
        remedy="Install it with: pip install onnx",
        traits=frozenset({"own_wording", "narrow_softmax"}),  # it subtracts the maximum in the input's type
        package="onnx",
        oldest="1.18",
        standard_only=True,
    )
