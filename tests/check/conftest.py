import json
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

from gqa_harness.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        status, (out, err) = main(list(map(str, words))), capfd.readouterr()
        return SimpleNamespace(status=status, text=out, errors=err)

    return call


@pytest.fixture
def check(cli):
    def call(model, *words):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, model := "model.onnx")
        done = cli("check", model, *words)
        path = Path("reports/check/results.json")
        done.run = json.loads(path.read_text()) if path.is_file() else {"results": []}
        done.results = done.run["results"]
        done.verdicts = [result["verdict"] for result in done.results]
        return done

    return call
