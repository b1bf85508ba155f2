"""Q, K and V as a decoder layer makes them: three MatMuls on one input. Optimisers look for that pattern."""

from collections.abc import Callable, Mapping

import numpy as np

from gqa_references.problem import Array

from .graph import GraphBuilder


def project(
    graph: GraphBuilder, tensors: Mapping[str, Array], feed: Callable[[Array], str]
) -> dict[str, str]:
    """The graph's name for each tensor. The weights only pick channels, so the products are exact.

    A tensor is (batch, token, channel) or (batch, head, token, channel), and `feed` takes the common input.
    """
    flat = [x if x.ndim == 3 else x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1) for x in tensors.values()]
    hidden = np.concatenate(flat, axis=-1)
    source, first, wires = feed(hidden), 0, {}
    for (name, tensor), part in zip(tensors.items(), flat, strict=True):
        weight = np.eye(hidden.shape[2], part.shape[2], -first, np.float32).astype(hidden.dtype)
        first += part.shape[2]
        wire = graph.node("MatMul", [source, graph.constant(f"{name}_weight", weight)], f"{name}_projected")
        if tensor.ndim == 4:
            shape = np.array([0, 0, tensor.shape[1], tensor.shape[3]], np.int64)
            wire = graph.node("Reshape", [wire, graph.constant(f"{name}_shape", shape)], f"{name}_split")
            wire = graph.node("Transpose", [wire], name, perm=(0, 2, 1, 3))
        wires[name] = wire
    return wires
