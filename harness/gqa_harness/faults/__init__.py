"""Seeded faults: the NumPy reference with one thing wrong. They test the catalogue, and name failures."""

from . import (
    alignment,
    backward,
    kernels,
    masks,
    memory,
    misreadings,
    online,
    positions,
    quantisation,
    reported,
    standard,
    weights,
)

KINDS = (
    *(masks, positions, weights, online, memory, quantisation),
    *(misreadings, alignment, standard, reported, kernels, backward),
)
FAULTS = [fault for kind in KINDS for fault in kind.FAULTS]
