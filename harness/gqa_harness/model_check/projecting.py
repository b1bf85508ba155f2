"""`com.microsoft.Attention`: the projections of Q, K and V, and then MultiHeadAttention."""

import functools
import math
from dataclasses import replace

import ml_dtypes
import numpy as np

from gqa_references import Pool, engines
from gqa_references.arithmetic import TF32_UNIT
from gqa_references.problem import Array
from gqa_references.rules import require, shaped

from ..judge.expected import Expectations
from ..operators.base import Call
from ..operators.mha.lowering import PRESENT
from ..operators.node_reader import attributes_of
from .taps import Reading, Tap, Tensors

INPUTS = ("input", "weights", "bias", "mask_index", "past", "attention_bias")
OUTPUTS = ("output", "present")
IDLE = ("do_rotary", "past_present_share_buffer")  # known only while they are 0
ATTRIBUTES = ("qkv_hidden_sizes", "rotary_embedding_dim", *IDLE)  # beside those of MultiHeadAttention


class ProjectingTap(Tap):
    @property
    def form(self) -> str:
        return "com.microsoft.Attention"

    def read(self, inputs: Tensors, outputs: Tensors, traits: frozenset[str], opset: int) -> Reading:
        attributes = attributes_of(self.node)
        projected, error = project(inputs, "tf32" in traits)
        widths = attributes.get("qkv_hidden_sizes") or [projected.shape[2] // 3] * 3
        require(len(widths) == 3 and sum(widths) == projected.shape[2], "the weights must hold Q, K and V")
        edges = np.cumsum(widths[:2])
        tensors = dict(zip(self.operator.inputs, np.split(projected, edges, axis=2), strict=False))
        tensors |= {name: inputs[name] for name in inputs.keys() & {"attention_bias"}}
        if "past" in inputs:
            tensors["past_key"], tensors["past_value"] = shaped(inputs, "past", 2, None, None, None, None)
        if "mask_index" in inputs:
            total = projected.shape[1] + (inputs["past"].shape[3] if "past" in inputs else 0)
            tensors |= _mask(inputs["mask_index"], len(projected), total)
        seen = {"output": outputs["output"], **dict(zip(PRESENT, outputs.get("present", ()), strict=False))}
        own = {name: value for name, value in attributes.items() if name not in ATTRIBUTES}
        call = Call(self.operator, tensors, own, traits, opset, frozenset(seen))
        return Reading(call, seen, functools.partial(widened, call, np.split(error, edges, axis=2)))


def project(inputs: Tensors, tf32: bool) -> tuple[Array, Array]:
    """Q, K and V side by side, and how far from each of these numbers the node's own may be."""
    dtype, (*_, terms) = inputs["input"].dtype, shaped(inputs, "input", None, None, None).shape
    x, weights = inputs["input"].astype(np.float64), shaped(inputs, "weights", terms, None).astype(np.float64)
    product = x @ weights
    result = product + (
        shaped(inputs, "bias", weights.shape[1]).astype(np.float64) if "bias" in inputs else 0
    )
    spread = np.sqrt(x**2 @ weights**2)  # of the partial sums, around their way to the result
    # The roundings of a float32 sum add up like a random walk. The node may then round the product and the
    # result to its type, and we round the result.
    error = 2.0**-23 * math.sqrt(terms) * (spread + np.abs(product) + np.abs(result))
    info = ml_dtypes.finfo(dtype)
    error += float(info.eps) / 2 * (np.abs(product) + 2 * np.abs(result)) + float(info.smallest_subnormal)
    if dtype.itemsize == 2:  # a runtime that works in float32 may round the input for our tap alone
        error += float(info.eps) * spread
    if tf32 and dtype == np.float32:  # cutting off shrinks all terms alike
        error += 2 * TF32_UNIT * (2 * spread + np.abs(product))
    return result.astype(dtype), error


def _mask(mask: Array, batch: int, total: int) -> Tensors:
    """In a form that MultiHeadAttention has."""
    if mask.shape == (2 * batch,):
        ends, starts = mask.reshape(2, batch, 1)
        mask = ((np.arange(total) >= starts) & (np.arange(total) < ends)).astype(np.int32)
    one_column = mask.ndim == 2 and mask.shape[1] == 1 < total  # it moves all logits of a row alike
    return {} if one_column else {"key_padding_mask": mask}


def widened(call: Call, errors: list[Array], expected: Expectations, engine: str) -> Expectations:
    """The errors of the projections move each logit, and each value. Their noise is not modelled."""
    problem = call.lower().problems[0]
    assert problem.value_pool
    keys, values = problem.key_pool.cells, problem.value_pool.cells
    batch, total, heads, _ = keys.shape
    of_query, *new = (x.reshape(*x.shape[:2], heads, -1) for x in errors)
    of_key, of_value = (np.pad(x, [(0, 0), (total - x.shape[1], 0), (0, 0), (0, 0)]) for x in new)
    query, of_logit = problem.query.reshape(of_query.shape), np.zeros((*of_query.shape[:3], 1))
    for entry, head in np.ndindex(batch, heads):
        q, dq, k, dk = (x[entry, :, head].astype(np.float64) ** 2 for x in (query, of_query, keys, of_key))
        of_logit[entry, :, head, 0] = abs(problem.scale) * np.sqrt((dq @ k.T + q @ dk.T).max(axis=1))
    sizes = Pool(np.concatenate([np.abs(values), of_value], axis=3).astype(np.float32))
    means = engines.resolve(engine).run(
        replace(problem, value_pool=sizes, new_key=None, new_value=None, slots=None)
    )
    size, of_mean = np.split(means.output.expected.reshape(*of_logit.shape[:3], -1), 2, axis=3)
    added = dict(zip(PRESENT, (of_key, of_value), strict=True))
    of_output = np.expm1(2 * of_logit) * size + of_mean
    return {
        name: replace(
            each, bound=np.asarray(each.bound) + added.get(name, of_output)[each.address], noise=None
        )
        for name, each in expected.items()
    }
