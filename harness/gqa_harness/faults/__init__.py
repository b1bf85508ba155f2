"""Seeded faults: the NumPy reference with one thing wrong. They test the catalogue, and name failures."""

import numpy as np

from gqa_references import ContractError

from ..models.call import Call, Due
from . import masks, memory, positions, quantisation, weights
from .fault import Fault

FAULTS = [fault for kind in (masks, positions, weights, memory, quantisation) for fault in kind.FAULTS]


def attempt(fault: Fault, call: Call, before: Call | None) -> Due | None:
    """What a kernel with the fault gives, or None if the fault turns this step into nonsense."""
    try:
        with np.errstate(all="ignore"):
            return fault.run(call, before)
    except (ContractError, IndexError, KeyError):
        return None
