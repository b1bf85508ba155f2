"""A module with the `onnx.backend` interface, from the current folder or PYTHONPATH."""

import importlib
import sys
from typing import Any

import numpy as np
import onnx

from .judge import HELD_AS, HERE, Step, Tensor, Tensors, finish, main


def as_tensor(array: Any) -> Tensor:
    if not isinstance(array, np.ndarray):
        finish("wrong", f"an output is {type(array).__name__}, not an array")
    kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return Tensor(kind, array.view(HELD_AS.get(kind, array.dtype)))


class Backend:
    def __init__(self, case: dict[str, Any]) -> None:
        sys.path.insert(0, "")
        self.case, self.module = case, importlib.import_module(case["provider"])
        self.prepared: dict[str, Any] = {}

    def run(self, step: Step, feeds: Tensors) -> Tensors:
        native = onnx.helper.tensor_dtype_to_np_dtype
        arrays = {name: feed.array.view(native(feed.type)).copy() for name, feed in feeds.items()}
        try:
            if step["model"] not in self.prepared:
                model = onnx.load(HERE / step["model"])
                self.prepared[step["model"]] = self.module.prepare(model, **self.case["options"])
            results = self.prepared[step["model"]].run(list(arrays.values()))
        except NotImplementedError as error:
            finish("unsupported", str(error))
        except SystemExit as stop:
            finish("crash", f"the module exited with status {stop.code}")
        if step["invalid"]:
            return {}
        changed = {name for name, feed in feeds.items() if arrays[name].tobytes() != feed.array.tobytes()}
        for name in changed - set(step["shared"].values() if self.case["op"] == "PagedAttention" else ()):
            finish("wrong", f"changed its input {name}")
        if not isinstance(results, list | tuple) or len(results) != len(step["outputs"]):
            finish("wrong", f"run did not return a list of {len(step['outputs'])} arrays")
        outputs = dict(zip(step["outputs"], results, strict=True))
        for name, feed in step["shared"].items():
            if name not in outputs and feed not in changed:
                finish("unsupported", f"{name} is not an output, and {feed} was not updated in place")
            outputs.setdefault(name, arrays[feed])
        return {name: as_tensor(array) for name, array in outputs.items()}


if __name__ == "__main__":
    main(Backend)
