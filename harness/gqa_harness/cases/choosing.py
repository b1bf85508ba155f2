"""Choices that look random, and depend only on a name. They are the same on every machine."""

import zlib
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def hashed(text: str) -> int:
    # A CRC is linear, which would tie one choice to another. The multiplication breaks that.
    return zlib.crc32(text.encode()) * 2654435761 % 2**32


def choose(name: str, options: Sequence[T]) -> T:
    return options[hashed(name) * len(options) >> 32]
