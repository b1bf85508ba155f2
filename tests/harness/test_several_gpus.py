"""Workers are dealt to the visible GPUs. A stand-in for the driver shows three."""

import ctypes
import json
from types import SimpleNamespace

import onnxruntime
import pytest

from gqa_harness.worker.runtimes import ort_cuda

SPY = """
import json, os, pathlib
from unittest import mock

import torch
from gqa_harness.plugin.context import Context
from gqa_references import engines

def pytest_sessionstart(session):
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        context, chosen = Context(session.config), [0]
        with mock.patch.multiple(torch.cuda, device_count=lambda: 3, set_device=chosen.append):
            engines.resolve("torch")
        provider = context.providers["ort-cpu"].choice.settings.gpu
        pathlib.Path(f"{worker}.json").write_text(json.dumps([provider, chosen[-1]]))
"""


def test_each_worker_gives_its_number_to_the_provider_and_the_reference(harness, write, tmp_path):
    pytest.importorskip("torch")
    write(SPY, "spy.py")
    path = write("cases: [{id: a, steps: [{new: [1]}]}]")
    done = harness("run", path, "-n", 4, "-p", "spy")
    assert done.status == 0, done.text
    seen = [json.loads((tmp_path / f"gw{number}.json").read_text()) for number in range(4)]
    assert seen == [[0, 0], [1, 1], [2, 2], [3, 0]]


class Driver:
    def __getattr__(self, name):
        return lambda *_: 0

    def cuDeviceGetCount(self, answer):
        answer._obj.value = 3


@pytest.mark.parametrize(("worker", "gpu"), [(0, 0), (2, 2), (4, 1)])
def test_the_cuda_provider_puts_sessions_and_buffers_on_that_gpu(monkeypatch, worker, gpu):
    def session(_, providers, **__):
        return SimpleNamespace(get_providers=lambda: [ort_cuda.CUDA], options=providers[0][1])

    monkeypatch.setattr(ctypes, "CDLL", lambda _: Driver())
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [ort_cuda.CUDA])
    runtime = ort_cuda.start({"options": {}, "gpu": worker})
    assert (runtime.probe.options["device_id"], runtime.device) == (str(gpu), ("cuda", gpu))
