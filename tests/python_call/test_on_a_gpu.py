"""The Python call on the CUDA tensors of real kernels. Each test skips without its library."""

import itertools

import pytest

from gqa_harness.testing import assert_attention_close, make_inputs

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DTYPES = [torch.float16, torch.bfloat16]
SINK = torch.linspace(2, 6, 8).bfloat16()


def starts(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cuda")


def flash_attention_3(
    dtype=torch.float16, queries=(70, 1, 200), keys=(300, 900, 200), page=0, size=128, **options
):
    """Runs it, and returns the arguments that describe its tensors to `assert_attention_close`."""
    library = pytest.importorskip("vllm.vllm_flash_attn.flash_attn_interface")
    sizes = {"queries": sum(queries), "keys": 1024 * len(keys) if page else sum(keys), "head_size": size}
    q, k, v = (x[0] for x in make_inputs(**sizes, dtype=dtype, device="cuda", layout="bshd"))
    if page:
        k, v = (x.unflatten(0, (-1, page)) for x in (k, v))
        table, lengths = torch.randperm(len(k)).view(len(keys), -1).int().cuda(), starts(keys).diff()
        options |= {"block_table": table, "seqused_k": lengths}
        ours = {"layout": "bshd", "block_table": table, "key_lengths": lengths}
    else:
        options |= {"cu_seqlens_k": starts(keys)}
        ours = {"layout": "thd", "key_starts": starts(keys)}
    options = {"causal": True, "return_softmax_lse": True, "fa_version": 3} | options
    if "s_aux" in options:
        options["s_aux"] = options["s_aux"].cuda()
    out, lse = library.flash_attn_varlen_func(q, k, v, max(queries), starts(queries), max(keys), **options)
    return {"out": out, "q": q, "k": k, "v": v, "lse": lse.T, "query_starts": starts(queries), **ours}


@pytest.mark.parametrize("page", [0, 1, 16])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {}),
        ({"size": 64, "num_splits": 4}, {}),
        ({"size": 256, "softmax_scale": 0.2}, {"scale": 0.2}),
        ({"window_size": (127, 0)}, {"window": 128}),
        ({"window_size": (20, 7), "causal": False}, {"window": 21, "window_right": 7, "causal": False}),
        ({"softcap": 2.0}, {"softcap": 2.0}),
        ({"s_aux": SINK, "size": 64}, {"sink": SINK}),
        ({"queries": (70, 3), "keys": (50, 0)}, {}),  # some rows see no key
    ],
)
def test_flash_attention_3_passes(dtype, page, theirs, ours):
    assert_attention_close(**flash_attention_3(dtype, page=page, **theirs), **ours)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("theirs", "ours", "cause"),
    [
        ({"window_size": (128, 0)}, {"window": 128}, "a window one key too wide"),
        ({"page": 16}, {"softcap": 2.0}, "softcap ignored"),
        ({"size": 64}, {"sink": SINK}, "the sink ignored"),
    ],
)
def test_a_wrong_call_of_it_fails_with_the_cause(dtype, theirs, ours, cause):
    with pytest.raises(AssertionError, match=f"matches the reference with {cause}$"):
        assert_attention_close(**flash_attention_3(dtype, **theirs), **ours)


def test_a_long_prompt_is_judged_and_diagnosed():
    qkv = make_inputs(queries=4096, dtype=torch.float16, device="cuda")
    out = torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
    assert_attention_close(out, *qkv)
    with pytest.raises(AssertionError, match="with scale ignored"):
        assert_attention_close(out, *qkv, scale=0.12)


@pytest.mark.parametrize("reference", ["numpy", "torch", "cuda"])
@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sdpa_passes(dtype, backend, reference):
    qkv = make_inputs(batch=2, kv_heads=8, queries=300, dtype=dtype, device="cuda")
    with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
        out = torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
    assert_attention_close(out, *qkv, reference=reference)


@pytest.mark.parametrize(("name", "dtype"), [("cupy", torch.float16), ("jax.numpy", torch.bfloat16)])
def test_device_arrays_of_other_libraries(name, dtype, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(name)
    qkv = make_inputs(dtype=dtype, device="cuda")
    out = torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
    tensors = [library.from_dlpack(x.contiguous()) for x in (out, *qkv)]
    assert_attention_close(*tensors)
    with pytest.raises(AssertionError, match="the window ignored"):
        assert_attention_close(*tensors, window=9)
