import textwrap

import pytest

from gqa_harness import providers


@pytest.fixture
def provider():
    """Makes providers, and closes them after the test."""
    made = []

    def make(name, **settings):
        made.append(providers.create(name, providers.Settings(**settings)))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module into the current folder."""
    monkeypatch.chdir(tmp_path)
    return lambda name, source: (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
