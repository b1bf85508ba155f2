"""Where ONNX Runtime ran the nodes under test, and whether it ran them as they stand.

Without a kernel for a standard operator, it silently puts the operator's function body in the node's place.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...judge.outcome import FUNCTION_BODY, KERNEL
from ..protocol import Request, Stop

INLINED = "_inlfunc_"  # begins the name of each tensor of a body
# A body's shape arithmetic stays on the CPU with any provider. These nodes are what it computes.
ARITHMETIC = ("MatMul", "FusedMatMul", "Softmax")


class Placed(NamedTuple):
    name: str  # empty for a node of a function body, since every node of our models has a name
    op: str
    provider: str


def check(request: Request, nodes: Sequence[Placed], provider: str) -> str | None:
    """What serves the step, for an operator that has a body. Raises Stop if it is not `provider`'s work."""
    places = {node.name: node.provider for node in nodes}
    expanded = [name for name in request.placed if request.has_body and name not in places and "" in places]
    for name in request.placed:
        if name not in expanded and (place := places.get(name, "no provider as it stands")) != provider:
            raise Stop("unsupported", f"the node {name} was placed on {place}, not on {provider}")
    if not expanded:
        return KERNEL if request.has_body else None
    for node in nodes:
        if not node.name and node.op in ARITHMETIC and node.provider != provider:
            message = f"the function body's {node.op} was placed on {node.provider}, not on {provider}"
            raise Stop("unsupported", message)
    attention_is_whole = any(node.op == request.op for node in nodes)
    return f"{KERNEL}+{FUNCTION_BODY}" if attention_is_whole else FUNCTION_BODY
