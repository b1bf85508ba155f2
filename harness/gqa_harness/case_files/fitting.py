"""Covering arrays that are fitted to a provider: which features share their cases, and at which sizes."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..cases import expansion
from ..cases.choosing import choose
from ..cases.document import At
from ..cases.usage import WIDE
from ..features import DTYPES, FEATURES
from .abilities import Abilities, reason_in
from .entry import Entry
from .grid import Grid
from .template import SMALLEST, Template

Bundle = tuple[str, ...]  # features that share their cases


def fitted(template: Template, abilities: Abilities) -> list[Entry]:
    """Each feature that the provider has, in each of its types, with any two classes of sizes."""
    if abilities.operators is not None and template.written["op"] not in abilities.operators:
        return []
    fitters = (Fitter(template, abilities, dtype) for dtype in DTYPES)
    return [entry for fitter in fitters for bundle in fitter.bundles() for entry in fitter.cases(bundle)]


class Fitter:
    """For one phase and type. What a provider takes is told from the features of a small case."""

    def __init__(self, template: Template, abilities: Abilities, dtype: str) -> None:
        self.template, self.abilities, self.dtype = template, abilities, dtype
        self.rules = expansion.rules_of(template.written, {*template.variants, "batch", *DTYPES})
        self.features = functools.cache(self._features)

    def bundles(self) -> list[Bundle]:
        """Those of the file, less the features that the provider lacks, and split where it needs that."""
        found: list[Bundle] = []
        for listed in self.template.fit["bundles"]:
            always, parts = self._always(listed), list[Bundle]()
            for label in listed:
                if self.features(alone := tuple(dict.fromkeys((*always, label)))) is None:
                    continue
                home = next((index for index, part in enumerate(parts) if self._joins(alone, part)), None)
                if home is None:
                    parts.append(alone)
                else:
                    parts[home] = tuple(dict.fromkeys(parts[home] + alone))
            found += [part for part in parts if part not in found]
        return found

    def cases(self, bundle: Bundle) -> Iterator[Entry]:
        name, beside = "-".join([self.template.written["id"], self.dtype, *bundle]), self._beside(bundle)
        windows = (
            "always"
            if "window" in (self.features(bundle) or ())
            else "some"
            if "window" in beside
            else "none"
        )
        forms = [label for label in beside if label not in ("batch", "window")]
        dealt = [(label,) for label in self.template.fit.get("deal", ()) if self._allows(bundle, label)]
        grid = replace(self._grid(bundle), wide_heads=self.features(bundle, 2 * WIDE) is not None)
        for numbers, form in grid.array(name, "batch" in beside, windows, forms):
            extra = choose(f"{name} {numbers}", [(), *dealt])
            yield self.template.entry(self.dtype, (*bundle, *form, *extra, *["even"] * grid.even), numbers)

    def _grid(self, bundle: Sequence[str]) -> Grid:
        sizes = self.template.fit.get("sizes", {})
        own = {axis: values for label in bundle for axis, values in sizes.get(label, {}).items()}
        settings = self.template.written, *(self.template.variants[label] for label in bundle)
        even = [name for each in settings for name in each.get("ragged", {}).get("even", ())]
        blocks = () if "paged" in self.abilities.supplied else sizes.get("block", ())
        return Grid(self.template.fit["phase"], self.abilities, blocks, own, even)

    def _always(self, bundle: Sequence[str]) -> Bundle:
        """A provider that takes only latent heads or only a growing cache has that feature in every case."""
        if self.features(()) is not None and self._grid(bundle).values("size"):
            return ()
        labels = (label for label in self.template.fit["features"] if self.features((label,)) is not None)
        return tuple(label for label in labels if self._grid([label]).values("size"))[:1]

    def _features(self, labels: Bundle, size: int = SMALLEST["size"]) -> frozenset[str] | None:
        """Those of a case with these labels, if there is one and the provider takes it."""
        if not expansion.allowed((*labels, self.dtype), self.rules):
            return None
        try:
            used, able = self._probe(labels, size), self.abilities
        except At:  # they contradict each other
            return None
        refused = reason_in(able.lacks, used) or reason_in(able.refuses, used)
        return (
            None
            if refused
            or not used.issuperset(FEATURES.keys() & {*labels})
            or able.supplied & (used - self._probe((), size))
            else used
        )

    def _probe(self, labels: Bundle, size: int) -> frozenset[str]:
        phase = self.template.fit["phase"]
        lengths = {"rows": 1 if phase == "decode" else 20, "past": 0 if phase == "prompt" else 30}
        numbers = SMALLEST | lengths | {"size": size, "batch": 1 + ("batch" in labels)}
        return self.template.entry(self.dtype, labels, numbers).features

    def _doubts(self, labels: Bundle) -> set[frozenset[str]] | None:
        features = self.features(labels)
        return None if features is None else {each for each in self.abilities.apart if each <= features}

    def _allows(self, bundle: Bundle, label: str) -> bool:
        return self._doubts((*bundle, label)) == self._doubts(bundle)

    def _beside(self, bundle: Bundle) -> list[str]:
        """Whether its cases can have a batch and a window, and which forms."""
        labels = "batch", "window", *self.template.fit.get("forms", ())
        return [label for label in labels if self._allows(bundle, label)]

    def _joins(self, one: Bundle, other: Bundle) -> bool:
        """Only if neither would then miss a size that it could meet alone."""
        both = tuple(dict.fromkeys(other + one))
        return self._doubts(both) == set() and self._beside(both) == self._beside(one) == self._beside(other)
