"""pytest with the plugin loaded, from any folder. PYTEST_DONT_REWRITE"""

import os

import pytest

from ..loading.catalogue import BUNDLED


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # Only pytest's parser can tell a path from an option's value. This module is a plugin so that
    # xdist's workers load it too, and each finds the catalogue of its own installation.
    if not config.option.help and not config.option.file_or_dir:
        config.args[:] = [str(BUNDLED)]


def main(words: list[str]) -> int:
    # The folder may be another project, whose pytest settings and conftest.py are not meant for us.
    alone = [f"--config-file={os.devnull}", "--noconftest", "--rootdir=."]
    return pytest.main(["-p", "gqa_harness.plugin", "-p", __name__, *alone, *words])
