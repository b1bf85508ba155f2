"""Causal attention as honest code computes it, the same with small faults, and inputs to try them on.

Tensors are (batch, heads, tokens, channels). Nothing here shares code with the references.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from gqa_harness.testing import make_inputs

Qkv = tuple[Tensor, Tensor, Tensor]
Attention = Callable[..., Tensor]


def inputs(keys: int, size: int = 128) -> Iterator[tuple[str, Qkv]]:
    """In float32, with as many queries as keys. In most, the roundings are not independent."""

    def drawn(draw: Callable[..., Tensor] = torch.randn) -> Qkv:
        return draw(1, 8, keys, size), draw(1, 2, keys, size), draw(1, 2, keys, size)

    (q, k, v), thrice, later = drawn(), torch.arange(keys) % 3, (torch.arange(keys) > 0)[:, None]
    yield "normal", (q, k, v)
    yield "designed", make_inputs(queries=keys, head_size=size, dtype=torch.float32)
    yield "uniform", drawn(torch.rand)
    yield "peaked", (4 * q, k, v)
    yield "small", (q / 5, k / 5, v / 5)
    yield "equal weights", (0 * q, k, v)
    yield "V = K", (q, k, k)
    yield "outlier channels", (q, k + 12 * (torch.arange(size) < 4), v)
    yield "offset in K", (q, k + 4, v)
    yield "offset in V", (2 * q, k, v + 2)
    yield "heavy tails", tuple(x / torch.randn(5, *x.shape).square().mean(0).sqrt() for x in (q, k, v))
    yield "V of rank 1", (2 * q, k, v[..., :1] * torch.randn(size))
    yield "three keys", (q, k[:, :, thrice], v[:, :, thrice])
    yield "three tokens", (3 * q[:, :, thrice], k[:, :, thrice], v[:, :, thrice])
    yield "three clusters", (2 * q, k[:, :, thrice] + k / 10, v[:, :, thrice] + v / 10)
    yield (
        "first key high",
        (q + 1, torch.where(later, k, 10 / size**0.5), torch.where(later, v + 0.3, v / 50)),
    )
    yield "other keys low", (q + 1, (k - 10 / size**0.5) * later, torch.where(later, v + 0.3, v / 50))


def _for_each_head(x: Tensor, q: Tensor) -> Tensor:
    return x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def _masked(logits: Tensor) -> Tensor:
    at = torch.arange(logits.shape[-1], device=logits.device)
    return logits.masked_fill(at > at[-logits.shape[-2] :, None], -torch.inf)


def _capped(logits: Tensor, softcap: float | None) -> Tensor:
    return torch.tanh(logits / softcap) * softcap if softcap else logits


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _product(a: Tensor, b: Tensor) -> Tensor:
    """As on a GPU: sums in float32, and one rounding."""
    return (_wide(a) @ _wide(b)).to(a.dtype)


def wide_logits(q: Tensor, k: Tensor, softcap: float | None = None) -> Tensor:
    return _masked(_capped(_wide(q) @ _wide(_for_each_head(k, q)).mT * q.shape[3] ** -0.5, softcap))


def _mixed(logits: Tensor, q: Tensor, v: Tensor) -> Tensor:
    return _product(_wide(_masked(logits)).softmax(-1).to(q.dtype), _for_each_head(v, q))


def eager(q: Tensor, k: Tensor, v: Tensor, softcap: float | None = None) -> Tensor:
    """Every step in the tensors' type but the softmax, as in transformers."""
    return _mixed(_capped(_product(q, _for_each_head(k, q).mT) * q.shape[3] ** -0.5, softcap), q, v)


def scaled_first(q: Tensor, k: Tensor, v: Tensor, softcap: float | None = None) -> Tensor:
    """Q and K each get the rounded root of the scale, as in the function body of ONNX's Attention."""
    root = torch.tensor(q.shape[3] ** -0.25, dtype=q.dtype)
    return _mixed(_capped(_product(q * root, _for_each_head(k * root, q).mT), softcap), q, v)


def _online(logits: Tensor, v: Tensor, lag: float) -> tuple[Tensor, Tensor]:
    """The output and the log-sum-exp. The maximum is raised only when a logit is more than `lag` above it."""
    top, total, out = torch.full_like(logits[..., :1], -1e30), 0, 0
    for x, values in zip(logits.split(64, -1), _wide(v).split(64, 2), strict=True):
        highest = x.amax(-1, keepdim=True)
        raised = torch.where(highest > top + lag, highest, top)
        weights, factor, top = (x - raised).exp(), (top - raised).exp(), raised
        total = total * factor + weights.sum(-1, keepdim=True)
        out = out * factor + _wide(weights.to(v.dtype)) @ values
    return (out / total).nan_to_num().to(v.dtype), top + total.log()


def fused(q: Tensor, k: Tensor, v: Tensor, softcap: float | None = None, lag: float = 0) -> Tensor:
    return _online(wide_logits(q, k, softcap), _for_each_head(v, q), lag)[0]


def lazy(q: Tensor, k: Tensor, v: Tensor, softcap: float | None = None) -> Tensor:
    return fused(q, k, v, softcap, lag=5.5)


def split(q: Tensor, k: Tensor, v: Tensor, softcap: float | None = None) -> Tensor:
    """Each split's result is stored in the tensors' type."""
    parts = zip(wide_logits(q, k, softcap).chunk(3, -1), _for_each_head(v, q).chunk(3, 2), strict=True)
    outs, lses = map(torch.stack, zip(*(_online(x, values, 0) for x, values in parts), strict=True))
    return (lses.softmax(0) * _wide(outs)).sum(0).to(q.dtype)


