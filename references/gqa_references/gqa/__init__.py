"""GroupQueryAttention: `lengths` and `cache` hold its rules, and `lowering` makes the problem."""

from .. import engines
from ..problem import Engine
from ..result import Result
from ..rules import Attributes, Inputs
from .lowering import Conventions, lower

__all__ = ["Conventions", "group_query_attention", "lower"]


def group_query_attention(
    inputs: Inputs,
    attributes: Attributes,
    *,
    engine: str | Engine = "numpy",
    conventions: Conventions = Conventions(),  # noqa: B008 (it is frozen)
) -> Result:
    """One run of `com.microsoft.GroupQueryAttention`, with inputs and attributes under ONNX's names.

    `engine` is "numpy", "torch" or "cuda". The inputs are left as they are.
    """
    return lower(inputs, attributes, conventions).run(engines.resolve(engine))
