"""Each kind of declared arithmetic lets a kernel of that kind pass, and no more than it must."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from gqa_harness import kernel
from gqa_harness.case_files.entry import Entry
from gqa_harness.cases.schema import Case
from gqa_harness.cli import main
from gqa_harness.faults import FAULTS
from gqa_harness.testing import assert_attention_close, make_inputs
from gqa_harness.trials.audit import Seeded
from gqa_harness.trials.runner import Trial
from gqa_references import Pool, Problem, solve
from gqa_references.arithmetic import CONSTANT, KINDS, STRICTER

BFLOAT16, FLOAT8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


def rounded(x, dtype):
    return x.astype(np.float32).astype(dtype).astype(float)


def summed(terms, axis):
    return np.add.accumulate(terms.astype(np.float16), axis, dtype=np.float16).take(-1, axis).astype(float)


def emulate(kind, q, k, v, sink=-np.inf):
    """One query on all keys. Only what the kind names is inexact."""
    dtype, (q, k, v) = q.dtype, (x.astype(float) for x in (q, k, v))
    logits = (summed(q * k, 3) if kind == "float16_sums" else (q * k).sum(3)) / np.sqrt(q.shape[3])
    top = np.maximum(logits.max(2, keepdims=True), sink)
    weights = np.exp(rounded(logits - top, dtype) if kind == "narrow_softmax" else logits - top)
    total = summed(weights, 2) if kind == "float16_sums" else weights.sum(2)
    terms = (rounded(weights, FLOAT8) if kind == "float8_weights" else weights)[..., None] * v
    mixed = summed(terms, 2) if "sum" in kind else terms.sum(2)
    return (mixed / (total[..., None] + np.exp(sink - top)))[:, :, None].astype(dtype)


def arguments_for(kind, seed=0):
    """Inputs on which the kind costs more than the default bound allows."""
    dtype = BFLOAT16 if kind == "narrow_softmax" else np.float16
    keys = 300 if "sum" in kind else 64
    q, k, v = make_inputs(batch=1, heads=4, kv_heads=4, queries=1, keys=keys, dtype=dtype, seed=seed)
    if "sum" in kind:  # like terms in some channels. The others tell attention from a mean.
        v[..., :32] = 1.1
    if kind == "narrow_softmax":  # small logits, far below the highest
        q = (q * 0.2).astype(dtype)
        return (emulate(kind, q, k, v, sink=9.0), q, k, v), {"sink": np.full(4, 9.0)}
    if kind == "float8_weights":
        k, v = k.astype(FLOAT8), v.astype(FLOAT8)
        return (emulate(kind, q, k, v), q, k, v), {"k_scale": 1.0, "v_scale": 1.0}
    return (emulate(kind, q, k, v), q, k, v), {}


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - CONSTANT))
@pytest.mark.parametrize("seed", range(3))
def test_a_kernel_passes_only_with_its_declaration(kind, seed):
    (out, *qkv), keywords = arguments_for(kind, seed)
    assert_attention_close(out, *qkv, **keywords, arithmetic=kind)
    with pytest.raises(AssertionError, match=f"it would pass with the arithmetic '{kind[:7]}"):
        assert_attention_close(out, *qkv, **keywords)
    with pytest.raises(AssertionError):
        assert_attention_close(out * 2, *qkv, **keywords, arithmetic=kind)


def problem_of(dtype, cells):
    rng = np.random.default_rng(0)
    scale = None if cells == dtype else np.ones((2, 8), np.float32)
    key, value = (Pool(rng.normal(size=(2, 9, 2, 8)).astype(cells), scale) for _ in range(2))
    return Problem(
        query=rng.normal(size=(7, 4, 8)).astype(dtype),
        query_starts=[0, 3, 7],
        key_pool=key,
        value_pool=value,
        key_lengths=[9, 2],  # two rows see nothing
        block_table=[[0], [1]],
        scale=0.3,
        sink=[0, 1, 2, 3],
        lse=True,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_engines_agree(kind):
    pytest.importorskip("torch")
    default = problem_of(np.float32 if kind == "tf32" else np.float16, FLOAT8)
    ours, theirs = (solve(replace(default, arithmetic=[kind]), engine=name) for name in ("numpy", "torch"))
    np.testing.assert_allclose(theirs.output.bound, ours.output.bound, rtol=1e-9)
    np.testing.assert_allclose(theirs.lse.bound, ours.lse.bound, rtol=1e-9)
    np.testing.assert_allclose(theirs.output.noise[:3], ours.output.noise[:3], rtol=1e-6)
    assert ((ours.output.bound[:3] < solve(default).output.bound[:3]) == (kind in STRICTER)).all()


def test_a_kind_leaves_other_types_alone():
    default = problem_of(BFLOAT16, BFLOAT16)
    declared = replace(default, arithmetic=KINDS.keys() - {"narrow_softmax", "float32_logits"})
    assert np.array_equal(solve(declared).output.bound, solve(default).output.bound)


def test_the_names():
    assert tuple(KINDS) == kernel.ARITHMETIC
    with pytest.raises(ValueError, match="no arithmetic is called 'sloppy'"):
        kernel.kernel("float16", arithmetic="sloppy")
    with pytest.raises(ValueError, match="no arithmetic is called 'sloppy'"):
        assert_attention_close(*arguments_for("float16_sums")[0], arithmetic=["sloppy"])


@pytest.mark.parametrize(
    ("keys", "kinds", "verdict"),
    [
        (150, ["float16_output_sum"], "pass"),
        (3000, (), "wrong"),
        (3000, ["float16_output_sum"], "unsupported"),
    ],
)
def test_a_bound_that_says_nothing_gives_no_pass(keys, kinds, verdict):
    (fault,) = [fault for fault in FAULTS if fault.says == "the output summed in 16 bits"]
    case = {"id": "sum", "past": [keys], "steps": [{"new": [1]}], "heads": {"size": 8}}
    case |= {"data": {"values": "positive" if keys > 2048 else "coded"}}
    trial = Trial(Entry.of(Case.model_validate(case)), diagnose=False)
    assert trial.run(Seeded(fault, frozenset(kinds))).verdict == verdict


def test_audit_names_what_a_kind_lets_through(tmp_path, capsys):
    cases = "cases: [{id: one, op: Kernel, heads: {size: 16}, cache: {dtype: float8}, steps: [{new: [9]}]}]"
    (tmp_path / "one.yaml").write_text(cases)
    assert main(["audit", str(tmp_path / "one.yaml"), "--arithmetic", "float8_weights"]) == 0
    printed = capsys.readouterr().out
    assert "let through in float16: the weights rounded to 8 bits\n" in printed
    assert "Q ignored" not in printed
