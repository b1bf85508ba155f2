"""An `onnx.backend` for one-node models: the NumPy reference, with the fault that FAULT names."""

import os
import time

import numpy as np
from onnx import helper

from gqa_harness.operators import OPERATORS
from gqa_harness.operators.base import Call, exact_outputs

FAULT = os.environ.get("FAULT", "")
TRAITS = ["own_wording", "sanitises", "masks_unmapped"]


class Prepared:
    def __init__(self, model):
        self.graph = model.graph
        if len(model.graph.node) > 1 or model.graph.initializer:
            raise NotImplementedError("one node only")

    def run(self, arrays):
        (node,) = self.graph.node
        inputs = {each.name: array for each, array in zip(self.graph.input, arrays, strict=True)}
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        attributes = {name: x.decode() if isinstance(x, bytes) else x for name, x in attributes.items()}
        spoil(inputs, attributes)
        operator = OPERATORS[node.op_type]
        outputs = exact_outputs(Call(operator, inputs, attributes).expected())
        if FAULT == "write-block-0" and "block_table" in inputs:
            table = inputs["block_table"]
            mapped = inputs | {
                "block_table": np.where((table < 0) | (table >= len(inputs["key_cache"])), 0, table)
            }
            spoilt = Call(operator, mapped, attributes).expected()
            outputs |= {name: spoilt[name].stored for name in operator.caches}
        return [outputs[each.name] for each in self.graph.output]


def spoil(inputs, attributes):
    wide = inputs["query"].shape[-1] // attributes["num_heads"] >= 256
    if FAULT == "rank-1-seqlens" and inputs["seqlens_k"].ndim != 1:
        raise ValueError("seqlens_k of this rank is not supported")
    if FAULT == "always-causal":
        attributes.pop("causal", None)
    if FAULT == "open-window" and attributes.get("causal") == 0:
        attributes.pop("local_window_size", None)
    if FAULT == "no-minus-1" and (inputs["block_table"] < 0).any():
        raise ValueError("block_table holds a negative id")
    if FAULT == "launch" and wide:
        raise RuntimeError("CUDA error cudaErrorInvalidValue: invalid argument")
    if FAULT == "abort" and wide:
        os.abort()
    if FAULT == "hang" and wide:
        time.sleep(600)


def prepare(model):
    return Prepared(model)
