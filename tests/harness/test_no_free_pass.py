"""No case of the catalogue passes by itself."""

import os
from dataclasses import replace

import numpy as np
import pytest

from gqa_harness.case_files import catalogue
from gqa_harness.judge.compare import compare
from gqa_harness.operators.base import exact_outputs
from gqa_harness.trials.runner import Trial
from gqa_references.arithmetic import STRICTER
from gqa_references.engines.numpy_engine import NumpyEngine

PARTS = 8  # for the workers to share
# These are made by rule and take minutes, so a share stands for them unless the variable is set.
ONE_IN = {} if os.environ.get("GQA_HARNESS_EVERY_SIZE") else {"sizes": 59, "pairs": 7}


def stricter(entry):
    return STRICTER.intersection(entry.case.needs)


def plainly_sound(entry):
    """A look at the last two tokens settles nearly every case, at a fraction of the cost."""
    call = entry.operator.call(entry.case, entry.step_inputs(0).step(0, None), stricter(entry))
    problem, *others = call.lower().problems
    if others or problem.dout is not None:  # they may widen the bound, and a gradient needs all tokens
        return False
    engine = NumpyEngine()
    engine.only_tokens = last = np.arange(len(problem.query))[-2:]
    right = engine.run(problem).output
    # The new keys are in the pools now.
    plain = dict.fromkeys(("bias", "alibi", "sink", "rotary", "query_norm", "new_key", "new_value", "scores"))
    mean = engine.run(replace(problem, query=np.zeros_like(problem.query), **plain)).output.expected[last]
    beyond = (np.abs(right.expected[last] - dull) > right.bound[last] for dull in (0, mean))
    return all(each.any(axis=(0, 2)).all() for each in beyond)  # in every head


@pytest.mark.parametrize("part", range(PARTS))
def test_zeros_and_the_mean_of_v_fail_every_valid_case(bundled, part):
    valid = [entry for entry in bundled if not entry.case.expect and "long" not in entry.case.tags]
    assert len(valid) > 10_000
    chosen = [e for n, e in enumerate(valid) if not any(n % ONE_IN.get(tag, 1) for tag in e.case.tags)]
    doubtful = [entry for entry in chosen[part::PARTS] if not plainly_sound(entry)]
    weak = {entry.case.id: Trial(entry, 0, "numpy").weakness(stricter(entry)) for entry in doubtful}
    assert {case: dull for case, dull in weak.items() if dull} == {}


@pytest.mark.parametrize(
    "case",
    [
        "low-logits[bfloat16]",
        "high-logits[bfloat16]",
        "paged-numerics[bfloat16-low_logits]",
        "paged-numerics[bfloat16-high_logits]",
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_extreme_logits_show_an_exp_that_has_no_maximum_taken_off(bundled, case, seed):
    class RawExp(NumpyEngine):
        def softmax(self, logits, sink):
            weights = np.exp(logits.astype(np.float32))
            weights[weights < np.finfo(np.float32).tiny] = 0  # as a GPU does
            return np.nan_to_num(weights / weights.sum(axis=-1, keepdims=True)).astype(np.float64)

    (entry,) = catalogue.named(case, bundled)
    step = Trial(entry, seed, "numpy").step(0, None, frozenset())
    with np.errstate(all="ignore"):
        outputs = exact_outputs(step.call.expected(RawExp()))
    assert compare(step.expected, outputs).ratio > 1
