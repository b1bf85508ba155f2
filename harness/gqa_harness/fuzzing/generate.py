"""Random cases that keep the contract. Each operator drafts its own."""

import random
from collections.abc import Sequence

from ..case_files.entry import Entry
from ..cases.schema import Case
from ..operators import OPERATORS
from ..operators.base import Operator

# Many small cases find more than a few large ones.
MAX_WORK = 4e8
MAX_BYTES = 96 << 20


def draw(rng: random.Random, operators: Sequence[Operator] = ()) -> Entry:
    """By default, of any operator that a model can hold."""
    operators = operators or [each for each in OPERATORS.values() if not each.kernels_only]
    while True:
        operator = rng.choice(operators)
        if (settings := operator.draw(rng)) is None:
            continue
        try:
            entry = Entry.of(Case.model_validate({"id": "fuzz", "op": operator.name, **settings}))
        except ValueError:  # settings that contradict each other
            continue
        if entry.work <= MAX_WORK and entry.footprint <= MAX_BYTES:
            return entry
