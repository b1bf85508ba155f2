"""The diagnosis of a user's wrong output. The faults are tried on a sample of the rows, at any length."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gqa_references import Problem, codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array

from ..faults.diagnosis import diagnose
from ..faults.fault import NONSENSE, Fault
from ..judge.compare import compare
from ..judge.expected import Expectations
from .expecting import expectations_of

SAMPLE = 24  # tokens among the worst, and as many again that are spread over all
MAX_CELLS = 4e7  # of the keys; each of some sixty faults reads them all


def cause_of(
    problem: Problem,
    right: Expectations,
    outputs: Mapping[str, Array],
    unjudged: Mapping[str, Array],
    token_ratios: Array,
) -> str:
    """Empty if nothing explains the outputs. `token_ratios` is each token's worst error over its bound."""
    if problem.key_lengths.sum() * problem.kv_heads * problem.query.shape[2] > MAX_CELLS:
        return "no cause was looked for, as there are too many keys; fewer heads or sequences would allow it"
    spread = np.linspace(0, len(token_ratios) - 1, SAMPLE).astype(int)
    worst = np.argsort(-token_ratios, kind="stable")[:SAMPLE]
    tokens = np.union1d(worst, spread)

    def faulty(engine: NumpyEngine, chosen: Array) -> Expectations:
        engine = copy.copy(engine)
        engine.only_tokens = chosen
        return _sample(expectations_of(problem, engine.run(problem), outputs, unjudged), chosen)

    def attempt(fault: Fault) -> Expectations | None:
        with contextlib.suppress(*NONSENSE):
            # The worst token alone rules most faults out.
            if (
                isinstance(fault.how, NumpyEngine)
                and compare(faulty(fault.how, worst[:1]), outputs).ratio <= 1
            ):
                return faulty(fault.how, tokens)
        return None

    cause = diagnose(features_of(problem), attempt, _sample(right, tokens), outputs)
    if not cause.startswith("the output is all") or len(tokens) == len(token_ratios):
        return cause
    return diagnose(frozenset(), lambda _: None, right, outputs)  # "all" must hold beyond the sample


def _sample(expectations: Expectations, tokens: Array) -> Expectations:
    return {
        name: replace(each, address=(tokens,), values=each.values[tokens], bound=each.bound[tokens])
        for name, each in expectations.items()
    }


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
