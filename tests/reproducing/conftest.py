import contextlib
import textwrap

import pytest

from gqa_harness import providers
from gqa_harness.cli import main

# ONNX Runtime's CPU provider, with a fault that each test fills in.
BACKEND = """
import os
import numpy as np
import onnxruntime

class prepare:
    def __init__(self, model):
        node = next(node for node in model.graph.node if node.name == "attention")
        self.attributes = {{a.name: a.i or a.f for a in node.attribute}}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.runs = 0

    def run(self, arrays):
        attributes, self.runs = self.attributes, self.runs + 1
        feeds = dict(zip([each.name for each in self.session.get_inputs()], arrays))
        outputs = self.session.run(None, feeds)
{}
        return outputs
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cpu():
    with contextlib.closing(providers.create("ort-cpu", providers.Settings())) as provider:
        provider.start()
        yield provider


@pytest.fixture
def faulty(tmp_path):
    """Writes the backend with a fault, and gives its name as a provider."""

    def write(fault):
        (tmp_path / "faulty.py").write_text(BACKEND.format(textwrap.indent(textwrap.dedent(fault), " " * 8)))
        return "backend:faulty"

    return write


@pytest.fixture
def case_file(tmp_path):
    def write(*cases):
        path = tmp_path / "mine.yaml"
        path.write_text("cases:\n" + "".join(f"  - {{{case}}}\n" for case in cases), encoding="utf-8")
        return path

    return write


@pytest.fixture
def cli(capfd):
    """Runs the command, and gives its status and both of its outputs."""
    return lambda *words: (main(list(map(str, words))), *capfd.readouterr())


@pytest.fixture
def started():
    with contextlib.ExitStack() as stack:

        def start(name):
            provider = stack.enter_context(contextlib.closing(providers.create(name, providers.Settings())))
            provider.start()
            return provider

        yield start
