"""One step of a case as an ONNX model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gqa_references.problem import Array

from ..models.graph import ATTENTION_NODE
from ..operators.base import Call


@dataclass(frozen=True)
class OutputType:
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None  # None if the case is invalid, so that no shape is expected


@dataclass(frozen=True)
class Job:
    call: Call  # as the attention node sees it
    model: bytes  # later steps of a case often have the same bytes, and must then reuse the loaded model
    feeds: dict[str, Array]  # in the order of the graph's inputs
    outputs: dict[str, OutputType]  # in the order of the graph's outputs
    # Output name to feed name, for a cache whose past and present are one buffer. If the graph omits such an
    # output, the buffer is still returned under the output's name.
    shared: dict[str, str] = field(default_factory=dict)
    in_place: tuple[str, ...] = ()  # the feeds that the operator's contract itself updates
    host: frozenset[str] = frozenset()  # feeds that belong in host memory
    placed: tuple[str, ...] = (ATTENTION_NODE,)  # nodes that must run on the provider itself
    capture: bool = False  # capture a CUDA graph at this step, or replay that of the step before
    optimise: bool = True  # False turns the runtime's graph optimisations off
