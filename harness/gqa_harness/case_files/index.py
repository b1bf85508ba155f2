"""The expanded catalogue on disk, so that one process does the work for all later ones."""

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pydantic

from .. import writing
from ..errors import UserError

T = TypeVar("T")
SOURCES = ("features.py", "cases/*.py", "case_files/*.py", "operators/**/*.py", "tensors/*.py")


@functools.cache
def _code() -> bytes:
    """All that decides what a file expands to."""
    package = Path(__file__).parents[1]
    files = sorted(file for pattern in SOURCES for file in package.glob(pattern))
    return b"".join([f"{sys.version} {pydantic.VERSION}".encode(), *(file.read_bytes() for file in files)])


def cached(path: Path, key: str, expand: Callable[[], T]) -> T:
    """What `expand` makes of a case file. It is made again if the file or the code has changed."""
    file = writing.cache_folder() / "catalogue" / hashlib.sha256(f"{path} {key}".encode()).hexdigest()[:32]
    stamp = hashlib.sha256(_code() + path.read_bytes()).digest()
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), file.open("rb") as stream:
        if stream.read(len(stamp)) == stamp:
            found: T = pickle.load(stream)
            return found
    made = expand()
    with contextlib.suppress(UserError):  # a cache that cannot be written costs only time
        writing.replace(file, stamp + pickle.dumps(made))
    return made
