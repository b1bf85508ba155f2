"""Gradients, scales of any rank, top-k keys and merged rows in `assert_attention_close`."""

import sys
from pathlib import Path

import honest
import ml_dtypes
import numpy as np
import pytest
import torch

from gqa_harness.testing import assert_attention_close, make_inputs

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import gradients as benchmark
import specimens


def inputs(dtype=torch.float16, **sizes):
    torch.manual_seed(0)
    q, k, v = make_inputs(**{"batch": 2, "heads": 4, "queries": 40, "keys": 70, "dtype": dtype} | sizes)
    return q, k, v, torch.randn(*q.shape[:3], v.shape[3]).to(dtype)


def differentiated(attention, q, k, v, dout, **options):
    """The keywords of the call, with every gradient that there is."""
    tensors = {"q": q, "k": k, "v": v} | {name: options[name] for name in ("sink", "bias") if name in options}
    leaves = {name: x.detach().requires_grad_() for name, x in tensors.items()}
    out = attention(**options | leaves)
    found = torch.autograd.grad(out, list(leaves.values()), dout)
    return (
        {"out": out, "dout": dout}
        | options
        | leaves
        | {f"d{name}": x for name, x in zip(leaves, found, strict=True)}
    )


def fused(**keywords):
    return honest.eager(**keywords)[0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"query_offsets": 0},
        {"window": 9, "softcap": 2.0},
        {"sink": torch.tensor([3.0, 4, 2, 5])},
        {"bias": (2, 4, 40, 70)},
        {"bias": (4, 1, 70), "causal": False},
        {"bias": (40, 70), "softcap": 3.0},
    ],
    ids=str,
)
def test_right_gradients_pass_and_each_is_judged(dtype, options):
    tensors, wide = inputs(dtype), torch.promote_types(dtype, torch.float32)
    options = options | ({"bias": torch.randn(options["bias"]).to(dtype)} if "bias" in options else {})
    options |= {"sink": options["sink"].to(wide)} if "sink" in options else {}
    call = differentiated(fused, *tensors, **options) | {"arithmetic": "float32_logits"}
    assert 0 < assert_attention_close(**call).ratio < 0.9
    for name in ("dq", "dk", "dv", "dsink", "dbias"):
        if name in call and dtype != torch.float64:
            with pytest.raises(AssertionError, match=f"\n{name}: "):
                assert_attention_close(**call | {name: (1.2 if name == "dsink" else 1.02) * call[name]})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["uniform", "peaked", "offset in V", "three tokens", "other keys low"])
def test_honest_code_passes_where_roundings_are_not_independent(name, dtype):
    torch.manual_seed(0)
    q, k, v = (x.to(dtype) for x in dict(specimens.inputs(200, 64))[name])
    qkv = q[:, :, -24:], k, v
    for _, dout in benchmark.douts(specimens.fused(*qkv)):
        judge = benchmark.rules(qkv, dout)[benchmark.OURS]
        try:
            assert max(judge(given) for _, given in benchmark.honest(qkv, dout)) < 0.9
        except ValueError as error:
            assert "proves nothing" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        ("own key lost", "matches the reference with the query's own key left out of the backward pass"),
        ("a head lost", "these are right: out, dq, dv"),
        ("last row lost", "dv: "),
        ("dq 3% too large", r"dq: each value is within its bound, but .* 3% too large"),
        ("delta 10% too small", "dq: "),
        ("float8 weights", "matches the reference with the backward pass's weights rounded to float8"),
    ],
)
def test_a_mistake_is_caught_and_told(mistake, says):
    q, k, v, dout = inputs(torch.bfloat16, queries=70)
    given = specimens.fused_backward(q, k, v, dout, mistake=mistake)
    with pytest.raises(AssertionError, match=says):
        assert_attention_close(q=q, k=k, v=v, dout=dout, **given, arithmetic="float32_logits")


def test_a_hidden_keys_gradient_must_be_exactly_0():
    call = differentiated(fused, *inputs(torch.float32), query_offsets=0)
    call["dv"][1, 1, 55, 3] = 1e-30
    with pytest.raises(AssertionError, match=r"dv: 1 of .*\nworst at batch 1, token 55, head 1, channel 3"):
        assert_attention_close(**call)


def test_each_gradient_has_its_tensors_layout():
    call = differentiated(fused, *inputs())
    ratio = assert_attention_close(**call).ratio
    rows_first = {name: x.transpose(1, 2) for name, x in call.items()}
    assert assert_attention_close(**rows_first, layout="bshd").ratio == ratio
    packed = {name: x.flatten(0, 1) for name, x in rows_first.items()}
    starts = {"query_starts": [0, 40, 80], "key_starts": [0, 70, 140]}
    assert assert_attention_close(**packed, layout="thd", **starts).ratio == ratio
    pages = {name: packed[name].unflatten(0, (-1, 35)).flip(0) for name in ("k", "v", "dk", "dv")}
    paged = rows_first | pages | {"layout": "bshd", "key_lengths": [70, 70]}
    assert assert_attention_close(**paged, block_table=[[3, 2], [1, 0]]).ratio == ratio
    with pytest.raises(ValueError, match="dk cannot be judged where sequences share blocks"):
        assert_attention_close(**paged, block_table=[[3, 2], [3, 0]])


