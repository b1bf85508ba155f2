"""The steps of a case as files, in the layout of ONNX's test data."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import checker, helper, numpy_helper

from gqa_references import Cache, Values, codes
from gqa_references.step import Array

from ..cases.schema import Case
from ..errors import UserError
from ..judging.stage import Stage
from ..models.job import Job


class Layout:
    """Steps that use the first step's model lie beside it. Each other model has a folder of the same form."""

    def __init__(self, folder: Path, case: Case) -> None:
        self.folder, self.case = folder, case
        self.steps: list[dict[str, Any]] = []
        self._models: dict[bytes, tuple[str, int]] = {}  # each one's folder, and its count of data sets

    def add(self, stage: Stage, job: Job, same_as: int | None = None) -> None:
        """`same_as` is the number of an earlier step whose outputs this one must repeat."""
        home, count = self._models.get(job.model, (f"step_{len(self.steps) + 1}/" if self.steps else "", 0))
        self._models[job.model] = home, count + 1
        data = f"{home}test_data_set_{count}"
        (self.folder / data).mkdir(parents=True, exist_ok=True)
        if not count:
            (self.folder / home / "model.onnx").write_bytes(job.model)
        feeds = {
            name: self._tensor(f"{data}/input_{index}.pb", name, feed)
            for index, (name, feed) in enumerate(job.feeds.items())
        }
        due = {}
        for name, part in ({} if stage.invalid else stage.due).items():
            # PagedAttention updates a cache that is no output of the graph.
            stem = (
                f"{data}/output_{list(job.outputs).index(name)}" if name in job.outputs else f"{data}/{name}"
            )
            if isinstance(part, Cache):
                tensor, limits = part.stored, _cache_limits(part)
            else:
                tensor, limits = codes.pack(part.due, stage.tensors.dtype), _value_limits(part)
            np.savez_compressed(self.folder / f"{stem}.bounds.npz", allow_pickle=False, **limits)
            due[name] = [self._tensor(f"{stem}.pb", name, tensor), f"{stem}.bounds.npz"]
        expect = self.case.expect
        wanted = expect.error if expect and (stage.invalid or expect.optional) else ()
        self.steps.append(
            {
                "model": f"{home}model.onnx",
                "feeds": feeds,
                "outputs": {
                    name: [helper.np_dtype_to_tensor_dtype(output.dtype), output.shape]
                    for name, output in job.outputs.items()
                },
                "due": due,
                "shared": job.shared,
                "host": sorted(job.host),
                "placed": job.placed,
                "capture": job.capture,
                "same_as": same_as,
                "uses": [*job.attributes, *job.inputs, *job.outputs],
                "invalid": stage.invalid,
                "refusal": [""] if wanted is True else wanted,
            }
        )

    def _tensor(self, file: str, name: str, tensor: Array) -> str:
        if tensor.nbytes > checker.MAXIMUM_PROTOBUF - 1024:
            raise UserError(f"{self.case.id}: {name} is larger than the 2 GiB that an ONNX tensor can hold")
        (self.folder / file).write_bytes(numpy_helper.from_array(tensor, name).SerializeToString())
        return file


def _value_limits(part: Values) -> dict[str, Array]:
    specified = np.broadcast_to(part.specified, part.due.shape)
    due, bound = part.due[specified], part.bound[specified]
    return {"at": np.flatnonzero(specified), "due": due, "bound": bound, "kept": np.array(False)}


def _cache_limits(part: Cache) -> dict[str, Array]:
    """`at` counts through the tensor with its int4 codes unpacked."""
    _, heads, channels = part.due.shape
    outer, row = (axis[:, None, None] for axis in part.written)
    head, channel = np.arange(heads)[:, None], np.arange(channels)
    cells = (outer, head, row, channel) if part.head_major else (outer, row, head, channel)
    at = np.ravel_multi_index(cells, (*part.stored.shape[:3], channels))
    kept = part.specified.copy()
    kept[part.written] = False
    return {
        "at": at.ravel(),
        "due": part.due.ravel(),
        "bound": part.bound.ravel(),
        "kept": part.by_row(kept[:, :, None, None]),
    }
