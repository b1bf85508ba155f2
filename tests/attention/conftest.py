import contextlib
import textwrap

import pytest

from gqa_harness import providers
from gqa_harness.case_files import catalogue
from gqa_harness.cli import main


@pytest.fixture(scope="session")
def attention_cases():
    """The default tier."""
    return [
        each for each in catalogue.load_all([catalogue.BUNDLED / "attention"]) if "long" not in each.case.tags
    ]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """From the keys of one case to its entry. The file is mine.yaml, in the current folder."""
    monkeypatch.chdir(tmp_path)

    def load(keys, op="Attention"):
        path = tmp_path / "mine.yaml"
        path.write_text(f"op: {op}\ncases:\n  - {{id: mine, {textwrap.dedent(keys)}}}\n", encoding="utf-8")
        (entry,) = catalogue.load(path)
        return entry

    return load


@pytest.fixture(scope="session")
def cpu():
    with contextlib.closing(providers.create("ort-cpu", providers.Settings())) as provider:
        provider.start()
        yield provider


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command, and gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(list(map(str, words))), "".join(capfd.readouterr()))