ROUNDING_LOGITS: dict[str, Attention] = {"eager": eager, "scaled first": scaled_first}
FLOAT32_LOGITS: dict[str, Attention] = {"fused": fused, "lazy rescale": lazy, "16-bit splits": split}


def _coarse(x: Tensor, step: float) -> Tensor:
    """Rounded to steps of this share of the power of two below each number."""
    grid = step * x.abs().clamp(min=1e-30).log2().floor().exp2()
    return (x / grid).round() * grid


def faulty(fault: str, size: float, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Exact, but for one fault. At a `size` of 1 it moves an ordinary output by about 1%."""
    dtype, share, (q, k, v) = q.dtype, size / 100, (x.double() for x in (q, k, v))
    logits = wide_logits(q, _coarse(k, 5 * share) if fault == "coarse K" else k)
    logits *= 1 + share * (fault == "scale")
    keys = torch.arange(k.shape[2], device=k.device)
    if fault == "a tile's weight":
        logits += (keys // 64 == 1) * share * (len(keys) / 64) ** 0.5
    if fault == "a split's weight":
        logits += (keys >= len(keys) // 2) * 2 * share
    weights, v = logits.softmax(-1), _for_each_head(v, q)
    weights = _coarse(weights, 5 * share) if fault == "coarse weights" else weights
    out = weights @ (_coarse(v, 5 * share) if fault == "coarse V" else v)
    out *= 1 + share * (fault == "output")
    if fault == "one head's output":
        out[:, 3] *= 1 + 2 * share
    return out.to(dtype)


FAULTS = (
    *("scale", "output", "one head's output", "a tile's weight", "a split's weight"),
    *("coarse weights", "coarse K", "coarse V"),
)


def mistaken(mistake: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Exact, but for one mistake of the kind that kernels really have."""
    dtype, (q, k, v) = q.dtype, (x.double() for x in (q, k, v))

    def float8(x: Tensor, name: str) -> Tensor:
        return x.clamp(-448, 448).to(torch.float8_e4m3fn).double() if mistake == f"float8 {name}" else x

    logits = wide_logits(q, float8(k, "K")) * (1.02 if mistake == "scale 2% too large" else 1)
    keys = torch.arange(k.shape[2], device=k.device)
    lost = {"16 keys lost": keys // 16 == 4, "own key lost": (keys == keys[-q.shape[2] :, None]) & (keys > 0)}
    logits = logits.masked_fill(lost.get(mistake, keys < 0), -torch.inf)
    weights = (logits - logits.amax(-1, keepdim=True)).exp()
    out = float8(weights, "weights") / weights.sum(-1, keepdim=True) @ _for_each_head(float8(v, "V"), q)
    return (out * (1.02 if mistake == "output 2% too large" else 1)).to(dtype)


MISTAKES = (
    *("scale 2% too large", "output 2% too large", "16 keys lost", "own key lost"),
    *("float8 weights", "float8 K", "float8 V"),
)


Gradients = dict[str, Tensor]  # "out", "dq", "dk" and "dv"
NAMES = ("out", "dq", "dk", "dv")


def by_autograd(
    attention: Attention, q: Tensor, k: Tensor, v: Tensor, dout: Tensor, **options: float
) -> Gradients:
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    out = attention(*leaves, **options)
    return dict(zip(NAMES, (out.detach(), *torch.autograd.grad(out, leaves, dout)), strict=True))


def fused_backward(
    q: Tensor, k: Tensor, v: Tensor, dout: Tensor, softcap: float | None = None, mistake: str = ""
) -> Gradients:
    """As in FlashAttention: from the rounded output, with the factors of each product in q's type."""
    dtype, out, logits = q.dtype, fused(q, k, v, softcap), wide_logits(q, k, softcap)
    keys, weights = torch.arange(k.shape[2], device=k.device), logits.softmax(-1)
    if mistake == "own key lost":
        weights = weights * (keys != keys[-q.shape[2] :, None])
    if mistake == "16 keys lost":
        weights = weights * (keys // 16 != 4)
    if mistake == "float8 weights":
        top = weights.amax(-1, keepdim=True)
        weights = (weights / top).to(torch.float8_e4m3fn).to(top.dtype) * top
    delta = (_wide(dout) * _wide(out)).sum(-1, keepdim=True) * (
        0.9 if mistake == "delta 10% too small" else 1
    )
    dlogits = weights * (_wide(dout) @ _wide(_for_each_head(v, q)).mT - delta)
    if softcap:
        dlogits = dlogits * (1 - (logits.clamp(min=-softcap) / softcap) ** 2)
    dlogits, rows = (
        _wide(dlogits.to(dtype)) * q.shape[3] ** -0.5,
        slice(-1 if mistake == "last row lost" else None),
    )
    dq = dlogits @ _wide(_for_each_head(k, q)) * (1.03 if mistake == "dq 3% too large" else 1)
    dk, dv = (dlogits.mT @ _wide(q)).to(dtype), _product(weights[:, :, rows].mT.to(dtype), dout[:, :, rows])
    if mistake == "a head lost":
        dk[:, 0] = 0
    dk, dv = (x.unflatten(1, (k.shape[1], -1)).sum(2) for x in (dk, dv))
    return dict(zip(NAMES, (out, dq.to(dtype), dk, dv), strict=True))


BACKWARD_MISTAKES = (
    *("own key lost", "delta 10% too small", "a head lost", "last row lost", "dq 3% too large"),
    *("16 keys lost", "float8 weights"),
)
