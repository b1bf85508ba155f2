"""Seeded faults: the NumPy reference with one thing wrong. They test the catalogue, and name failures."""

from . import alignment, masks, memory, misreadings, positions, quantisation, reported, standard, weights

FAULTS = [
    fault
    for kind in (masks, positions, weights, memory, quantisation, misreadings, alignment, standard, reported)
    for fault in kind.FAULTS
]
