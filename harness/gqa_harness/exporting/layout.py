"""The steps of a case as files, in the layout of ONNX's test data. replay.py reads them."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import checker, numpy_helper

from gqa_references.problem import Array

from ..errors import CaseError
from ..judge.expected import Expectations
from ..judge.verdict import Demand
from ..operators.base import exact_outputs
from ..worker.protocol import Request


class StepFiles:
    """Steps that use the first step's model lie beside it. Each other model has a folder of the same form."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.steps: list[dict[str, Any]] = []  # for case.json
        self._models: dict[bytes, tuple[str, int]] = {}  # each one's folder, and its count of data sets

    def add(self, request: Request, demand: Demand) -> None:
        home, count = self._models.get(
            request.model, (f"step_{len(self.steps) + 1}/" if self.steps else "", 0)
        )
        self._models[request.model] = home, count + 1
        data = f"{home}test_data_set_{count}"
        (self.folder / data).mkdir(parents=True, exist_ok=True)
        if request.model and not count:
            (self.folder / home / "model.onnx").write_bytes(request.model)
        feeds = {
            name: [self._tensor(f"{data}/input_{index}.pb", name, feed.array()), feed.dtype, feed.shape]
            for index, (name, feed) in enumerate(request.feeds.items())
        }
        self.steps.append(
            {
                "model": f"{home}model.onnx" if request.model else None,  # a kernel has none
                "feeds": feeds,
                "request": request.header(),
                "demand": {name: value for name, value in vars(demand).items() if name != "expected"},
                "expected": {}
                if demand.invalid
                else self._expected(data, list(request.outputs), demand.expected()),
            }
        )

    def _expected(self, data: str, graph_outputs: list[str], expectations: Expectations) -> dict[str, Any]:
        listed = {}
        for name, tensor in exact_outputs(expectations).items():
            # A cache that is updated in place may be no output of the graph.
            stem = f"{data}/output_{graph_outputs.index(name)}" if name in graph_outputs else f"{data}/{name}"
            self._tensor(f"{stem}.pb", name, tensor)
            fields = vars(expectations[name])
            arrays = {
                key: fields[key]
                for key in ("address", "values", "bound", "noise", "kept", "starts")
                if fields[key] is not None
            }
            np.savez_compressed(self.folder / f"{stem}.bounds.npz", **arrays)
            listed[name] = {"stem": stem} | {key: fields[key] for key in ("role", "axes", "dtype", "shape")}
        return listed

    def _tensor(self, file: str, name: str, tensor: Array) -> str:
        if tensor.nbytes > checker.MAXIMUM_PROTOBUF - 1024:
            raise CaseError(f"{name} is larger than the 2 GiB that an ONNX tensor can hold")
        (self.folder / file).write_bytes(numpy_helper.from_array(tensor, name).SerializeToString())
        return file
