"""Features that a provider lacks and says so."""

import re
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class Gap:
    """Makes one refusal `unsupported`. It is narrow on purpose: loose words would hide regressions."""

    features: set[str]  # the case must use all of them
    message: str  # a regular expression
    releases: str = ""  # such as "<1.27"; empty for all

    def covers(self, features: frozenset[str], message: str, release: str | None) -> bool:
        if self.releases and not (
            release and SpecifierSet(self.releases).contains(release, prereleases=True)
        ):
            return False
        return self.features <= features and re.search(self.message, message) is not None
