"""The long tier sees the loss of a single key among 131,072 in float16."""

import contextlib
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from gqa_harness import providers
from gqa_harness.trials.runner import Trial


@pytest.fixture(scope="module")
def trial(bundled):
    (entry,) = [entry for entry in bundled if entry.case.id == "every-key-counts[shared]"]
    return Trial(entry, reference="numpy", diagnose=False)


@pytest.fixture(scope="module")
def ratios(trial):
    """Each key has one channel of one head, so its share of that channel is what its loss would take away."""
    step = trial.step(0, None, frozenset())
    inputs, output, length = step.call.inputs, step.expected["output"], trial.entry.plan.past[0]
    query, bound = inputs["query"].reshape(8, 4, 128).astype(np.float32), output.bound.reshape(8, 4, 128)
    ratios = np.zeros(length)
    for head in range(8):
        weights = np.exp(inputs["past_key"][0, head, :length].astype(np.float32) @ query[head].T / 128**0.5)
        weights /= weights.sum(axis=0)
        values = inputs["past_value"][0, head, :length]
        key, channel = np.nonzero(values.view(np.uint16))
        moved = weights[key] * np.abs(values[key, channel].astype(np.float32))[:, None]
        ratios[key] = (moved / bound[head][:, channel].T).max(axis=1)
    return ratios


def test_the_loss_of_any_one_key_is_out_of_bounds(ratios):
    print(f"weakest key: {ratios.min():.2f} times the bound")
    assert ratios.min() > 1 + 0.1  # a real kernel's own error, which could work against it, stays under 0.1


def test_a_real_kernel_that_loses_the_weakest_key_is_wrong(trial, ratios):
    name = "ort-cuda" if "CUDAExecutionProvider" in onnxruntime.get_available_providers() else "ort-cpu"
    row = np.s_[:, :, ratios.argmin()]
    with contextlib.closing(providers.create(name, providers.Settings())) as provider:
        provider.start()
        run = provider.run

        def without_the_key(task):
            inputs = task.call.inputs
            values = inputs["past_value"].copy()
            values[row] = 0
            ran = run(replace(task, call=replace(task.call, inputs=inputs | {"past_value": values})))
            present = ran.outputs["present_value"].copy()
            present[row] = inputs["past_value"][row]  # or the cache would give it away
            return replace(ran, outputs=ran.outputs | {"present_value": present})

        provider.run = without_the_key
        result = trial.run(provider)
    print(f"{name}: {result.error_ratio:.2f} times the bound")
    assert (result.verdict, result.step) == ("wrong", 1)
    assert result.message.startswith("output: ")
    assert result.error_ratio > ratios.min() - 0.1  # its declared arithmetic may be stricter