def test_padding_is_not_judged():
    call = differentiated(fused, *inputs())
    padded = {name: torch.nn.functional.pad(x, (0, 0, 0, 3), value=torch.nan) for name, x in call.items()}
    assert assert_attention_close(**padded, query_lengths=40, key_lengths=70).ratio < 1


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda call: {"dout": None}, "dq and dk and dv cannot be judged without dout"),
        (lambda call: dict.fromkeys(("dq", "dk", "dv")), "dout needs a gradient to judge"),
        (lambda call: {"dk": call["dq"]}, r"dk has the shape \[2, 4, 40, 64\], and must have k's"),
        (lambda call: {"dout": call["dout"][:1]}, "dout has the shape"),
        (lambda call: {"dsink": torch.ones(4)}, "dsink needs sink"),
        (lambda call: {"dq": call["dq"].bfloat16()}, "dq is bfloat16"),
        (lambda call: {"dout": call["dout"] / 0}, "dout or bias holds NaN"),
        (lambda call: {name: 0 * call[name] for name in ("dout", "dq", "dk", "dv")}, "proves nothing"),
        (
            lambda call: {name: 1e-7 * call[name] for name in ("dout", "dq", "dk", "dv")},
            "of zeros would pass",
        ),
    ],
)
def test_bad_input_is_named(change, says):
    call = differentiated(fused, *inputs())
    with pytest.raises(ValueError, match=says):
        assert_attention_close(**call | change(call))


@pytest.mark.parametrize("codes", ["int8", "int4", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
@pytest.mark.parametrize("shape", [(2, 2, 1, 1), (2, 1, 70, 1), (2, 2, 70, 2), ()], ids=str)
def test_scales_may_have_the_rank_of_k(codes, shape):
    (q, *cache, _), rng = inputs(values="dense"), np.random.default_rng(0)
    scales = [rng.uniform(0.3, 0.6, shape).astype(np.float32) for _ in cache]
    full = [np.repeat(x, 32, -1) if x.shape[-1:] == (2,) else x for x in scales]
    k, v = (
        (x.numpy() / own).round().clip(-6, 6).astype(getattr(ml_dtypes, codes, codes))
        for x, own in zip(cache, full, strict=True)
    )
    out = fused(
        q=q,
        **{
            name: torch.tensor(x.astype(np.float32) * own)
            for name, x, own in zip("kv", (k, v), full, strict=True)
        },
    )
    assert assert_attention_close(out, q, k, v, k_scale=scales[0], v_scale=scales[1]).ratio < 1
    with pytest.raises(AssertionError):
        assert_attention_close(out, q, k, v, k_scale=scales[0], v_scale=np.flip(scales[1]) if shape else 0.7)
    with pytest.raises(ValueError, match="k_scale has the shape"):
        assert_attention_close(out, q, k, v, k_scale=np.ones((2, 2, 70, 3)), v_scale=1)


def test_torch_packs_two_float4_codes_in_a_byte():
    q, bits = inputs()[0], torch.randint(256, (2, 2, 70, 32), dtype=torch.uint8)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    numbers = torch.cat([sizes, -sizes])[torch.stack([bits & 15, bits >> 4], -1).flatten(3).long()] / 4
    codes = bits.view(torch.float4_e2m1fn_x2)
    assert (
        assert_attention_close(
            fused(q=q, k=numbers, v=numbers), q, codes, codes, k_scale=0.25, v_scale=0.25
        ).ratio
        < 1
    )


def test_key_indices_name_the_only_keys():
    q, k, v, _ = inputs()
    indices = torch.rand(2, 40, 30).argsort()[..., :12]
    indices[:, ::3, 4] = -1
    mask = (indices[:, None, :, :, None] == torch.arange(70)).any(3)
    out = fused(q=q, k=k, v=v, mask=mask)
    for same in (indices, indices[:, None], indices[:, None].expand(2, 2, 40, 12)):
        assert assert_attention_close(out, q, k, v, key_indices=same).ratio < 1
    with pytest.raises(AssertionError):
        assert_attention_close(out, q, k, v, key_indices=indices.where(indices >= 0, 30))
    for bad, says in (
        (70, "holds 70, outside the 70 keys"),
        (-2, "holds -2"),
        (indices[0, 1, 1], "a key twice"),
    ):
        with pytest.raises(ValueError, match=f"key_indices .*{says}"):
            assert_attention_close(out, q, k, v, key_indices=indices.where(indices != indices[0, 1, 0], bad))
    with pytest.raises(ValueError, match="key_indices has the shape"):
        assert_attention_close(out, q, k, v, key_indices=indices[:, :7])


@pytest.mark.parametrize("wrong", [0, torch.inf, -1e30, torch.nan])
def test_rows_that_are_merged_need_an_lse_of_minus_infinity(wrong):
    q, k, v, _ = inputs()
    out, lse = honest.eager(q, k, v, query_offsets=-3)
    assert assert_attention_close(out, q, k, v, lse=lse, query_offsets=-3, empty_rows="merge").ratio < 1
    lse[1, 2, 0] = wrong
    assert assert_attention_close(out, q, k, v, lse=lse, query_offsets=-3).ratio < 1
    with pytest.raises(AssertionError, match=r"lse: 1 of .*\nworst at batch 1, token 0, head 2: .* due -inf"):
        assert_attention_close(out, q, k, v, lse=lse, query_offsets=-3, empty_rows="merge")
