"""What every operator needs to read a model's node as the settings of a case."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..models.scope import Known, Scope
from .base import Hints, Operator

DTYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.FLOAT16: "float16",
    TensorProto.BFLOAT16: "bfloat16",
    TensorProto.DOUBLE: "float64",
}
PROMPT, CHUNK, DECODES = 37, 5, 3
LONGEST_WINDOW = 8192  # that the steps go past


class NodeReader:
    """Its methods raise ValueError with what the model leaves open or gets wrong."""

    def __init__(self, operator: Operator, node: NodeProto, scope: Scope, hints: Hints) -> None:
        self.operator, self.scope, self.hints = operator, scope, hints
        if len(node.input) > len(operator.inputs):
            raise ValueError(f"it has {len(node.input)} inputs, and only {len(operator.inputs)} are known")
        roles = [
            *zip(operator.inputs, node.input, strict=False),
            *zip(operator.outputs, node.output, strict=False),
        ]
        self.names: dict[str, str] = {role: name for role, name in roles if name}
        self.attributes = attributes_of(node)

    def __getitem__(self, role: str) -> Known:
        return self.scope.known(self.names.get(role, ""))

    def dtype(self, *roles: str) -> str:
        """That of the first of these tensors whose type the model states."""
        for role in roles:
            if DTYPES.get(self[role].type) in self.operator.dtypes:
                return DTYPES[self[role].type]
        *others, last = self.operator.dtypes
        raise ValueError(f"the model does not say that its activations are {', '.join(others)} or {last}")

    def width(self, role: str) -> int:
        """The last dimension. Shape inference stops at contrib operators, so weights may have to tell."""
        producer = self.scope.producers.get(self.names.get(role, ""))
        if self[role].size(-1) or not producer:
            return self[role].size(-1) or 0
        if producer.op_type == "MatMul":
            return self.scope.known(producer.input[-1]).size(-1) or 0
        columns = [each.i for each in producer.attribute if each.name == "N"]
        return int(columns[0]) if producer.op_type == "MatMulNBits" and columns else 0

    def source(self, role: str) -> str:
        if self.names[role] in self.scope.constants:
            return "initializer"
        return "computed" if self.scope.upstream(self.names[role]).keys() - {"Identity"} else "feed"


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: _plain(helper.get_attribute_value(each)) for each in node.attribute}


def beginning(window: object) -> tuple[int, int]:
    """A past and a first step that take a sequence beyond a window."""
    if not isinstance(window, int) or not PROMPT <= window <= LONGEST_WINDOW:
        return 0, PROMPT
    return (0, window + CHUNK) if window <= 256 else (window - CHUNK, PROMPT)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(str(np.float32(value)))  # 0.1, and not 0.10000000149
    return value.decode(errors="replace") if isinstance(value, bytes) else value
