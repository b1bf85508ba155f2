"""Neither takes **keywords, so each fails if it is given an argument that it has not declared."""

import numpy as np

from gqa_harness.kernel import Kernel, kernel

DECLARED = "batch paged unmapped_blocks bidirectional window softcap bias sink latent".split()  # noqa: SIM905


def attend(q, k, v, scale, causal=True, window=None, softcap=None, bias=0, sink=None):
    k, v = (x.astype(float).repeat(len(q) // len(x), 0) for x in (k, v))
    logits = scale * q.astype(float) @ k.mT
    logits = (softcap * np.tanh(logits / softcap) if softcap else logits) + bias
    behind = np.arange(k.shape[1])[-q.shape[1] :, None] - np.arange(k.shape[1])
    weights = np.exp(logits) * (((behind >= 0) | (not causal)) & (behind < (window or np.inf)))
    return (
        weights @ v / (weights.sum(-1, keepdims=True) + (0 if sink is None else np.exp(sink)[:, None, None]))
    )


@kernel("float32", "float16", "bfloat16", *DECLARED, device="numpy")
def everything(
    q, k, v, *, scale, query_lengths, key_lengths, block_table, causal, window, softcap, bias, sink
):
    out = np.zeros((*q.shape[:3], v.shape[3]), q.dtype)
    for b, (rows, keys) in enumerate(zip(query_lengths, key_lengths, strict=True)):
        own = (np.concatenate(pool[block_table[b]], 1)[:, :keys] for pool in (k, v))
        own_bias = 0 if bias is None else bias[b, :, :rows, :keys]
        out[b, :, :rows] = attend(q[b, :, :rows], *own, scale, causal, window, softcap, own_bias, sink)
    return out


@kernel("float32", "softcap", device="numpy")
def no_softcap(q, k, v, *, scale, softcap):
    return attend(q[0], k[0], v[0], scale)[None].astype(q.dtype)


assert isinstance(no_softcap, Kernel)
assert (no_softcap.features, no_softcap.device) == ({"float32", "softcap"}, "numpy")
