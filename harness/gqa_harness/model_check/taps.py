"""One layer of attention in a model: the tensors around it, and the call that they make."""

from collections.abc import Callable
from dataclasses import dataclass

from onnx import NodeProto

from gqa_references.problem import Array

from ..judge.expected import Expectations
from ..operators.base import Call, Operator
from ..operators.node_reader import attributes_of

Tensors = dict[str, Array]


@dataclass(frozen=True)
class Reading:
    """One step of a layer, under the names of an operator."""

    call: Call
    outputs: Tensors
    # For a layer that does more than the call: makes room for the rounding of the rest
    widen: Callable[[Expectations, str], Expectations] | None = None


@dataclass(frozen=True)
class Tap:
    """A node of one of our operators. `inputs` and `outputs` give the graph's name for each of its own."""

    name: str  # as the model has it, and unique
    alias: str  # as the runtime sees it: a plain word, which can be found in a log
    operator: Operator
    node: NodeProto
    inputs: dict[str, str]
    outputs: dict[str, str]
    obstacle: str  # why it cannot be judged, if that is plain from the graph

    @property
    def form(self) -> str:
        """How the model writes the layer. A subclass has another form than its operator."""
        return self.operator.name

    @property
    def is_operator(self) -> bool:
        return self.form == self.operator.name

    @property
    def wider(self) -> "Tap":
        """The same layer with its taps further out, if it has such a place. They judge less sharply."""
        return self

    def read(self, inputs: Tensors, outputs: Tensors, traits: frozenset[str], opset: int) -> Reading:
        """May raise ContractError or Unjudgeable."""
        call = Call(self.operator, inputs, attributes_of(self.node), traits, opset, frozenset(self.outputs))
        return Reading(call, outputs)
