"""Misreadings of the standard Attention operator's attributes and inputs, and of TensorScatter's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array, Bounded, Pool

from ..judge.expected import Expectations
from ..operators.base import Call
from .fault import Changed, Fault, OnCall
from .misreadings import ignoring, reading, stale
from .weights import Narrow

MODE, LEFT, RIGHT = "qk_matmul_output_mode", "left_window_size", "right_window_size"
ANY_MASK = "attention mask|bias"


def attributes(change: Callable[[dict[str, Any]], dict[str, Any]]) -> OnCall:
    """`change` gives the attributes that are read differently. None leaves one out."""

    def run(call: Call, _: Call | None) -> Expectations:
        changed = {**call.attributes, **change(dict(call.attributes))}
        kept = {name: value for name, value in changed.items() if value is not None}
        return replace(call, attributes=kept).expected()

    return run


def _modes(misread: dict[int, int]) -> OnCall:
    return attributes(lambda given: {MODE: misread.get(given.get(MODE, 0), given.get(MODE))})


def _mask(change: Callable[[Call, Array], Array]) -> OnCall:
    return reading("attn_mask", lambda call: change(call, call.inputs["attn_mask"]))


def _rank_4(mask: Array) -> Array:
    return mask.reshape(*[1] * (4 - mask.ndim), *mask.shape)


def _total(call: Call) -> int:
    """The keys of a call, padding included."""
    return call.operator.lower(call).problems[0].block_size


def _padded_as_visible(call: Call, mask: Array) -> Array:
    visible = np.full((*mask.shape[:-1], _total(call) - mask.shape[-1]), mask.dtype == bool, mask.dtype)
    return np.concatenate([mask, visible], axis=-1)


def _last_column_repeated(call: Call, mask: Array) -> Array:
    return mask[..., np.minimum(np.arange(_total(call)), mask.shape[-1] - 1)]


def _by_kv_head(call: Call, mask: Array) -> Array:
    mask, kv_heads = _rank_4(mask), call.attributes.get("kv_num_heads") or call.inputs["K"].shape[1]
    return mask[:, np.arange(mask.shape[1]) * kv_heads // mask.shape[1]]


def _not_transposed(call: Call) -> Array:
    """Q of rank 3, reshaped straight to (batch, head, token, channel)."""
    query = call.inputs["Q"]
    heads = query.reshape(len(query), call.attributes["q_num_heads"], query.shape[1], -1)
    return heads.swapaxes(1, 2).reshape(query.shape)


def _scores_of(other: OnCall) -> OnCall:
    """Only the scores are wrong."""

    def run(call: Call, before: Call | None) -> Expectations:
        return call.expected() | {"qk_matmul_output": other(call, before)["qk_matmul_output"]}

    return run


def _lowest_scores(call: Call, _: Call | None) -> Expectations:
    """A logit may be added to the lowest number, or be replaced by it. Minus infinity in a mask may stay."""
    expectations = call.expected()
    scores, info = expectations["qk_matmul_output"], ml_dtypes.finfo(call.dtype)
    hidden = (scores.values == -np.inf) & (scores.bound == 0)
    values = np.where(hidden, float(info.min), scores.values)
    bound = np.where(hidden, float(info.max) * float(info.eps), scores.bound)
    return expectations | {"qk_matmul_output": replace(scores, values=values, bound=bound)}


def _in_float32(call: Call, _: Call | None) -> Expectations:
    inputs = {name: x.astype(np.float32) if x.dtype == np.float64 else x for name, x in call.inputs.items()}
    expectations = replace(call, inputs=inputs).expected()
    for name, right in call.expected().items():
        narrow = expectations[name]
        stored = None if narrow.stored is None else narrow.stored.astype(right.dtype)
        expectations[name] = replace(narrow, dtype=right.dtype, stored=stored)
    return expectations


def _lowest_float32_scores(call: Call, before: Call | None) -> Expectations:
    expectations = _in_float32(call, before)
    scores = expectations["qk_matmul_output"]
    values = np.maximum(scores.values, float(np.finfo(np.float32).min))
    return expectations | {"qk_matmul_output": replace(scores, values=values)}


def _first_for_all(name: str) -> OnCall:
    return reading(name, lambda call: np.full_like(call.inputs[name], call.inputs[name][0]))


class NoWrap(NumpyEngine):
    """The rows that a circular write should wrap to keep what they held."""

    def store(self, new: Bounded, pool: Pool, slots: Array) -> Bounded:
        entry, row = np.divmod(slots, pool.cells.shape[1])
        wrapped = (row < row[entry.searchsorted(entry)])[:, None, None]
        old = pool.cells[entry, row].astype(np.float64)
        return super().store(Bounded(np.where(wrapped, old, new.expected), new.bound * ~wrapped), pool, slots)


def _index_clamped(call: Call) -> Array:
    rows = call.inputs["K"].shape[-2]
    return np.asarray(np.minimum(call.inputs["write_indices"], _total(call) - rows))


SCATTER = "linear_scatter|circular_scatter"
WINDOW = "attention window|window_right"

FAULTS = [
    Fault("nonpad_kv_seqlen ignored", ignoring("nonpad_kv_seqlen"), "nonpad_kv_seqlen"),
    Fault(
        "the first entry's nonpad_kv_seqlen for all",
        _first_for_all("nonpad_kv_seqlen"),
        "nonpad_kv_seqlen batch",
    ),
    Fault("the nonpad_kv_seqlen of the step before", stale("nonpad_kv_seqlen"), "nonpad_kv_seqlen decode"),
    # Masks
    Fault(
        "is_causal ignored beside a mask", attributes(lambda given: {"is_causal": 0}), f"is_causal {ANY_MASK}"
    ),
    Fault(
        "a boolean mask added as 0 and 1", _mask(lambda call, mask: mask.astype(call.dtype)), "attention mask"
    ),
    Fault("an additive mask read as a boolean one", _mask(lambda call, mask: mask != 0), "attention bias"),
    Fault(
        "only the minus infinities of a mask used",
        _mask(lambda call, mask: mask != -np.inf),
        "attention bias",
    ),
    Fault(
        "a mask of -10,000 taken for minus infinity",
        _mask(lambda call, mask: np.where(mask <= -10_000, -np.inf, mask)),
        "attention bias float32",
    ),
    Fault(
        "a mask of rank 3 read as (batch, queries, keys)",
        _mask(lambda call, mask: mask[:, None]),
        "mask_rank_3",
    ),
    Fault(
        "the first query's row of the mask for all",
        _mask(lambda call, mask: _rank_4(mask)[:, :, :1]),
        ANY_MASK,
    ),
    Fault("the mask indexed by KV head", _mask(_by_kv_head), f"{ANY_MASK} -mask_over_heads"),
    Fault("a short mask padded as visible", _mask(_padded_as_visible), "short_mask"),
    Fault("a short mask's last column broadcast", _mask(_last_column_repeated), "short_mask"),
    Fault(
        "a mask of one column padded, as from opset 24",
        lambda call, _: replace(call, opset=24).expected(),
        "mask_over_keys",
    ),
    # Windows
    Fault(
        "both sides of the window ignored", attributes(lambda given: {LEFT: None, RIGHT: None}), "opset_25"
    ),
    Fault(
        "the sides of the window swapped",
        attributes(lambda given: {LEFT: given.get(RIGHT), RIGHT: given.get(LEFT)}),
        WINDOW,
    ),
    Fault(
        "a window side of 0 taken for no limit",
        attributes(lambda given: {side: given.get(side) or None for side in (LEFT, RIGHT)}),
        "opset_25",
    ),
    Fault(
        "a right window in place of is_causal",
        attributes(lambda given: {"is_causal": 0} if given.get(RIGHT, -1) > 0 else {}),
        "opset_25 is_causal",
    ),
    # Scores
    Fault("score modes 1 and 2 swapped", _modes({1: 2, 2: 1}), "capped_scores|biased_scores"),
    Fault("softcap in score mode 0", _modes({0: 1}), "raw_scores softcap"),
    Fault("no softcap in score mode 1", _modes({1: 0}), "capped_scores softcap"),
    Fault(
        "the masks in place of softcap in score mode 1",
        _scores_of(attributes(lambda given: {MODE: 2, "softcap": None} if given.get(MODE) == 1 else {})),
        "capped_scores",
    ),
    Fault("logits in score mode 3", _modes({3: 2}), "softmax_scores"),
    Fault("no scale in the scores", _scores_of(attributes(lambda given: {"scale": 1.0})), "raw_scores"),
    Fault(
        "no causal mask in score mode 2",
        _scores_of(attributes(lambda given: {"is_causal": 0})),
        "biased_scores is_causal",
    ),
    Fault("the lowest number for hidden keys in score mode 2", _lowest_scores, "biased_scores"),
    Fault(
        "the lowest float32 for hidden keys in score mode 2", _lowest_float32_scores, "biased_scores float64"
    ),
    # Scale, layout and precision
    Fault(
        "the default scale from V's head size",
        Changed(scale=lambda p: p.value_size**-0.5),
        "value_size -scale",
    ),
    Fault("the scale's root applied once", Changed(scale=lambda p: abs(p.scale) ** 0.5), "attention"),
    Fault("the whole scale on both Q and K", Changed(scale=lambda p: p.scale**2), "attention"),
    Fault(
        "a scale of 0 taken for the default",
        attributes(lambda given: {"scale": given.get("scale") or None}),
        "attention scale",
    ),
    Fault("Q of rank 3 reshaped and not transposed", reading("Q", _not_transposed), "rank_3"),
    Fault("the logits rounded to float32", Narrow("logits", np.float32), "float64"),
    Fault("float64 computed in float32", _in_float32, "attention float64"),
    # TensorScatter
    Fault("write_indices ignored", ignoring("write_indices"), SCATTER),
    Fault("the first entry's write index for all", _first_for_all("write_indices"), f"{SCATTER} batch"),
    Fault("the write_indices of the step before", stale("write_indices"), f"{SCATTER} decode"),
    Fault("a circular write cut off at the end", NoWrap(), "circular_scatter"),
    Fault(
        "a circular write moved back until it fits",
        reading("write_indices", _index_clamped),
        "circular_scatter",
    ),
]
