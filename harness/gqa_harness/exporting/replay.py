"""Runs an exported case: its recorded steps go through the harness's own worker and judge.

This file travels with the export, and so imports only those two and NumPy.
"""

import contextlib
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from ..judge.expected import Expectations, Expected
from ..judge.numbers import dtype_named
from ..judge.outcome import Ran, Stopped
from ..judge.verdict import Demand, Judge, Judgement
from ..worker.client import Client
from ..worker.memory import OutOfMemory
from ..worker.protocol import Request
from ..worker.wire import Tensor

STATUS = {"pass": 0, "unsupported": 125}  # `git bisect run` skips a commit on 125


def read_tensor(file: Path, dtype: str, shape: list[int]) -> Tensor:
    """The raw data of a TensorProto, which is the last thing in its file."""
    data = np.fromfile(file, np.uint8)
    size = int(np.prod(shape)) * dtype_named(dtype).itemsize
    return Tensor(dtype, tuple(shape), data[len(data) - size :].copy())


def read_expected(folder: Path, listed: dict[str, Any]) -> Expectations:
    expectations = {}
    for name, output in listed.items():
        arrays = dict(np.load(folder / f"{output['stem']}.bounds.npz"))
        tensor = read_tensor(folder / f"{output['stem']}.pb", output["dtype"], output["shape"])
        expectations[name] = Expected(
            role=output["role"],
            axes=tuple(output["axes"]),
            dtype=tensor.dtype,
            shape=tensor.shape,
            address=tuple(arrays.pop("address")),
            stored=tensor.array() if "kept" in arrays else None,
            **arrays,
        )
    return expectations


def replay(folder: Path, case: dict[str, Any], client: Client) -> Judgement:
    judge = Judge(case["own_wording"], case["backend"])
    declined: tuple[Demand, Stopped] | None = None  # a call of a kernel; its step's other calls still count
    for number, step in enumerate(case["steps"], 1):
        if declined and declined[0].number != step["demand"]["number"]:
            break
        print(f"step {number} of {len(case['steps'])}", flush=True)
        feeds = {name: read_tensor(folder / file, *kind) for name, (file, *kind) in step["feeds"].items()}
        model = (folder / step["model"]).read_bytes() if step["model"] else b""
        request = Request(model=model, feeds=feeds, **step["request"])
        outcome: Ran | Stopped
        try:
            outcome = client.run(request, case["gaps"])
        except OutOfMemory as stopped:
            outcome = stopped.judged(case["need"])
        except Stopped as stopped:
            outcome = stopped
        demand = Demand(expected=functools.partial(read_expected, folder, step["expected"]), **step["demand"])
        if not model and isinstance(outcome, Stopped) and outcome.verdict == "unsupported":
            declined = demand, outcome
        elif not judge.add(demand, outcome):
            return judge.conclude()
    if declined:
        judge.add(*declined)
    return judge.conclude()


def main(folder: Path) -> int:
    case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    config = case["config"] | {"options": case["options"]}
    with contextlib.closing(Client(case["runtime"], config, case["environment"], case["timeout"])) as client:
        try:
            runtime = client.start()
        except Stopped as stopped:
            judgement = Judgement("unsupported", f"{case['exported_for']} cannot start: {stopped}")
        else:
            versions = (f"{name} {version}" for name, version in runtime["versions"].items())
            _show(", ".join([*versions, runtime["device"]]))
            declined = case["declined"]
            judgement = Judgement("unsupported", declined) if declined else replay(folder, case, client)
    if backends := dict.fromkeys(filter(None, judgement.backends)):
        _show(f"backend {'+'.join(backends)}")
    _show(f"{judgement.verdict}: {judgement.message or 'every specified value is within its bound'}")
    return STATUS.get(judgement.verdict, 1)


def _show(text: str) -> None:
    print(text.encode("ascii", "backslashreplace").decode(), flush=True)
