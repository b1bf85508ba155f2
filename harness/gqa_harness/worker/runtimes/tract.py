"""tract, through its Python package."""

import importlib.metadata
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tract

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor


def fact(feed: Tensor) -> str:
    """The shape and type, as tract writes them: 1,4,8,f32."""
    dtype = np.dtype(feed.dtype)
    return ",".join(
        [*map(str, feed.shape), "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"]
    )


class Tract:
    def describe(self) -> dict[str, Any]:
        return {
            "versions": {"tract": importlib.metadata.version("tract")},
            "device": cpu_name(),
            "details": {},
        }

    def load(self, request: Request) -> Any:
        """As it is, if tract can. Fixed shapes take other code, which has faults of its own."""
        with tempfile.TemporaryDirectory(dir=request.scratch or None) as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(request.model)
            try:
                return tract.onnx().load(path).into_model().into_runnable()
            except tract.TractError:  # as when it cannot prove two symbolic dimensions equal
                model = tract.onnx().load(path)
        for index, feed in enumerate(request.feeds.values()):
            model.set_input_fact(index, fact(feed))
        for index in range(model.output_count()):
            model.set_output_fact(index, None)
        return model.into_model().into_runnable()

    def run(self, request: Request) -> Reply:
        if "bfloat16" in request.inputs.values():
            raise Stop("unsupported", "tract has no bfloat16 tensors")
        try:
            results = self.load(request).run([feed.array() for feed in request.feeds.values()])
        except tract.TractError as error:
            raise Stop("refused", str(error)) from None
        outputs = (Tensor.of(result.to_numpy()) for result in results)
        return Reply(dict(zip(request.outputs, outputs, strict=True)))


def start(config: dict[str, Any]) -> Tract:
    return Tract()
