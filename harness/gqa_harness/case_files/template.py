"""A written case with the key `fit`, which cases/sizes/gqa.yaml explains.

The id of each case that is made from it spells out that whole case. So it means the same for every
provider, and can be named whichever arrays hold it.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..cases import document, expansion, ragged
from ..cases.document import Lined
from ..cases.schema import Case
from ..features import DTYPES
from ..operators import OPERATORS
from .entry import Entry

NUMBERS = ("size", "value", "group", "kv", "batch", "rows", "past", "window", "block")  # in an id's order
SMALLEST = {"size": 64, "group": 2, "kv": 1, "batch": 1, "rows": 1, "past": 0}  # every id has these


@dataclass(frozen=True)
class Template:
    written: Lined
    path: Path

    @property
    def fit(self) -> Lined:
        settings: Lined = self.written["fit"]
        return settings

    @property
    def markers(self) -> tuple[str, ...]:
        return OPERATORS[self.written["op"]].marker, *self.written["tags"]

    @functools.cached_property
    def variants(self) -> dict[str, Lined]:
        """What each label changes."""
        axes = (
            expansion.variants(key, self.fit[key], 0)
            for key in ("features", "forms", "deal")
            if key in self.fit
        )
        return {label: patch for axis in axes for label, patch in axis}

    def entry(self, dtype: str, labels: Sequence[str], numbers: dict[str, int]) -> Entry:
        """With the label `even`, all sequences have the same lengths."""
        data = self.written.without("fit", "exclude")
        for label in (*labels, *["batch"] * (numbers["batch"] > 1)):
            data = expansion.merge(data, self.variants.get(label, Lined(0)))
        settings = {
            "dtype": dtype,
            "heads.size": numbers["size"],
            "heads.value": numbers.get("value"),
            "heads.query": numbers["group"] * numbers["kv"],
            "heads.kv": numbers["kv"],
            "ragged.batch": numbers["batch"],
            "ragged.new": numbers["rows"],
            "ragged.past": numbers["past"],
            "ragged.even": ["past", "new"] if "even" in labels else None,
            "cache.block_size": numbers.get("block"),
            self.fit["window"]: numbers.get("window"),
        }
        for key, value in settings.items():
            data = data if value is None else expansion.merge(data, expansion.nested(key, value, data.line))
        features = [label for label in labels if label in self.fit["features"]]
        sizes = [f"{name}_{numbers[name]}" for name in NUMBERS if name in numbers]
        rest = [label for label in labels if label not in features]
        data["id"] = f"{data['id']}[{'-'.join([dtype, *features, *sizes, *rest])}]"
        case = document.validate(Case, ragged.written_out(data))
        return replace(Entry.of(case, self.path, self.written.line), fitted=tuple(features))

    def named(self, case_id: str) -> Entry | None:
        """Raises Mistake or At if the id spells out no valid case."""
        name, _, inside = case_id.removesuffix("]").partition("[")
        dtype, *labels = inside.split("-")
        found = {label: re.fullmatch(rf"({'|'.join(NUMBERS)})_(\d{{1,9}})", label) for label in labels}
        numbers = {each[1]: int(each[2]) for each in found.values() if each}
        labels = [label for label in labels if not found[label]]
        known = dtype in DTYPES and set(labels) <= {*self.variants, "even"}
        if name != self.written["id"] or not known or not numbers.keys() >= SMALLEST.keys():
            return None
        return self.entry(dtype, labels, numbers)
