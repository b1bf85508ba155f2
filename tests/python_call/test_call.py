"""`assert_attention_close` as a kernel author meets it."""

import random
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from gqa_harness.testing import assert_attention_close, lowering, make_inputs
from gqa_references.problem import unbroadcast

torch = pytest.importorskip("torch")
from honest import eager, sdpa  # noqa: E402

from gqa_references import transfer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
Q, K, V = make_inputs(batch=2, heads=4, queries=5, keys=20, head_size=16, dtype=torch.float16)
OUT = sdpa(Q, K, V)


@pytest.fixture(autouse=True)
def same_draws():
    torch.manual_seed(0)


def failure(*tensors, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_attention_close(*tensors, **keywords)
    return str(caught.value)


def spoilt(out, *at):
    out = out.clone()
    out[at] += 0.25
    return out


def draw(seed):
    """Tensors and keywords for SDPA, in sizes that no ONNX operator takes."""
    rng, dtype = random.Random(seed), DTYPES[seed % 4]
    torch.manual_seed(seed)
    batch, kv_heads, queries = rng.randint(1, 3), rng.randint(1, 3), rng.choice([1, 2, 7, 33, 130])
    heads, keys = kv_heads * rng.choice([1, 2, 5]), queries + rng.choice([0, 1, 30, 700])
    size = rng.choice([1, 3, 20, 64, 192])
    q, k, v = make_inputs(
        batch=batch, heads=heads, kv_heads=kv_heads, queries=queries, keys=keys, head_size=size,
        value_size=rng.choice([size, 5, 2 * size]), dtype=dtype, seed=seed,
        values=rng.choice(["coded", "dense", "positive"]),
    )  # fmt: skip
    options = {
        "causal": False,
        "window": rng.choice([1, 2, 17, 10**12]),
        "scale": rng.choice([0.2, 1.0, -0.3]),
        "query_offsets": rng.choice([0, -2, 3]),
        "mask": torch.rand(rng.choice([(keys,), (batch, 1, 1, keys), (heads, queries, keys)])) < 0.7,
        "bias": (3 * torch.randn(rng.choice([(queries, keys), (batch, heads, queries, keys)]))).to(dtype),
    }
    keywords = {name: value for name, value in options.items() if rng.random() < 0.35}
    if "causal" in keywords and rng.random() < 0.5:
        keywords["window_right"] = rng.choice([0, 1, 9])
    return (q, k, v), keywords


@pytest.mark.parametrize("seed", range(100))
def test_honest_kernels_pass(seed):
    qkv, keywords = draw(seed)
    assert_attention_close(sdpa(*qkv, **keywords), *qkv, **keywords)
    heads = qkv[0].shape[1]
    more = {"softcap": 2.0, "alibi": 2.0 ** -torch.arange(heads), "sink": torch.randn(heads)}
    keywords |= {name: value for bit, (name, value) in enumerate(more.items()) if seed // 4 >> bit & 1}
    out, lse = eager(*qkv, **keywords)
    assert_attention_close(out, *qkv, lse=lse, **keywords)


@pytest.mark.parametrize("reference", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_failure_gives_the_worst_element(dtype, reference):
    qkv = [x.to(dtype) for x in (Q, K, V)]
    text = failure(spoilt(sdpa(*qkv), 1, 3, 2, 7), *qkv, reference=reference)
    assert "out: 1 of 640 values" in text
    assert "worst at batch 1, token 2, head 3, channel 7: seen" in text
    assert "matches" not in text


@pytest.mark.parametrize(
    ("kernel", "claimed", "cause"),
    [
        ({"window": 9}, {"window": 8}, "a window one key too wide"),
        ({}, {"softcap": 2.0}, "softcap ignored"),
        ({"query_offsets": 0}, {}, "the mask aligned to the first key"),
        ({"causal": False}, {}, "the causal mask left out"),
        ({}, {"causal": False}, "causal"),
    ],
)
def test_a_failure_gives_the_cause(kernel, claimed, cause):
    assert f"matches the reference with {cause}" in failure(sdpa(Q, K, V, **kernel), Q, K, V, **claimed)


@pytest.mark.parametrize(("value", "text"), [(0, "all zeros"), (np.nan, "all NaN"), (np.inf, "seen inf")])
def test_an_output_that_was_never_written_fails(value, text):
    assert text in failure(torch.full_like(OUT, value), Q, K, V)


def test_numpys_error_settings_do_not_matter():
    signalling = np.full(OUT.shape, 0x7F800001, np.uint32).view(np.float32)
    with np.errstate(all="raise"):
        assert "all NaN" in failure(signalling, Q, K, V, scale=1000)


def test_a_wrong_lse_fails_beside_a_right_output():
    out, lse = eager(Q, K, V)
    assert "lse: 1 of 40 values" in failure(out, Q, K, V, lse=spoilt(lse, 0, 1, 2))
    assert "in base 2" in failure(out, Q, K, V, lse=lse / np.log(2))


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    def __array__(self, *_, **__):
        raise ValueError("as in MLX with bfloat16, and in CuPy")


def as_numpy(x):
    return (
        x.double().numpy().astype(getattr(ml_dtypes if x.dtype == torch.bfloat16 else np, str(x.dtype)[6:]))
    )


FORMS = {
    "numpy": as_numpy,
    "fortran order": lambda x: np.asfortranarray(as_numpy(x)),
    "negative strides": lambda x: as_numpy(x.flip(2))[:, :, ::-1],
    "dlpack": OnlyDLPack,
    "transposed": lambda x: x.mT.contiguous().mT,
    "every other": lambda x: x.repeat_interleave(2, -1)[..., 1::2],
    "with a gradient": lambda x: x.clone().requires_grad_(),
}


@pytest.mark.parametrize("reference", ["numpy", "torch"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_library_and_any_strides(dtype, form, reference):
    qkv = [x.to(dtype) for x in (Q, K, V)]
    out = sdpa(*qkv)
    assert_attention_close(*map(FORMS[form], (out, *qkv)), reference=reference)
    assert "channel 7" in failure(*map(FORMS[form], (spoilt(out, 1, 3, 2, 7), *qkv)), reference=reference)


def test_kv_heads_may_be_an_expanded_view():
    k, v = (x[:, :1].expand(-1, 4, -1, -1) for x in (K, V))
    assert_attention_close(sdpa(Q, k, v), Q, k, v)


@pytest.mark.parametrize("reference", ["numpy", "torch"])
def test_the_tensors_stay_as_they_are(reference):
    qkv = [x.double() for x in (Q, K, V)]  # the engines' own type, which they need not copy
    keywords = {
        "mask": torch.tensor([[True], [False], [True], [True], [False]]),
        "bias": torch.randn(2, 4, 5, 20).double(),
        "sink": torch.ones(4),
    }
    out, lse = eager(*qkv, **keywords)
    tensors = [out.add_(1), lse, *qkv, *keywords.values()]
    before = [x.clone() for x in tensors]
    failure(out, *qkv, lse=lse, empty_rows="any", reference=reference, **keywords)
    assert all(map(torch.equal, tensors, before))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_bias_may_hide_keys_with_the_lowest_number(dtype):
    """As transformers pads on the left. The second sequence's first queries are padding too."""
    qkv, bias = [x.to(dtype) for x in (Q, K, V)], torch.zeros(2, 1, 1, 20, dtype=dtype)
    bias[1, ..., :17] = torch.finfo(dtype).min
    out = sdpa(*qkv, bias=bias)
    assert_attention_close(out, *qkv, bias=bias)
    assert "batch 1, token 2" in failure(spoilt(out, 1, 0, 2, 0), *qkv, bias=bias)


def test_rows_that_see_no_key():
    out = sdpa(Q, K, V, query_offsets=-2)
    assert_attention_close(out, Q, K, V, query_offsets=-2)
    out[:, :, :2] = torch.nan
    assert "empty_rows='any'" in failure(out, Q, K, V, query_offsets=-2)
    assert_attention_close(out, Q, K, V, query_offsets=-2, empty_rows="any")
    assert "token 2" in failure(spoilt(out, 0, 0, 2, 0), Q, K, V, query_offsets=-2, empty_rows="any")


QUERIES, KEYS = [5, 2], [11, 20]


def ragged():
    """Each sequence's out, q, k and v, as (tokens, heads, channels)."""
    for b, (queries, keys) in enumerate(zip(QUERIES, KEYS, strict=True)):
        qkv = Q[b, None, :, :queries], K[b, None, :, :keys], V[b, None, :, :keys]
        yield [x[0].transpose(0, 1) for x in (sdpa(*qkv, window=6), *qkv)]


def padded():
    tensors = (torch.nn.utils.rnn.pad_sequence(x, True, torch.nan) for x in zip(*ragged(), strict=True))
    return [*tensors], {"layout": "bshd", "query_lengths": QUERIES, "key_lengths": KEYS}


def packed():
    tensors = [torch.cat(x) for x in zip(*ragged(), strict=True)]
    return tensors, {
        "layout": "thd",
        "query_starts": [0, 5, 7],
        "key_starts": torch.tensor([0, 11, 31]).int(),
    }


def paged():
    """Pages of 3 rows, in reverse order."""
    (out, q, *_), (*_, k, v) = packed()[0], padded()[0]
    pools = (torch.cat([x, x[:, :1]], 1).reshape(14, 3, 2, 16).flip(0) for x in (k, v))
    table = torch.arange(13, -1, -1).reshape(2, 7)
    table[0, 4:] = 999  # past the sequence's end
    keywords = {"layout": "bshd", "query_starts": [0, 5, 7], "key_lengths": KEYS, "block_table": table}
    return [out, q, *pools], keywords


@pytest.mark.parametrize(("form", "row"), [(padded, (1, 1)), (packed, (6,)), (paged, (6,))])
def test_ragged_batches(form, row):
    (out, *qkv), keywords = form()
    assert_attention_close(out, *qkv, window=6, **keywords)
    assert "batch 1, token 1, head 2, channel 3" in failure(
        spoilt(out, *row, 2, 3), *qkv, window=6, **keywords
    )
    assert "one key too wide" in failure(out, *qkv, window=5, **keywords)


@pytest.mark.parametrize("shape", [(), (1,), (2, 1), (2, 16)])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_a_quantised_cache(dtype, shape):
    scale = (torch.rand(shape) + 1) / 25
    each = scale.expand(2, 16)[:, None]
    k, v = ((x / each).round().to(dtype) for x in (K, V))
    out = sdpa(Q.float(), k.float() * each, v.float() * each).half()
    assert_attention_close(out, Q, k, v, k_scale=scale, v_scale=scale)
    failure(out, Q, k, v, k_scale=scale, v_scale=scale * 1.02)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("out", OUT.transpose(1, 2)),
        ("out", OUT.flatten(2)),
        ("out", (OUT, OUT)),
        ("out", None),
        ("out", OUT.bfloat16()),
        ("out", OUT.to("meta")),
        ("q", Q.to(torch.float8_e4m3fn)),
        ("q", Q[0]),
        ("q", Q * torch.nan),
        ("k", K.mT),
        ("k", K.to(torch.int8)),
        ("k", "keys"),
        ("k", K * torch.inf),
        ("v", V[:, :, 1:]),
        ("scale", torch.ones(4)),
        ("causal", "no"),
        ("window", -1),
        ("window", (8, 0)),
        ("window", 8.5),
        ("window_right", 2),
        ("softcap", -1),
        ("bias", torch.ones(5, 20).bool()),
        ("bias", torch.ones(5, 21)),
        ("mask", torch.ones(5, 20)),
        ("mask", torch.ones(2, 20).bool()),
        ("alibi", torch.ones(2)),
        ("sink", torch.ones(2, 4)),
        ("sink", torch.full([4], torch.nan)),
        ("lse", torch.ones(2, 5, 4)),
        ("query_lengths", [5, 6]),
        ("key_lengths", [20]),
        ("key_starts", [0, 20, 40]),
        ("query_starts", [0, 5, 10]),
        ("query_offsets", [0, 0, 0]),
        ("block_table", [[0], [1]]),
        ("k_scale", 0.5),
        ("layout", "BNSH"),
        ("layout", "bshd"),
        ("layout", "thd"),
        ("empty_rows", "nan"),
        ("reference", "jax"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_an_error_names_the_argument(name, value):
    with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
        assert_attention_close(**{"out": OUT, "q": Q, "k": K, "v": V, name: value})


def test_attention_across_heads_is_wrong_and_the_layout_is_only_a_hint():
    qkv = make_inputs(heads=8, kv_heads=8, queries=32, dtype=torch.float16)
    across = sdpa(*(x.transpose(1, 2) for x in qkv)).transpose(1, 2)
    text = failure(across, *qkv)
    assert "a fault of the kernel, unless the tensors really are (batch, tokens, heads, channels)" in text
    assert "give layout" not in text


def test_a_copy_of_v_in_one_head_gets_no_hint():
    q, k, v = make_inputs(heads=1, kv_heads=1, queries=32, dtype=torch.float16)
    assert "layout" not in failure(v, q, k, v)


@pytest.mark.parametrize("name", ["out", "lse"])
def test_heads_and_tokens_in_the_other_order_are_named(name):
    q = Q[:, :, :4]
    outputs = dict(zip(("out", "lse"), eager(q, K, V), strict=True))
    outputs[name] = outputs[name].transpose(1, 2)
    with pytest.raises(AssertionError, match=f"{name} has its heads and tokens in the other order"):
        assert_attention_close(q=q, k=K, v=V, **outputs)


@pytest.mark.parametrize("reference", ["numpy", "torch"])
@pytest.mark.parametrize("shape", [(1, 4, 1, 1024), (3, 1, 1, 1024), (4, 1024, 1)])
@pytest.mark.parametrize("name", ["bias", "mask"])
def test_a_broadcast_table_stays_broadcast(name, shape, reference, monkeypatch):
    torch.manual_seed(0)
    qkv = make_inputs(batch=3, heads=4, kv_heads=1, queries=1024, head_size=8, dtype=torch.float32)
    table = torch.randn(shape) if name == "bias" else torch.rand(shape) < 0.9
    problems, check = [], lowering.checked
    monkeypatch.setattr(lowering, "checked", lambda problem: problems.append(problem) or check(problem))
    expanded = table.expand(3, 4, 1024, 1024)
    assert_attention_close(sdpa(*qkv, **{name: table}), *qkv, **{name: expanded}, reference=reference)
    held = getattr(problems[0], name)
    assert unbroadcast(held).size == table.numel()
    assert transfer.upload(held, torch.device("cpu")).untyped_storage().nbytes() <= table.nbytes


def test_the_input_maker():
    q, k, v = make_inputs(batch=3, heads=6, queries=4, keys=9, head_size=20, value_size=7, layout="bshd")
    assert (q.shape, k.shape, v.shape, v.dtype) == ((3, 4, 6, 20), (3, 9, 2, 20), (3, 9, 2, 7), np.float16)
    assert np.array_equal(make_inputs(dtype=torch.float32)[0], make_inputs(dtype=np.float32)[0])
    assert not np.array_equal(make_inputs(seed=1)[0], make_inputs()[0])
    for name, value in {
        "heads": 3,
        "keys": 0,
        "dtype": "int8",
        "layout": "thd",
        "values": "odd",
        "logits": "odd",
    }.items():
        with pytest.raises(ValueError, match=name):
            make_inputs(**{name: value})


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(page):
    text = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    first, *others = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    names = {}
    for example in (first, *others):
        exec(example, names)


def test_one_number_is_weak_evidence_for_a_cause():
    """Two keys with logits of 0 and values of 1 and 3, so that many faults give the same output."""
    q, k = np.zeros((1, 1, 1, 8), np.float32), np.zeros((1, 1, 2, 8), np.float32)
    v = k + np.float32([[1], [3]])
    assert "matches" not in failure(q + 1, q, k, v, sink=[0])  # the sink twice, or the first value lost
    assert failure(q + 2, q, k, v, sink=[0]).endswith("with the sink ignored, on a single number")
