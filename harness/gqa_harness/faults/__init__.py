"""Seeded faults: the NumPy reference with one thing wrong. They test the catalogue, and name failures."""

from . import masks, memory, misreadings, positions, quantisation, weights

FAULTS = [
    fault for kind in (masks, positions, weights, memory, quantisation, misreadings) for fault in kind.FAULTS
]
