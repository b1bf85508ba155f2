"""The steps of a case as files, which replay.py reads. Those that can be are ONNX's test data as well."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import checker, numpy_helper

from gqa_references.problem import Array

from ..errors import CaseError
from ..judge.expected import Expectations, Expected
from ..judge.numbers import decode
from ..judge.verdict import Demand
from ..operators.base import exact_outputs
from ..worker.protocol import Request

DATA_SET, REPLAY_SET = "test_data_set_", "replay_set_"
# ONNX's runner compares whole tensors, with one tolerance. Its default is for float32, and data.json sets it.
RTOL, ATOL, LOOSEST_ATOL = 1e-3, 1e-7, 1e-4
DESCRIBING = ("role", "axes", "dtype", "shape")  # the fields of `Expected` that go into case.json


class StepFiles:
    """Steps that use the first step's model lie beside it. Each other model has a folder of the same form."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.steps: list[dict[str, Any]] = []  # for case.json
        self._models: dict[bytes, tuple[str, int]] = {}  # each one's folder, and its count of data sets
        self._atol: dict[str, float] = {}  # by a model's folder

    def add(self, request: Request, demand: Demand) -> None:
        home, count = self._models.get(
            request.model, (f"step_{len(self.steps) + 1}/" if self.steps else "", 0)
        )
        self._models[request.model] = home, count + 1
        expectations = {} if demand.invalid else demand.expected()
        outputs = exact_outputs(expectations)
        atol = math.inf
        if (
            request.model
            and outputs.keys() == request.outputs.keys()
            and not (request.shared or demand.refusals)
        ):
            atol = max(_atol(expectations[name], tensor) for name, tensor in outputs.items())
        data = f"{home}{DATA_SET if atol <= LOOSEST_ATOL else REPLAY_SET}{count}"
        (self.folder / data).mkdir(parents=True, exist_ok=True)
        if atol <= LOOSEST_ATOL:
            self._atol[home] = max(atol, self._atol.get(home, ATOL))
            (self.folder / home / "data.json").write_text(
                json.dumps({"rtol": RTOL, "atol": self._atol[home]})
            )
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
                "expected": self._expected(data, list(request.outputs), expectations, outputs),
            }
        )

    def _expected(
        self, data: str, graph_outputs: list[str], expectations: Expectations, outputs: dict[str, Array]
    ) -> dict[str, Any]:
        listed = {}
        for name, tensor in outputs.items():
            # A cache that is updated in place may be no output of the graph.
            stem = f"{data}/output_{graph_outputs.index(name)}" if name in graph_outputs else f"{data}/{name}"
            self._tensor(f"{stem}.pb", name, tensor)
            fields = vars(expectations[name])
            arrays = {
                key: x for key, x in fields.items() if key not in (*DESCRIBING, "stored") and x is not None
            }
            np.savez_compressed(self.folder / f"{stem}.bounds.npz", **arrays)
            listed[name] = {"stem": stem} | {key: fields[key] for key in DESCRIBING}
        return listed

    def _tensor(self, file: str, name: str, tensor: Array) -> str:
        if tensor.nbytes > checker.MAXIMUM_PROTOBUF - 1024:
            raise CaseError(f"{name} is larger than the 2 GiB that an ONNX tensor can hold")
        (self.folder / file).write_bytes(numpy_helper.from_array(tensor, name).SerializeToString())
        return file


def _atol(expected: Expected, stored: Array) -> float:
    """The least with which every right output is close to the stored one. Infinite if there is none."""
    if expected.row_count < math.prod(expected.by_row(stored).shape[:-2]) or stored.dtype.kind != "f":
        return math.inf
    due = decode(expected.computed_rows(stored))
    with np.errstate(invalid="ignore"):
        beyond = np.asarray(expected.bound) + np.abs(due - np.asarray(expected.values)) - RTOL * np.abs(due)
    return float(np.nan_to_num(beyond, nan=math.inf).max(initial=0))
