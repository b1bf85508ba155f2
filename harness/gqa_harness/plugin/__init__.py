"""The pytest plugin. It has no entry point: load it with `-p gqa_harness.plugin`, or from a conftest.py."""

from pathlib import Path

import pytest

from .collection import Collection
from .context import Context
from .options import add_options
from .recorder import Recorder


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("gqa-harness"))


def pytest_configure(config: pytest.Config) -> None:
    context = Context(config)
    config.add_cleanup(context.close)
    config.pluginmanager.register(Collection(context), "gqa-harness-collection")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(
            Recorder(context, Path(config.option.report_dir)), "gqa-harness-recorder"
        )
