"""What a provider is given for one step of a case."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gqa_references.step import Array

ATTENTION_NODE = "attention"


@dataclass(frozen=True)
class Output:
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None  # None if the case is invalid, so that no shape is due


@dataclass(frozen=True)
class Job:
    op: str
    attributes: dict[str, Any]
    inputs: dict[str, Array]  # as the attention node sees them, under ONNX's names
    model: bytes  # later steps of a case often have the same bytes, and must then reuse the loaded model
    feeds: dict[str, Array]  # in the order of the graph's inputs
    # In the order of the graph's outputs: output, present_key, present_value, output_qk for
    # GroupQueryAttention, and output, key_cache_out, value_cache_out for PagedAttention.
    outputs: dict[str, Output]
    # Output name to feed name, for a cache that is updated in place. PagedAttention does that even
    # when the graph omits the output; the buffer is then still returned under the output's name.
    shared: dict[str, str] = field(default_factory=dict)
    host: frozenset[str] = frozenset()  # feeds that belong in host memory
    placed: tuple[str, ...] = (ATTENTION_NODE,)  # nodes that must run on the provider itself
    capture: bool = False  # capture a CUDA graph at this step, or replay that of the step before
    meanwhile: Callable[[], object] | None = None  # other work, which a provider may do while it waits
