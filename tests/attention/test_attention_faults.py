"""Each seeded fault of the standard operator is caught by its own catalogue, and then named."""

import numpy as np
import pytest

from gqa_harness.faults import alignment, standard
from gqa_harness.trials.audit import Seeded
from gqa_harness.trials.runner import Trial

# Wherever these show, a plainer fault gives the same result, and is named instead.
PLAINER = {
    "no causal mask for a single query": "the queries aligned to the last key",
    "a scale of 0 taken for the default": "scale ignored",
}


@pytest.fixture(scope="module")
def small_cases(attention_cases):
    """One for each set of features, and all whose mask is spelled out."""
    required = (
        entry for entry in attention_cases if not entry.case.expect and entry.case.level == "required"
    )
    by_work = sorted(required, key=lambda entry: -entry.work)
    kinds = {
        (entry.features, entry.line, *entry.case.spelled_out("attn_mask")): entry
        for entry in by_work
        if 1000 < entry.work < 10**6
    }
    return sorted(
        kinds.values(), key=lambda entry: ("smoke" not in entry.case.tags, "pairs" in entry.case.tags)
    )


@pytest.mark.parametrize("fault", [*alignment.FAULTS, *standard.FAULTS], ids=lambda fault: fault.says)
def test_a_fault_is_caught_and_named(small_cases, fault):
    diagnoses, name = [], PLAINER.get(fault.says, fault.says)
    for entry in (entry for entry in small_cases if fault.applies(entry.features)):
        if Trial(entry, diagnose=False).run(Seeded(fault)).verdict == "wrong":
            diagnoses.append(Trial(entry).run(Seeded(fault)).diagnosis)
            # In a small case, other faults can give the same result.
            if name in diagnoses[-1] or len(diagnoses) == 25:
                break
    assert any(name in diagnosis for diagnosis in diagnoses), set(diagnoses)


def test_nan_in_an_empty_row_reaches_its_weights(small_cases):
    (fault,) = (fault for fault in alignment.FAULTS if fault.says == "NaN in a row that sees nothing")
    entry = next(entry for entry in small_cases if {"empty_rows", "softmax_scores"} <= entry.features)
    faulty = fault.attempt(Trial(entry).step(0, None, frozenset()).call, None)
    assert np.isnan(faulty["qk_matmul_output"].values).any()
