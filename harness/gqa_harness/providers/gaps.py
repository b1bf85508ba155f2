"""Features that a provider lacks and says so."""

from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class Gap:
    """Makes one refusal `unsupported`. It is narrow on purpose: loose words would hide regressions."""

    features: set[str]  # the case must use all of them
    message: str  # a regular expression
    releases: str = ""  # such as "<1.27"; empty for all
    # The releases that were seen to refuse every such valid case, and so get none from the catalogue.
    # A later one or a local build may have the feature: it is tried, in cases that hold back no other.
    whole: str = ""

    def applies(self, features: frozenset[str], release: str | None) -> bool:
        return self.features <= features and (not self.releases or is_among(release, self.releases))


def wholly(releases: str, *gaps: Gap) -> tuple[Gap, ...]:
    return tuple(replace(gap, whole=releases) for gap in gaps)


def is_among(release: str | None, releases: str) -> bool:
    return release is not None and SpecifierSet(releases).contains(release, prereleases=True)
