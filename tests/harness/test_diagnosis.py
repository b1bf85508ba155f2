"""A diagnosis names a fault only on evidence, and otherwise says what shape the failure has."""

import numpy as np
import pytest
from stand_ins import StandIn, entry_of

from gqa_harness.diagnosing import diagnosis
from gqa_harness.faults import FAULTS
from gqa_harness.faults.fault import Fault
from gqa_harness.judge.outcome import Ran
from gqa_harness.trials.audit import Seeded
from gqa_harness.trials.runner import Trial

BY_NAME = {fault.says: fault for fault in FAULTS}
CAPPED = "heads: {query: 8, kv: 2, size: 16}, attributes: {softcap: 2}"
PROMPTS = f"{CAPPED}, steps: [{{new: [140, 140, 140]}}]"
HEAD_3, FROM_128, ENTRY_2 = np.s_[:, :, 48:64], np.s_[:, 128:], np.s_[2]


def said(settings, where, values):
    def spoil(job, outputs):
        outputs["output"][where] = values(job, outputs["output"])[where]
        return Ran(outputs)

    result = Trial(entry_of(settings)).run(StandIn(spoil))
    assert result.verdict == "wrong"
    return result.diagnosis


def filled(value):
    return lambda job, output: np.full_like(output, value)


def noise(job, output):
    return np.random.default_rng(0).normal(size=output.shape)


def uncapped(job, output):
    return BY_NAME["softcap ignored"].attempt(job.call, None)["output"].values.reshape(output.shape)


@pytest.mark.parametrize(
    ("where", "values", "says"),
    [
        (..., filled(0), "the output is all zeros"),
        (..., filled(np.nan), "the output is all NaN"),
        (..., filled(np.inf), "the output is all infinite"),
        (..., noise, ""),
        (HEAD_3, noise, "wrong only in head 3"),
        (FROM_128, noise, "wrong only in tokens from 128 on"),
        (ENTRY_2, noise, "wrong only in batch entry 2"),
        (np.s_[2, :, 48:64], noise, "wrong only in batch entry 2, head 3"),
        (HEAD_3, filled(np.nan), "wrong only in head 3; the wrong values are all NaN"),
        (FROM_128, filled(0), "wrong only in tokens from 128 on; the wrong values are all zeros"),
        (np.s_[1, 130, 50], noise, ""),  # one value has any shape by chance
        (
            FROM_128,
            uncapped,
            f"wrong only in tokens from 128 on; there it {diagnosis.MATCHES}softcap ignored",
        ),
    ],
)
def test_the_shape_of_a_failure_is_named(where, values, says):
    assert said(PROMPTS, where, values) == says


def test_zeros_are_never_given_a_cause(bundled):
    def zeros(job, outputs):
        name = next(name for name, each in job.call.expected().items() if each.role == "output")
        return Ran(outputs | {name: np.zeros_like(outputs[name])})

    quantised = [entry for entry in bundled if entry.case.cache.dtype and not entry.case.expect]
    results = [Trial(entry).run(StandIn(zeros)) for entry in quantised if "smoke" in entry.case.tags]
    assert {result.diagnosis for result in results} == {"the output is all zeros"}


def test_faults_that_give_the_same_values_are_all_named(monkeypatch):
    fault = BY_NAME["softcap ignored"]
    monkeypatch.setattr(diagnosis, "FAULTS", [Fault("its twin", fault.how), *FAULTS])
    result = Trial(entry_of(PROMPTS)).run(Seeded(fault))
    assert result.diagnosis == f"{diagnosis.MATCHES}softcap ignored, or with its twin"


@pytest.mark.parametrize("steps", ["past: [9000], steps: [{new: [1]}]", "steps: [{new: [700]}]"])
def test_a_step_too_large_to_work_out_again_is_named_on_a_sample(monkeypatch, steps):
    monkeypatch.setattr(diagnosis, "WHOLE_WORK", 1e5)
    assert said(f"{CAPPED}, {steps}", ..., uncapped) == f"{diagnosis.MATCHES}softcap ignored"


def test_a_fault_that_fits_only_the_worst_row_is_not_named():
    def mixed(job, output):
        values = uncapped(job, output)
        values[:, 1::2] = output[:, 1::2] * 1.1
        return values

    assert said(PROMPTS, ..., mixed) == ""
