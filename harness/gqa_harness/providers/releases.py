"""Where a worker's runtime comes from: this environment, a release in the cache, or a local build."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from ..writing import cache_folder

VERSION = re.compile(r"[0-9]+(\.[0-9]+){1,3}((a|b|rc|\.post|\.dev)[0-9]+)?")


@dataclass(frozen=True)
class Home:
    python: tuple[str, ...]  # the command that starts the interpreter
    path: tuple[str, ...] = ()  # folders that come first on its import path
    remedy: str = ""  # replaces the provider's own


def locate(package: str | None, release: str | None, companions: Sequence[str] = ()) -> Home:
    if package is None or release is None:
        return Home((sys.executable,))
    if VERSION.fullmatch(release):
        folder = install(package, release, companions)
        # -I -S: nothing of the user's environment can stand in for a part of the release.
        remedy = f"Try another release, or delete {folder} to install this one again."
        return Home((sys.executable, "-I", "-S"), (str(folder),), remedy)
    path = Path(release).expanduser().absolute()  # not resolved: a virtual environment's python is a link
    remedy = f"Check that {path} has NumPy and a build of {package} that loads."
    if release and path.is_file():
        return Home((str(path), "-I"), (), remedy)
    for python in (path / "bin" / "python", path / "Scripts" / "python.exe"):
        if release and python.is_file():
            return Home((str(python), "-I"), (), remedy)
    module = package.partition("-")[0]
    if release and (path / module / "__init__.py").is_file():
        return Home((sys.executable,), (str(path),), remedy)
    raise UserError(
        f"{release!r} after the @ is not a version such as 1.27.0, a Python interpreter, "
        f"a virtual environment or a folder that holds the {module} package."
    )


def install(package: str, version: str, companions: Sequence[str] = ()) -> Path:
    """The folder of that release and its dependencies. It appears only once it is complete."""
    from filelock import FileLock

    interpreter = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    folder = cache_folder() / "releases" / interpreter / f"{package}-{version}"
    if folder.is_dir():
        return folder
    partial = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                print(f"Installing {package} {version} into {folder}", file=sys.stderr, flush=True)
                _pip_install(package, version, partial, companions)
                partial.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot install into {folder}: {error}. Set GQA_HARNESS_CACHE to another folder."
        ) from None
    return folder


def published(package: str) -> list[str]:
    """The releases that pip's index has for this Python, oldest first."""
    pip = subprocess.run(_pip("index", "versions", package), capture_output=True, text=True, errors="replace")
    listed = re.search(r"^Available versions: (.*)", pip.stdout, re.MULTILINE)
    if not listed:
        raise UserError(f"Cannot list the releases of {package}. pip said: {pip.stderr.strip()[-300:]}")
    return [version for version in reversed(listed[1].strip().split(", ")) if VERSION.fullmatch(version)]


def _pip(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]


def _pip_install(package: str, version: str, target: Path, companions: Sequence[str]) -> None:
    wanted = [f"{package}=={version}", *companions]
    if package.startswith("onnxruntime") and [int(part) for part in version.split(".")[:2]] < [1, 19]:
        wanted.append("numpy<2")  # these were built for NumPy 1 and do not say so
    command = _pip(
        "install", "--only-binary=:all:", "--no-compile", "--no-warn-conflicts", "--target", str(target)
    )
    lines = []
    with subprocess.Popen(
        [*command, *wanted], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as pip:
        for line in pip.stdout or ():
            lines.append(line.strip())
            if line.startswith(("Collecting", "Installing")):
                print(f"  {line.strip()}", file=sys.stderr, flush=True)
    if pip.returncode:
        raise UserError(
            f"Cannot install {package} {version}. Check that pip reaches its index, and that "
            f"the release has a wheel for this Python. pip said: {' '.join(lines[-3:])}"
        )
