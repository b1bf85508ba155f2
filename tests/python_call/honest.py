"""Attention by PyTorch, from the keywords of `assert_attention_close`. It shares no code with the harness."""

import torch
from torch.nn.functional import scaled_dot_product_attention


def visible(queries, keys, causal=True, window=None, window_right=None, query_offsets=None):
    """(query, key), and the distance from each query to each key."""
    first = keys - queries if query_offsets is None else query_offsets
    distance = torch.arange(queries)[:, None] + first - torch.arange(keys)
    seen = distance >= 0 if causal else torch.ones_like(distance, dtype=torch.bool)
    if window is not None:
        seen &= distance < window
    if window_right is not None:
        seen &= -distance <= window_right
    return seen, distance


def sdpa(q, k, v, scale=None, mask=None, bias=None, **reach):
    seen, _ = visible(q.shape[2], k.shape[2], **reach)
    seen = seen if mask is None else seen & mask
    table = seen if bias is None else torch.where(seen, bias, -torch.inf)
    return scaled_dot_product_attention(q, k, v, table, scale=scale, enable_gqa=True)


def eager(q, k, v, scale=None, mask=None, bias=None, softcap=None, alibi=None, sink=None, **reach):
    """The output and the log-sum-exp, with sums in float32 and the weights rounded as in FlashAttention."""
    dtype, wide = q.dtype, torch.promote_types(q.dtype, torch.float32)
    k, v = (x.to(wide).repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    seen, distance = visible(q.shape[2], k.shape[2], **reach)
    logits = q.to(wide) @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    if softcap:
        logits = softcap * torch.tanh(logits / softcap)
    if bias is not None:
        logits = logits + bias
    if alibi is not None:
        logits = logits - alibi[:, None, None].to(wide) * distance.abs()
    logits = logits.masked_fill(~(seen if mask is None else seen & mask), -torch.inf)
    lse = logits.logsumexp(-1)
    if sink is not None:
        lse = torch.logaddexp(lse, sink[:, None].to(wide))
    weights = (logits - lse[..., None]).exp().nan_to_num()
    return (weights.to(dtype).to(wide) @ v).to(dtype), lse
