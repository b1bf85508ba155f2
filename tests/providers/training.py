"""Kernels with a backward pass, in PyTorch and in each layout. They share no code with the harness."""

import itertools

import torch

from gqa_harness.kernel import kernel

SOFTMAX = (
    "float32", "float16", "bfloat16", "strided", "value_size", "bidirectional", "window", "window_right",
    "chunk", "query_offsets", "mask", "key_indices", "empty_rows", "softcap", "bias", "alibi", "sink",
)  # fmt: skip


def attend(q, k, v, first, mask, bias, indices, *, scale, wide=False, **more):
    """One sequence, as (head, token, channel). Unless `wide`, each step is rounded as in eager code."""
    get, dtype = more.get, q.dtype
    inner = torch.float32 if wide else dtype

    def product(a, b):
        return (a.float() @ b.float()).to(inner)

    k, v = (x.to(inner).repeat_interleave(len(q) // len(x), 0) for x in (k, v))
    at = torch.arange(k.shape[1], device=q.device)
    behind = first + torch.arange(q.shape[1], device=q.device)[:, None] - at
    ahead = 0 if get("causal", True) else 2**30 if get("window_right") is None else more["window_right"]
    seen = (behind >= -ahead) & (behind < (get("window") or 2**30))
    if get("chunk"):
        seen &= (behind + at) // more["chunk"] == at // more["chunk"]
    if indices is not None:
        seen &= (indices[:, :, None] == at).any(1)
    logits = product(q, k.mT) * scale
    if cap := get("softcap"):
        logits = torch.tanh(logits / cap) * cap
    logits = (logits if bias is None else logits + bias).float()
    if get("alibi") is not None:
        logits = logits - more["alibi"][:, None, None] * behind.abs()
    logits = logits.masked_fill(~(seen if mask is None else seen & mask), -torch.inf)
    sink = q.new_full((len(q),), -1e30, dtype=torch.float32) if get("sink") is None else more["sink"]
    weights = torch.cat([logits, sink[:, None, None].expand(-1, q.shape[1], 1)], 2).softmax(2)[..., :-1]
    return product(weights.to(inner), v).to(dtype)


def padded(q, k, v, *, query_lengths, key_lengths, query_offsets, mask, bias, key_indices, **more):
    def own(table):
        return None if table is None else table.expand(*q.shape[:3], -1)[b, :, :new, :keys]

    out = q.new_zeros(*q.shape[:3], v.shape[3])
    for b, (new, keys) in enumerate(zip(query_lengths, key_lengths, strict=True)):
        indices = None if key_indices is None else key_indices[b, :new]
        tensors = q[b, :, :new], k[b, :, :keys], v[b, :, :keys]
        out[b, :, :new] = attend(*tensors, query_offsets[b], own(mask), own(bias), indices, **more)
    return out


def packed(q, k, v, *, query_starts, key_lengths, query_offsets, mask, bias, key_indices, **more):
    def own(table):
        return None if table is None else table[start:end, :, : len(at)].transpose(0, 1)

    outs = []
    for b, (start, end) in enumerate(itertools.pairwise(query_starts)):
        at = torch.arange(key_lengths[b], device=q.device)
        if "key_starts" in more:
            keys, values = (x[more["key_starts"][b] + at] for x in (k, v))
        else:
            keys, values = (x[more["block_table"][b, at // x.shape[2]], :, at % x.shape[2]] for x in (k, v))
        tensors = (x.transpose(0, 1) for x in (q[start:end], keys, values))
        indices = None if key_indices is None else key_indices[start:end]
        outs += [attend(*tensors, query_offsets[b], own(mask), own(bias), indices, **more).transpose(0, 1)]
    return torch.cat(outs)


def by_hand(q, k, v, *, dout, fault="", **more):
    if dout is None:
        return packed(q, k, v, wide=True, **more)
    given = {"q": q, "k": k, "v": v, "sink": more["sink"], "bias": more["bias"]}
    leaves = {f"d{name}": x.requires_grad_() for name, x in given.items() if x is not None}
    with torch.enable_grad():
        out = packed(q, k, v, wide=True, **more)
        found = dict(zip(leaves, torch.autograd.grad(out, list(leaves.values()), dout), strict=True))
    if fault == "dk":
        found["dk"] = found["dk"] / more["scale"]
    if fault == "hidden":
        found["dv"] = found["dv"] + 1e-7
    if fault == "nan":
        found["dk"], found["dv"] = found["dk"] * torch.nan, found["dv"] * torch.nan
    if fault == "dsink":
        found["dsink"] = -found["dsink"]
    if fault == "no dsink":
        del found["dsink"]
    if fault == "shape":
        found["dq"] = found["dq"].transpose(0, 1)
    return (out, list(found.values())) if fault == "list" else (out, found)


def spoilt(q, k, v, *, fault, **more):
    if fault == "no graph":
        return padded(q, k, v, **more).detach()
    if fault == "dq":
        q.register_hook(lambda gradient: 1.03 * gradient)
    return padded(q, k.detach() if fault == "no dk" else k, v, **more)


eager = kernel(*SOFTMAX, "batch", "broadcast", "autograd")(padded)
paged = kernel(*SOFTMAX, "varlen", "paged", "any_block_size", "autograd")(packed)
fused = kernel(*SOFTMAX, "varlen", "packed_keys", "gradients", arithmetic="float32_logits")(by_hand)
faulty = kernel(*SOFTMAX, "batch", "autograd")(spoilt)
