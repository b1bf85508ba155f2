"""`NAME@X..Y`: one provider for each release in a range."""

import re
from collections.abc import Iterable

from packaging.version import Version

from ..errors import UserError
from . import Settings, create, releases

RANGE = re.compile(r"([^@]+)@(?=.*\d)(\d+(?:\.\d+)*)?\.\.(\d+(?:\.\d+)*)?")


def expand(names: Iterable[str]) -> list[str]:
    """The names without ranges or repeats. Only a range asks the index."""
    return list(dict.fromkeys(each for name in names for each in _expand(name)))


def _expand(name: str) -> list[str]:
    if not (found := RANGE.fullmatch(name)):
        return [name]
    plain, first, last = found.groups()
    provider = create(plain, Settings())
    if not provider.package:
        raise UserError(f"{name}: this provider has no releases to choose from. Leave out the @.")
    published = releases.published(provider.package)
    # As a last release, 1.32 takes in 1.32.1.
    end = Version(last).release if last else ()
    chosen = [
        release
        for release in published
        if Version(release) >= Version(first or provider.oldest)
        and Version(release).release[: len(end)] <= end
    ]
    if not chosen:
        known = f" It has {published[0]} to {published[-1]}." if published else ""
        raise UserError(f"{name}: {provider.package} has no release for this Python in that range.{known}")
    return [f"{plain}@{release}" for release in chosen]
