"""Both operators around a kernel: the reference's own steps, with its attention replaced."""

from typing import Any

import numpy as np

from gqa_references import ContractError, group_query_attention, paged_attention
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Array, Bounded, Step

from ...cases.features import FEATURES
from ...kernel import ARGUMENTS, Kernel
from ..base import Ran, Stopped
from . import calls
from .arrays import NumpyArrays, TorchArrays

# What every kernel is tested on, and what it is tested on if it declares a feature of another name.
ALWAYS = {"gqa", "prompt", "chunk", "decode", "no_cache", "scale"}
IMPLIED = {"smooth_softmax": "sink", "shared_blocks": "paged"}


class Operator(NumpyEngine):
    def __init__(self, kernel: Kernel, name: str, options: dict[str, str], gpu: int) -> None:
        self.kernel, self.name, self.options = kernel, name, dict(options)
        device = self.options.pop("device", kernel.device)
        self.arrays = NumpyArrays() if device == "numpy" else TorchArrays(device, gpu)
        self.damaged: set[str] = set()
        self.help: set[str] = set()

    def describe(self) -> dict[str, Any]:
        declared = self.kernel.features
        own = ALWAYS | declared | {name for name, needs in IMPLIED.items() if needs in declared}
        refused = {"rejection", "output_qk", "graph_capture", "smooth_softmax"}
        refused |= ARGUMENTS.keys() - {"batch", "paged", "unmapped_blocks"}
        details = {
            "declared": ", ".join(name for name in FEATURES if name in declared),
            "computed by the harness": ", ".join(name for name in FEATURES if name not in own | refused),
        }
        return {**self.arrays.describe(), "details": details | self.options}

    def serve(self, op: str, inputs: dict[str, Array], attributes: dict[str, Any]) -> Ran:
        self.damaged, self.help = set(), {"cache writes"}
        try:
            if op == "PagedAttention":
                result, names = paged_attention(inputs, attributes, engine=self), "{}_cache_out"
            else:
                result, names = group_query_attention(inputs, attributes, engine=self), "present_{}"
        except ContractError as error:
            raise Stopped("unsupported", f"the inputs have no meaning for a kernel: {error}") from None
        if op == "PagedAttention" and "paged" not in self.kernel.features:
            self.help.add("paging")
        outputs = {"output": result.output.due.astype(inputs["query"].dtype)}
        for side, cache in (("key", result.key_cache), ("value", result.value_cache)):
            if cache:
                outputs[names.format(side)] = cache.stored
        label = f"{self.name}; harness: {', '.join(sorted(self.help))}"
        return Ran(outputs, label, tuple(sorted(self.damaged)))

    def attend(self, step: Step, query: Array, *_: Any, **__: Any) -> tuple[Bounded, None]:
        calls.require_declared(step, self.kernel.features)
        active = np.flatnonzero(np.diff(step.starts))
        batches = "batch" in self.kernel.features
        helped = {
            "batching": len(active) > 1 and not batches,
            "norm": step.query_norm is not None,
            "quantisation": step.key_pool.scale is not None,
            "rotary": step.rotary is not None,
        }
        self.help |= {name for name, used in helped.items() if used}
        output = np.zeros((*query.shape[:2], step.value_size))
        for sequences in [active] if batches and len(active) else active[:, None]:
            seen = self.call(calls.arguments(step, query, sequences, self.kernel.features))
            for entry, sequence in enumerate(sequences):
                start, end = step.starts[sequence : sequence + 2]
                output[start:end] = seen[entry, :, : end - start].swapaxes(0, 1)
        return Bounded(output, np.zeros_like(output)), None

    def call(self, arguments: dict[str, Any]) -> Array:
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        given = {name: self.arrays.give(array) for name, array in arrays.items()}
        keywords = {**self.options, **arguments, **given}
        positional = [keywords.pop(name) for name in "qkv"]
        try:
            returned = self.kernel(*positional, **keywords)
        except NotImplementedError as error:
            raise Stopped("unsupported", str(error) or "not implemented") from None
        except Exception as error:
            raise Stopped("refused", f"{type(error).__name__}: {error}") from None
        output, q = self.arrays.take(returned), arrays["q"]
        shape = (*q.shape[:3], arrays["v"].shape[3])
        if (output.dtype, output.shape) != (q.dtype, shape):
            seen = f"{output.dtype} {list(output.shape)}"
            raise Stopped("wrong", f"the kernel returned {seen}, but {q.dtype} {list(shape)} is due")
        for name, array in arrays.items():
            if self.arrays.take(given[name]).tobytes() != array.tobytes():
                self.damaged.add(f"changed its input {name}")
        return output
