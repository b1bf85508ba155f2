"""pytest with the plugin loaded, from any folder. PYTEST_DONT_REWRITE"""

import argparse
import contextlib
import os

import pytest

from ..case_files.catalogue import BUNDLED
from ..errors import UserError
from ..plugin.options import REPORT_DIR, report_dir
from ..report import files


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # Only pytest's parser can tell a path from an option's value. This module is a plugin so that
    # xdist's workers load it too, and each finds the catalogue of its own installation.
    if not config.option.help and not config.option.file_or_dir:
        config.args[:] = [str(BUNDLED)]


def main(words: list[str]) -> int:
    # The folder may be another project, whose pytest settings and conftest.py are not meant for us.
    alone = [f"--config-file={os.devnull}", "--noconftest", "--rootdir=."]
    words = [f"--report-dir={REPORT_DIR}", *words]  # the option also tells the plugin that cases are meant
    status = pytest.main(["-p", "gqa_harness.plugin", "-p", __name__, *alone, *words])
    if status == pytest.ExitCode.USAGE_ERROR and {"--co", "--collect-only"}.isdisjoint(words):
        # An option that pytest cannot read ends the run before the plugin starts.
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--report-dir", nargs="?")
        with contextlib.suppress(UserError):  # nothing of a refused folder is touched
            files.set_aside(report_dir(parser.parse_known_args(words)[0]))
    return status
