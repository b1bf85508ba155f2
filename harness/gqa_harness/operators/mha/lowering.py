"""The rules of MultiHeadAttention, and its call as a problem.

Tensors come out as (batch, token, head, channel).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import ml_dtypes
import numpy as np

from gqa_references import Bounded, Pool, Problem, Solution
from gqa_references.problem import Array, Lowering
from gqa_references.rules import both, real, require, scale_of, shaped

from ...judge.expected import Expectations, Expected
from ..attention.lowering import expected_cache, laid_out
from ..base import Call

PRESENT = ("present_key", "present_value")
HIDING = (
    -10000.0
)  # the default mask_filter_value. From here down a key is hidden, and not merely weighed less


def lower(call: Call) -> Lowering[Expectations]:
    query, key, value = qkv(call)
    (batch, rows, heads, size), new, past = query.shape, key.shape[1], past_length(call)
    total, causal = past + new, call.attributes.get("unidirectional", 0)
    require(causal in (0, 1), "unidirectional must be 0 or 1")
    require(not causal or rows in (1, new), "unidirectional needs one query, or one for each new key")
    require(math.isfinite(scale := scale_of(call.attributes, size)), "scale must be finite")
    caches = _caches(call, key, value, past)
    pools = [_through_beams(call, cells, past, rows) for cells in caches]
    new_rows = np.tile(np.arange(past, total), (batch, 1))
    problem = Problem(
        query=query.reshape(-1, heads, size),
        query_starts=np.arange(batch + 1) * rows,
        key_pool=Pool(pools[0]),
        value_pool=Pool(pools[1]),
        key_lengths=np.full(batch, total),
        block_table=np.arange(batch)[:, None],
        causal=bool(causal),
        scale=scale,
        new_key=key.reshape(-1, heads, size),
        new_value=value.reshape(-1, heads, value.shape[3]),
        slots=(np.arange(batch)[:, None] * caches[0].shape[1] + new_rows).ravel(),
        scores="logits" if "qk" in call.outputs else None,
    )
    problem = _masked(problem, call, (batch, heads, rows, total))
    reach = np.broadcast_to(past + 1 + np.arange(rows) if causal and rows > 1 else total, (batch, rows))
    # Kernels disagree on a row that sees nothing, and on whether the scores hold what is added to them.
    sees = np.ones((batch, rows), bool)
    if problem.mask is not None:
        visible = problem.mask.reshape(batch, rows, total)
        sees = visible.any(axis=-1) & (visible.argmax(axis=-1) < reach)
    plain = (reach == total) & (problem.bias is None) & (problem.mask is None or visible.all(axis=-1))

    def expectations(solution: Solution) -> Expectations:
        outputs, expected = call.operator.outputs_of(call), {}
        for name, solved, specified in ("output", solution.output, sees), ("qk", solution.scores, plain):
            if solved and (output := outputs.get(name)):
                arrays = (laid_out(x.reshape(batch, rows, *x.shape[1:]), output) for x in solved.arrays)
                values, bound, *noise = arrays
                expected[name] = Expected.computed(
                    output.role, output.axes, call.dtype.name, values, bound, heads, specified, None, *noise
                )
        news = _biased_rows(call) if "bias" in call.inputs else (solution.new_key, solution.new_value)
        for name, cells, written in zip(PRESENT, caches, news, strict=True):
            if written and name in outputs:
                expected[name] = cache = expected_cache(outputs[name], cells, new_rows, written)
                assert cache.kept is not None
                cache.kept[:, total:] = False
        return {name: expected[name] for name in outputs}

    return Lowering((problem,), expectations)


def qkv(call: Call) -> tuple[Array, Array, Array]:
    """From any of the four forms, with the bias added in the type of the activations."""
    inputs, heads = call.inputs, call.attributes.get("num_heads", 0)
    require(heads > 0, "num_heads must be positive")
    if "key" not in inputs:
        require("value" not in inputs, "value needs key")
        query, key, value = np.moveaxis(shaped(inputs, "query", None, None, heads, 3, None), 3, 0)
    else:
        query = _split(shaped(inputs, "query", None, None, None), heads, "query")
        batch, size = len(query), query.shape[3]
        if "value" not in inputs:
            require("bias" not in inputs, "packed K and V take no bias")
            key, value = np.moveaxis(shaped(inputs, "key", batch, None, heads, 2, size), 3, 0)
        elif inputs["key"].ndim == 4:
            key = shaped(inputs, "key", batch, heads, None, size).swapaxes(1, 2)
            value = shaped(inputs, "value", *inputs["key"].shape).swapaxes(1, 2)
        else:
            require(
                inputs["key"].shape[-1:] == (heads * size,), "key must have as many heads as query, as wide"
            )
            key = _split(shaped(inputs, "key", batch, None, None), heads, "key")
            value = _split(shaped(inputs, "value", *key.shape[:2], None), heads, "value")
    require(query.size and key.size and value.size, "no dimension of Q, K or V can be 0")
    if "bias" not in inputs:
        return query, key, value
    width = heads * query.shape[3]
    biases = np.split(shaped(inputs, "bias", 2 * width + heads * value.shape[3]), [width, 2 * width])
    query = query + biases[0].reshape(heads, -1)
    if "key" in inputs and inputs["key"].ndim == 4:  # they come from a cache, and have had theirs
        return query, key, value
    return query, key + biases[1].reshape(heads, -1), value + biases[2].reshape(heads, -1)


def _biased_rows(call: Call) -> Iterator[Bounded]:
    """The new keys and values of a present. They are sums, and so may be rounded once."""
    info = ml_dtypes.finfo(call.dtype)
    for x in qkv(replace(call, inputs={**call.inputs, "bias": call.inputs["bias"].astype(np.float64)}))[1:]:
        rows = x.reshape(-1, *x.shape[2:]).astype(np.float64)
        yield Bounded(rows, 1.25 * float(info.eps) / 2 * np.abs(rows) + float(info.smallest_subnormal))


def _split(x: Array, heads: int, name: str) -> Array:
    require(x.shape[2] % heads == 0, f"the last dimension of {name} does not hold {heads} whole heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def past_length(call: Call) -> int:
    if not both(call.inputs, "past_key", "past_value"):
        return 0
    if (length := call.inputs.get("past_sequence_length")) is None:
        return int(shaped(call.inputs, "past_key", None, None, None, None).shape[2])
    require(length.shape in ((), (1,)), "past_sequence_length must be one number")
    require(length.item() >= 0, "past_sequence_length must not be negative")
    return int(length.item())


def _caches(call: Call, key: Array, value: Array, past: int) -> list[Array]:
    """What the presents must hold."""
    inputs, (batch, new, heads, size) = call.inputs, key.shape
    present = call.outputs.intersection(PRESENT)
    require(len(present) != 1, "present_key and present_value come together or not at all")
    if present or "past_key" in inputs:
        require("value" in inputs and inputs["value"].ndim == 3, "a cache needs separate K and V of rank 3")
        require(value.shape[3] == size, "with a cache, V must have K's head size")
    if "past_key" not in inputs:
        return [key.copy(), value.copy()]
    olds = (
        shaped(inputs, "past_key", batch, heads, None, size),
        shaped(inputs, "past_value", *inputs["past_key"].shape),
    )
    capacity = olds[0].shape[2] if "past_sequence_length" in inputs else past + new
    require(past + new <= capacity, "the past and the new keys must fit in the shared buffer")
    caches = [np.zeros((batch, heads, capacity, size), key.dtype).swapaxes(1, 2) for _ in olds]
    for cells, old, fresh in zip(caches, olds, (key, value), strict=True):
        cells[:, : old.shape[2]] = old.swapaxes(1, 2)
        cells[:, past : past + new] = fresh
    return caches


def _through_beams(call: Call, cells: Array, past: int, rows: int) -> Array:
    """The cache as each beam reads it: every past row from the beam that `cache_indirection` names."""
    if "cache_indirection" not in call.inputs or not past:
        return cells
    require("past_sequence_length" in call.inputs, "cache_indirection needs past_sequence_length")
    require(rows == call.inputs["key"].shape[1] == 1, "cache_indirection serves one new token")
    beams = shaped(call.inputs, "cache_indirection", None, None, cells.shape[1])[..., :past]
    groups, width, _ = beams.shape
    require(groups * width == len(cells), "cache_indirection must have a beam for each batch entry")
    require(((beams >= 0) & (beams < width)).all(), "cache_indirection names a beam that is not there")
    entries = (beams + width * np.arange(groups)[:, None, None]).reshape(len(cells), past)
    read = cells.copy()
    read[:, :past] = cells[entries, np.arange(past)]
    return read


def _masked(problem: Problem, call: Call, shape: tuple[int, int, int, int]) -> Problem:
    batch, heads, rows, total = shape
    visible, bias = _visible(call, batch, rows, total), None
    if "attention_bias" in call.inputs:
        bias = shaped(call.inputs, "attention_bias", None, None, rows, total)
        require(len(bias) in (1, batch), "attention_bias must have one batch entry, or all")
        require(bias.shape[1] in (1, heads), "attention_bias must have one head, or all")
    if visible is not None and (added := real(call.attributes, "mask_filter_value", HIDING)) > HIDING:
        bias = np.float32(added) * ~visible + (0 if bias is None else bias.astype(np.float32))
        visible = None

    def by_token(table: Array) -> Array:
        whole = np.broadcast_to(table, (batch, table.shape[1], rows, total))
        return np.ascontiguousarray(whole.swapaxes(1, 2)).reshape(batch * rows, -1, total)

    return replace(
        problem,
        mask=None if visible is None else by_token(visible),
        bias=None if bias is None else by_token(bias),
    )


def _visible(call: Call, batch: int, rows: int, total: int) -> Array | None:
    """Any kind of key_padding_mask as (batch, 1, queries or 1, keys)."""
    if (mask := call.inputs.get("key_padding_mask")) is None:
        return None
    if mask.shape in ((batch, total), (batch, rows, total)):
        require(((mask == 0) | (mask == 1)).all(), "key_padding_mask must hold 0 and 1")
        return np.asarray(mask == 1).reshape(batch, 1, -1, total)
    require(
        mask.shape in ((batch,), (3 * batch + 2,)), f"key_padding_mask cannot have the shape {[*mask.shape]}"
    )
    lengths, starts = mask[:batch], mask[batch:]
    require(
        ((lengths >= 0) & (lengths <= total)).all(), f"a sequence's length must lie between 0 and {total}"
    )
    require(
        not starts.size or np.array_equal(starts, starts_of(batch, rows, total)),
        "the starts in key_padding_mask must be those of the padded batch",
    )
    return np.asarray(np.arange(total) < lengths[:, None, None, None])


def starts_of(batch: int, rows: int, total: int) -> Array:
    """What follows the lengths in a mask of 3 * batch + 2: where each entry's queries begin, and its keys."""
    return np.outer([rows, total], np.arange(batch + 1)).ravel()
