"""Compiles the pack on first use, and keeps the library in PyTorch's extension cache."""

import hashlib
import os
import shutil
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from filelock import FileLock
from torch.utils import cpp_extension

from ..engines import EngineUnavailable

SOURCES = Path(__file__).parent


def library(flags: Sequence[str]) -> Path:
    """The pack, compiled with these nvcc flags."""
    digest = hashlib.sha256(repr((list(flags), torch.__version__)).encode())
    for source in sorted(SOURCES.glob("*.cu*")):
        digest.update(source.read_bytes())
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root()
    folder = Path(root, "gqa_pack", digest.hexdigest()[:16])
    built = folder / f"pack{cpp_extension.CLIB_EXT}"
    if built.exists():
        return built
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The system drops this lock when its holder dies. PyTorch's own lock is a file that would stay,
        # so every attempt gets a new folder, and the library appears under its name only when it is whole.
        with FileLock(folder / "lock"):
            if not built.exists():
                for stale in folder.glob("attempt-*"):
                    shutil.rmtree(stale, ignore_errors=True)
                with tempfile.TemporaryDirectory("", "attempt-", folder, ignore_cleanup_errors=True) as work:
                    shutil.copy(_compile(flags, work), Path(work, "whole"))
                    Path(work, "whole").replace(built)
    except OSError as error:
        raise EngineUnavailable(
            f"the cuda reference cannot be built in {folder}: {error}. "
            "Set TORCH_EXTENSIONS_DIR to a folder that can be written"
        ) from error
    return built


def _compile(flags: Sequence[str], work: str) -> str:
    home = cpp_extension.CUDA_HOME
    if not (home and shutil.which("nvcc", path=Path(home, "bin"))):
        raise EngineUnavailable(
            f"the cuda reference needs nvcc: install the CUDA {torch.version.cuda} toolkit and set "
            "CUDA_HOME to its folder, or use the torch reference"
        )
    # pip puts ninja beside the interpreter, which is not on the PATH unless its environment is activated.
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    if not shutil.which("ninja"):
        raise EngineUnavailable("the cuda reference needs ninja: pip install ninja")
    try:
        path: str = cpp_extension.load(
            "gqa_pack",
            [str(SOURCES / "pack.cu")],
            extra_cuda_cflags=[*flags, "--split-compile=0"],  # on all cores
            build_directory=work,
            is_python_module=False,
        )
    except (RuntimeError, OSError) as error:
        raise EngineUnavailable(
            f"the cuda reference did not build. It needs the CUDA {torch.version.cuda} toolkit and a C++ "
            f"compiler that nvcc accepts; the torch reference needs neither.\n{error}"
        ) from error
    return path
