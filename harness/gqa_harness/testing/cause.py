"""The diagnosis of a user's wrong output."""

import contextlib
from collections.abc import Mapping

import numpy as np

from gqa_references import Problem, codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array

from ..diagnosing.diagnosis import diagnose
from ..faults.fault import NONSENSE, Fault, Sample
from ..judge.expected import Expectations
from .expecting import expectations_of


def cause_of(
    problem: Problem, right: Expectations, outputs: Mapping[str, Array], unjudged: Mapping[str, Array]
) -> str:
    def attempt(fault: Fault, sample: Sample) -> Expectations | None:
        with contextlib.suppress(*NONSENSE):
            if isinstance(fault.how, NumpyEngine):  # the others misread an operator's inputs
                return expectations_of(problem, sample.limit(fault.how).run(problem), outputs, unjudged)
        return None

    return diagnose(features_of(problem), problem, attempt, right, outputs)


def features_of(problem: Problem) -> frozenset[str]:
    """Under the names that a case's features have, by which the faults say where they apply."""
    new, scales = problem.query_lengths, problem.key_pool.scale
    past = problem.key_lengths - new
    paged = not np.array_equal(problem.block_table, np.arange(len(new))[:, None])
    unequal_heads = problem.value_size != problem.query.shape[2]
    used = {
        problem.query.dtype.name: True,
        "empty_kv": True,  # nothing is appended
        "prompt": ((new > 0) & (past <= 0)).any(),
        "chunk": ((new > 1) & (past > 0)).any(),
        "decode": ((new == 1) & (past > 0)).any(),
        "batch": len(new) > 1,
        "paged": paged,
        "unmapped_blocks": (problem.block_table < 0).any(),
        "static_cache": not paged and (problem.key_lengths < problem.block_size).any(),
        "int8_cache": problem.key_pool.cells.dtype == np.int8,
        "float8_cache": problem.key_pool.cells.dtype == codes.FLOAT8,
        "per_channel_scales": scales is not None and np.ptp(scales) > 0,
        "value_size": unequal_heads,
        "mixed_scales": unequal_heads,  # so they cannot be swapped
        "scale": not np.isclose(problem.scale, problem.query.shape[2] ** -0.5),
        "bidirectional": not problem.causal,
        "window_right": problem.window_right is not None and not problem.causal,
        "window": problem.window,
        "softcap": problem.softcap,
        "lse": problem.lse,
        **{
            name: getattr(problem, name) is not None
            for name in ("query_offsets", "mask", "bias", "alibi", "sink")
        },
    }
    return frozenset(name for name, on in used.items() if on)
