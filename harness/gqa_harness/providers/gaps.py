"""Features that a provider lacks and says so."""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class Gap:
    """Makes one refusal `unsupported`. It is narrow on purpose: loose words would hide regressions."""

    features: set[str]  # the case must use all of them
    message: str  # a regular expression
    releases: str = ""  # such as "<1.27"; empty for all

    def applies(self, features: frozenset[str], release: str | None) -> bool:
        return self.features <= features and (
            not self.releases
            or (release is not None and SpecifierSet(self.releases).contains(release, prereleases=True))
        )
