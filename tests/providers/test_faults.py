"""Whatever a worker does costs one case."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from handmade import decode, output_of, run, stop_of

from gqa_harness.errors import UserError

# It behaves, unless the job has a softcap.
BACKEND = """
import os, sys, time
import numpy as np

class prepare:
    def __init__(self, model):
        self.misbehave = any(a.name == "softcap" for a in model.graph.node[0].attribute)

    def run(self, arrays):
        outputs = [np.full_like(arrays[0], os.getpid() % 2**20), arrays[3].copy(), arrays[4].copy()]
        if self.misbehave:
            {}
        return outputs
"""
NONSENSE = "os.write(4, b'nonsense' * 9)"
FLOOD = "while True: os.write(1, b'x' * 2**20)"
TOO_LARGE = "raise RuntimeError('Failed to allocate memory for requested buffer of size {}')"


@pytest.mark.parametrize(
    ("fault", "verdict", "text", "restarts"),
    [
        ("print('last words', flush=True); os.abort()", "crash", "last words", True),
        ("sys.exit(3)", "crash", "status 3", True),
        ("time.sleep(60)", "timeout", "within 1 s", True),
        (FLOOD, "timeout", "xxx", True),
        (NONSENSE, "crash", "cannot be read", True),
        ("raise RuntimeError('CUDA failure 1: invalid argument')", "crash", "CUDA failure", True),
        ("raise NotImplementedError('cudaErrorInvalidValue')", "crash", "cudaError", True),
        (TOO_LARGE.format(2**20), "crash", "Failed to allocate", True),
        (TOO_LARGE.format(2**60), "crash", "Failed to allocate", True),
        ("raise ValueError('softcap is not supported')", "refused", "not supported", False),
        ("raise NotImplementedError('no softcap')", "unsupported", "no softcap", False),
        ("__import__('numbers').Complex.conjugate(0)", "crash", "at faulty.py:12: ", True),
        ("outputs.pop()", "wrong", "2 outputs, not 3", False),
        ("outputs[0] = 'text'", "wrong", "not an array", False),
        ("outputs[0] = outputs[0].astype(object)", "wrong", "float32 [1, 1, 8] is due", False),
    ],
)
def test_a_fault_costs_one_case(provider, module, fault, verdict, text, restarts):
    module("faulty", BACKEND.format(fault))
    backend = provider("backend:faulty", timeout=1 if verdict == "timeout" else 60)
    worker = output_of(backend, decode())
    stop = stop_of(backend, decode(softcap=1.0))
    assert stop.verdict == verdict
    assert text in str(stop)
    assert len(str(stop)) < 3000
    assert (output_of(backend, decode()) != worker) == restarts


def test_a_changed_input_is_noticed_and_noise_is_harmless(provider, module):
    module("faulty", BACKEND.format("arrays[3][...] = 5; print('x' * 10**7)"))
    ran = run(provider("backend:faulty"), decode(shared=True, softcap=1.0))
    assert ran.damaged == ("changed its input past_key",)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("import absent_dependency", "absent_dependency"),
        ("", "no function prepare"),
        ("import os; os.abort()", "the worker"),
        ("prepare = print; TRAITS = ['fast']", "unknown TRAITS"),
    ],
)
def test_a_backend_that_cannot_start(provider, module, source, text):
    module("broken", source)
    with pytest.raises(UserError, match=text):
        provider("backend:broken").start()


def test_a_backend_declares_its_traits(provider, module):
    module("mine", "prepare = print; TRAITS = ['fresh_prompt']")
    backend = provider("backend:mine")
    backend.start()
    assert backend.traits == {"fresh_prompt"}


def running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("blow", ["SIGKILL", "SIGINT"])
def test_a_hung_worker_does_not_outlive_the_harness(module, blow):
    # A call through PyDLL keeps the interpreter's lock, so no thread of the worker can help.
    hang = "import ctypes; open('pid', 'w').write(str(os.getpid())); ctypes.PyDLL(None).sleep(60)"
    module("faulty", BACKEND.format(hang))
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from handmade import decode, run; from gqa_harness.providers import create, Settings\n"
        "run(create('backend:faulty', Settings()), decode(softcap=1.0))"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as harness:
        while not (Path("pid").exists() and Path("pid").read_text()):
            assert harness.poll() is None
            time.sleep(0.05)
        harness.send_signal(getattr(signal, blow))
    deadline = time.monotonic() + 10
    while running(Path("pid").read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
