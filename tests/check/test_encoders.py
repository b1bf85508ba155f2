"""`check` on attention that is written out, or that an optimiser has fused."""

import numpy as np
import pytest
from tiny_encoders import LAYERS, Encoder

STYLES = ["bert", "sdpa", "capped", "bart", "attention", "mha"]
OFF = "--provider", "backend:rescaling_backend", "--provider-option", "gain=1.002"


@pytest.fixture
def padded(check):
    mask = (np.arange(21) < [[21], [13]]).astype(np.int64)
    np.savez("batch.npz", input_ids=mask * np.arange(1, 22), attention_mask=mask)
    return "--inputs", "batch.npz"


@pytest.mark.parametrize("style", STYLES)
def test_a_right_layer_passes_and_one_that_is_slightly_off_fails(check, padded, style):
    done = check(Encoder(style).model, *padded)
    assert (done.status, done.verdicts) == (0, ["pass"] * LAYERS), done.text
    done = check("model.onnx", *padded, *OFF)
    assert (done.status, done.verdicts) == (1, ["pass", "wrong"]), done.text


@pytest.mark.parametrize("style", ["capped", "attention"])
def test_float16_raises_no_false_alarm(check, padded, style):
    done = check(Encoder(style, "float16").model, *padded)
    assert (done.status, done.verdicts) == (0, ["pass"] * LAYERS), done.text


def test_the_runtimes_own_fusion_is_what_is_judged(check, padded):
    done = check(Encoder("bert", opset=12).model, *padded)
    assert (done.status, done.verdicts) == (0, ["pass"] * LAYERS), done.text
    assert "judged as the runtime fuses it (2 Attention)" in done.text


@pytest.mark.parametrize(
    ("style", "why"), [("einsum", "written out in another way"), ("across", "does not run along the keys")]
)
def test_what_cannot_be_judged_is_named(check, style, why):
    done = check(Encoder(style).model)
    assert (done.status, why in done.text, "pass" in done.verdicts) == (5, True, False), done.text


def test_attention_beside_a_node_is_not_passed_over(check):
    class Mixed(Encoder):
        def mixed(self, x):
            return self.op("Add", self.mha(x), self.einsum(x))

    done = check(Mixed("mixed").model)
    assert (done.status, done.verdicts) == (5, ["pass", "unsupported"] * LAYERS), done.text


def test_a_node_that_gets_only_lengths_misreads_padding_on_the_left(check):
    np.savez("left.npz", input_ids=[[0, 3, 4, 5]], attention_mask=[[0, 1, 1, 1]])
    assert check(Encoder("attention").model, "--inputs", "left.npz").status == 1
    assert check(Encoder("mha").model, "--inputs", "left.npz").status == 0
