"""The pytest plugin. It has no entry point: load it with `-p gqa_harness.plugin`, or from a conftest.py.

PYTEST_DONT_REWRITE
"""

import pytest

from ..report import files
from . import tuning
from .collection import Collection
from .context import Context, runs_cases, usage_errors
from .grouping import Grouping
from .options import add_options, report_dir
from .progress import ProgressBar
from .recorder import Recorder


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("gqa-harness"))


def pytest_configure(config: pytest.Config) -> None:
    controls = not hasattr(config, "workerinput")
    if controls and runs_cases(config):  # first of all, since anything after it can end the run
        with usage_errors():
            files.set_aside(report_dir(config.option))
    context = Context(config)
    config.add_cleanup(context.close)
    if runs_cases(config):  # xdist's workers too, which have folders to remove
        context.catch_sigterm()
    config.pluginmanager.register(collection := Collection(context), "gqa-harness-collection")
    if controls:
        tuning.use_the_cores(collection)
        config.pluginmanager.register(ProgressBar(config), "gqa-harness-progress")
        recorder = Recorder(context, report_dir(config.option))
        config.pluginmanager.register(recorder, "gqa-harness-recorder")
        config.pluginmanager.register(Grouping(recorder.run), "gqa-harness-grouping")
        config.pluginmanager.register(tuning, "gqa-harness-tuning")
