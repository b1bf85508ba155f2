"""Judging where the tensors lie says just what the host says. Without a GPU, CPU tensors stand in."""

import re

import pytest

from gqa_harness.case_files import catalogue
from gqa_harness.operators.base import exact_outputs
from gqa_harness.testing import assert_attention_close, make_inputs
from gqa_harness.trials.runner import Trial

torch = pytest.importorskip("torch")
from gqa_references import resident, transfer  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
REFERENCES = ["torch", "cuda"] if DEVICE == "cuda" else ["torch"]
# Each changes an output of (batch, heads, tokens, channels)
SPOILS = {
    "right": lambda out: None,
    "one value": lambda out: out[1, 5, 299, 63].add_(0.5),
    "one NaN": lambda out: out[0, 0, 7, 3].fill_(torch.nan),
    "one infinity": lambda out: out[1, 2, 70, 3].fill_(torch.inf),
    "all NaN": lambda out: out.fill_(torch.nan),
    "zeros": lambda out: out.zero_(),
    "a head": lambda out: out[:, 3].mul_(2),
    "a small bias": lambda out: out.mul_(1 + 2 * torch.finfo(out.dtype).eps),
    "a little in one head": lambda out: out[:, 3].mul_(1 + 2 * torch.finfo(out.dtype).eps),
}


@pytest.fixture
def stay(monkeypatch):
    return lambda answer: monkeypatch.setattr(transfer, "stays", lambda _: answer)


def call(dtype=torch.float16, **sizes):
    qkv = make_inputs(**{"batch": 2, "queries": 300, "head_size": 64, **sizes}, dtype=dtype, device=DEVICE)
    wide = (x.double() for x in qkv)
    out = torch.nn.functional.scaled_dot_product_attention(*wide, is_causal=True, enable_gqa=True)
    return out.to(dtype), *qkv


def said(*tensors, **keywords):
    try:
        assert_attention_close(*tensors, **keywords)
    except AssertionError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("spoil", SPOILS)
def test_the_message_is_that_of_the_host(spoil, dtype, reference, stay):
    tensors = call(dtype)
    SPOILS[spoil](tensors[0])
    stay(False)
    on_host = said(*tensors, reference=reference)
    stay(True)
    assert said(*tensors, reference=reference) == on_host
    assert bool(on_host) == (spoil != "right")


@pytest.mark.parametrize("reference", ["numpy", *REFERENCES])
def test_padding_empty_rows_and_odd_views_are_judged_and_left_alone(reference, stay):
    stay(True)
    out, q, k, v = call()
    k, v = (torch.nn.functional.pad(x, (1, 2))[..., 1:-2] for x in (k, v))  # no row is aligned
    lengths = {"query_lengths": [300, 200], "key_lengths": [300, 0], "reference": reference}
    before = [x.clone() for x in (out, q, k, v)]
    assert said(out, q, k, v, **lengths, empty_rows="any") == ""
    assert "only rows that see no key are wrong" in said(out, q, k, v, **lengths)
    assert all(map(torch.equal, before, (out, q, k, v)))


@pytest.mark.parametrize("scale", [None, 0.1])
def test_no_true_values_or_bounds_come_back_whole(scale, stay, monkeypatch):
    stay(True)
    fetched, fetch = [], resident.Resident.__array__

    def counted(self, *arguments, **keywords):
        fetched.append(self.size * (self.itemsize == 8))
        return fetch(self, *arguments, **keywords)

    monkeypatch.setattr(resident.Resident, "__array__", counted)
    tensors = call(queries=1024)
    message = said(*tensors, scale=scale, reference=REFERENCES[-1])
    assert re.search("with scale ignored$" if scale else "^$", message)
    assert 0 < max(fetched) <= tensors[0].numel() / 8


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_case_expects_the_same_in_either_place(reference, stay):
    def outputs(entry):
        return [exact_outputs(step.expected) for step in Trial(entry, 0, reference).true_steps()]

    smoke = [each for each in catalogue.load_all() if "smoke" in each.case.tags and not each.case.expect]
    assert {entry.case.op for entry in smoke} >= {"Attention", "GroupQueryAttention", "Kernel"}
    for entry in smoke:
        stay(False)
        on_host = outputs(entry)
        stay(True)
        for theirs, ours in zip(on_host, outputs(entry), strict=True):
            assert {n: x.tobytes() for n, x in ours.items()} == {n: x.tobytes() for n, x in theirs.items()}


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("spoilt", ["", "dq", "dk", "dbias"])
def test_gradients_are_judged_as_on_the_host(spoilt, reference, stay):
    _, *qkv = call(queries=60)
    bias, dout = torch.randn(8, 60, 60).to(qkv[0]), torch.randn_like(qkv[0])
    leaves = [x.double().requires_grad_() for x in (*qkv, bias)]
    out = torch.nn.functional.scaled_dot_product_attention(*leaves, enable_gqa=True)
    found = zip(("dq", "dk", "dv", "dbias"), torch.autograd.grad(out, leaves, dout.double()), strict=True)
    keywords = {name: x.half() * (1.5 if name == spoilt else 1) for name, x in found}
    keywords |= {"dout": dout, "bias": bias, "causal": False, "reference": reference}
    stay(False)
    on_host = said(out.half(), *qkv, **keywords)
    stay(True)
    assert said(out.half(), *qkv, **keywords) == on_host
    assert (f"{spoilt} is 1.5 times the true one" in on_host) if spoilt else not on_host
