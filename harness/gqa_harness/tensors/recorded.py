"""Tensors that a case takes from a file, as `check` records them."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gqa_references.problem import Array

from ..errors import CaseError


def save(file: Path, arrays: Mapping[str, Array]) -> None:
    """NumPy's format lacks bfloat16 and float8. float32 holds them exactly."""
    plain = {name: x if x.dtype.isbuiltin == 1 else x.astype(np.float32) for name, x in arrays.items()}
    with file.open("wb") as stream:
        np.savez_compressed(stream, allow_pickle=False, **plain)


def corner(file: str, name: str, shape: tuple[int, ...], head_size: int) -> Array:
    """The leading part of an array, so that a case with smaller sizes can use the same file.

    An array with one more axis than `shape` has (head, channel) where that has both in one.
    """
    try:
        with zipfile.ZipFile(file), np.load(file) as archive:
            array = np.asarray(archive[name])
    except OSError as error:
        raise CaseError(f"inputs.{name}: cannot read {file}: {error.strerror}") from None
    except KeyError:
        raise CaseError(f"inputs.{name}: {file} has no array {name}") from None
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CaseError(f"inputs.{name}: {file} is not as numpy.savez writes it: {error}") from None
    apart = bool(shape) and array.ndim == len(shape) + 1 and shape[-1] % head_size == 0
    wanted = (*shape[:-1], shape[-1] // head_size, head_size) if apart else shape
    if array.dtype.kind not in "iufb" or array.ndim != len(wanted) or np.less(array.shape, wanted).any():
        raise CaseError(
            f"inputs.{name}: {file} holds {array.dtype}{list(array.shape)}, and the case needs {list(wanted)}"
        )
    return np.asarray(array[tuple(map(slice, wanted))]).reshape(shape)
