"""Releases, installed from a wheel that the test makes."""

import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from handmade import decode, output_of

from gqa_harness.errors import UserError
from gqa_harness.providers import releases


@pytest.fixture
def index(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "toy-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy/__init__.py", "")
        wheel.writestr("toy-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1.2\n")
        wheel.writestr(
            "toy-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("toy-1.2.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    monkeypatch.setenv("GQA_HARNESS_CACHE", str(tmp_path / "a cache"))


@pytest.mark.usefixtures("index")
def test_several_workers_install_once(capsys):
    with ThreadPoolExecutor() as pool:
        (folder,) = set(pool.map(releases.install, ["toy"] * 3, ["1.2"] * 3))
    assert (folder / "toy" / "__init__.py").is_file()
    assert capsys.readouterr().err.count("Installing toy 1.2") == 1


@pytest.mark.usefixtures("index")
def test_an_interrupted_install_is_redone():
    folder = releases.install("toy", "1.2")
    (folder / "toy" / "__init__.py").unlink()
    folder.rename(f"{folder}.partial")
    assert (releases.install("toy", "1.2") / "toy" / "__init__.py").is_file()


@pytest.mark.usefixtures("index")
def test_a_release_that_does_not_exist():
    with pytest.raises(UserError, match=r"Cannot install toy 9\.9"):
        releases.install("toy", "9.9")


@pytest.mark.parametrize("release", ["", "1.27.0 --user", "--help", "1.27.0\n", "1.*", "latest"])
def test_only_a_version_reaches_the_installer(provider, release):
    with pytest.raises(UserError, match="is not a version"):
        provider(f"ort-cpu@{release}").start()


def test_a_backend_has_no_releases(provider):
    with pytest.raises(UserError, match="no releases"):
        provider("backend:mine@1.0")


def test_a_local_interpreter(provider):
    assert output_of(provider(f"ort-cpu@{sys.executable}"), decode()) == 2


def test_a_local_folder_comes_before_the_installed_runtime(provider, tmp_path):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime" / "__init__.py").write_text("raise ImportError('my own build')")
    with pytest.raises(UserError, match="my own build"):
        provider(f"ort-cpu@{tmp_path}").start()


def test_a_folder_may_lead_to_packages_by_a_pth_file(provider, tmp_path):
    for folder in "onnxruntime", "more":
        (tmp_path / folder).mkdir()
    (tmp_path / "more.pth").write_text("more")
    (tmp_path / "more" / "companion.py").write_text("raise ImportError('the companion was found')")
    (tmp_path / "onnxruntime" / "__init__.py").write_text("import companion")
    with pytest.raises(UserError, match="the companion was found"):
        provider(f"ort-cpu@{tmp_path}").start()
