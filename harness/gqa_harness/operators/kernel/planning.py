"""The lengths of a Kernel case, what it may not say, and the features that it uses."""

from dataclasses import replace

import numpy as np

from gqa_references import Pool, Problem

from ...cases.document import At, nearest
from ...cases.plan import Plan, unroll
from ...cases.schema import Case, Graph, Input
from ...features import OPTIONS
from ..contrib import rotary_features
from ..contrib.idle import given
from .problem import CHANNEL_STRIDES, LAYOUTS

DERIVED = ("query_starts", "key_lengths", "block_table", "slots")
MASKS = ("mask", "tree_mask", "key_indices")
BACKWARD = ("backward", "dsink", "dbias")
BROADCASTS = ("batch", "heads", "queries", "all")  # the axes along which a mask or a bias is the same
SCALES = {"per_sequence": "sequence_scales", "per_token": "token_scales", "per_block": "block_scales"}
ROTARY = ("do_rotary", "rotary_interleaved", "rotary_offset")
# The options of the table of features: numbers are attributes, and tensors are inputs.
NUMBERS = {name: kind for name, kind, _ in OPTIONS.values() if kind in ("keys", "number")}
TENSORS = tuple(name for name, _, _ in OPTIONS.values() if name not in NUMBERS)


def is_causal(case: Case) -> bool:
    return case.attributes.get("causal") != 0


def is_requantised(case: Case) -> bool:
    """Whether the case keeps its cache in floats, and quantises all of it for each call."""
    plain = case.cache.dtype in ("int8", "float8") and SCALES.keys().isdisjoint(case.cache.scales)
    return bool(case.cache.dtype) and not plain


def scale_block(case: Case) -> int:
    """The channels that share a scale: those of NVFP4, or of ggml's formats."""
    return 16 if case.cache.dtype == "float4" else 32


def first_position(case: Case, new: int, keys: int) -> int:
    return 0 if case.attributes.get("top_left") else keys - new


def plan(case: Case) -> Plan:
    _check(case)
    # A step that appends nothing may have more queries than keys, which `unroll` would refuse.
    idle = [
        step if step.append else step.model_copy(update={"new": (0,) * case.batch}) for step in case.steps
    ]
    lengths, steps = unroll(case.model_copy(update={"steps": tuple(idle)})), []
    for at in lengths.steps:
        step = case.steps[at.index]
        before = tuple(keys - new for keys, new in zip(at.after, step.new, strict=True))
        steps.append(replace(at, step=step, before=before, rows=max(step.new)))
        if case.names("tree_mask") and min(before) < 0:
            raise At("the tokens of a tree must be among the keys", "steps", at.index)
    cache = case.cache
    if cache.prefix and cache.prefix * cache.block_size > min(min(at.before) for at in steps):
        raise At("every sequence's past must cover the shared blocks", "cache", "prefix")
    columns = cache.columns or -(-max(*lengths.past, lengths.longest, 1) // cache.block_size) + 1
    blocks = case.batch * columns + 1 if cache.blocks is None else cache.blocks
    # The plan's window tells which old keys to poison, and at the top left those are in sight.
    window = 0 if case.attributes.get("top_left") else int(case.attributes.get("window") or 0)
    return Plan(lengths.past, tuple(steps), window, blocks * cache.block_size, columns)


def _check(case: Case) -> None:
    attribute, cache = case.attributes.get, case.cache
    if case.graph != Graph():
        raise At("a kernel has no graph", "graph")
    if case.expect:
        raise At("a kernel has no input checks to test", "expect")
    if cache.mode != "growing":
        raise At("a kernel has a pool instead", "cache", "mode")
    if any(step.rows is not None or step.total is not None or not any(step.new) for step in case.steps):
        raise At("each step needs a query, and has no `rows` or `total`", "steps")
    if (layout := attribute("layout") or LAYOUTS[0]) not in LAYOUTS:
        raise At(f"{layout!r} is unknown; {nearest(layout, LAYOUTS)}", "attributes", "layout")
    for name in (*DERIVED, *MASKS, "positions"):
        overrides = [case.inputs.get(name, Input()), *(step.inputs.get(name, Input()) for step in case.steps)]
        if any(each != Input() for each in overrides):
            raise At("follows from the steps and the seed, and cannot be changed", "inputs", name)
    for name in ("tree_mask", "q_scale", *TENSORS):
        if case.names(name) and not case.inputs.get(name):
            raise At(f"{name} holds for the whole case, so name it under `inputs`", "steps")
    if case.names("tree_mask") and (case.names("mask") or attribute("top_left") or not is_causal(case)):
        raise At("cannot go with mask, top_left or causal: 0", "inputs", "tree_mask")
    if case.names("q_scale") and cache.dtype != "float8":
        raise At("float8 queries need a float8 cache", "inputs", "q_scale")
    _check_requantised(case)
    _check_backward(case)
    if case.names("key_indices") or (attribute("top_k") and (case.names("mask") or case.names("tree_mask"))):
        raise At("`top_k` brings key_indices, and cannot go with another mask", "attributes", "top_k")
    if not 0 < int(attribute("top_k", 1) or 1) <= 2**16:
        raise At("must be from 1 to 65,536", "attributes", "top_k")
    if (axes := attribute("broadcast")) not in (None, *BROADCASTS):
        raise At(f"{axes!r} is unknown; {nearest(str(axes), BROADCASTS)}", "attributes", "broadcast")
    even = len(set(case.past or [0])) == 1 and all(
        len({*step.new}) == 1 and not step.undo for step in case.steps
    )
    if axes and not even:
        raise At("needs sequences of the same lengths", "attributes", "broadcast")
    if axes in ("queries", "all") and case.names("mask") and (attribute("window") or attribute("chunk")):
        raise At(
            "one mask for all queries would leave some no key in their window", "attributes", "broadcast"
        )


def _check_requantised(case: Case) -> None:
    if not is_requantised(case):
        return
    cache, step = case.cache, scale_block(case) if "per_block" in case.cache.scales else 2
    if case.attributes.get("latent"):
        raise At("latent heads take int8 or float8, with scales for the tensor or its channels", "cache")
    if case.heads.size % step or (case.heads.value or 0) % step:
        raise At(f"this cache needs heads of a multiple of {step} channels", "heads")
    if "per_sequence" in cache.scales and (cache.prefix or cache.unmapped):
        raise At("a scale for each sequence needs blocks that are its own", "cache", "scales")


def _check_backward(case: Case) -> None:
    attribute = case.attributes.get
    for name in BACKWARD[1:]:
        if attribute(name) and not (attribute("backward") and case.names(name[1:])):
            raise At(f"needs backward: 1 and the input {name[1:]}", "attributes", name)
    others = case.cache.dtype, case.cache.prefix, attribute("latent"), attribute("do_rotary")
    if attribute("backward") and (
        any(others) or attribute("layout") == "expanded" or case.data.unused != "poison"
    ):
        what = "a quantised cache, shared or expanded keys, latent heads, rotary, or NaN in padding"
        raise At(f"cannot go with {what}", "attributes", "backward")


def features(case: Case, plan: Plan) -> dict[str, object]:
    attribute, size, layout = case.attributes.get, case.cache.block_size, case.attributes.get("layout")
    problem = positions_of(
        case, sorted({pair for at in plan.steps for pair in zip(at.step.new, at.after, strict=True)})
    )
    return {
        **{feature: attribute(name) or case.names(name) for feature, (name, _, _) in OPTIONS.items()},
        **{name: attribute(name) for name in ("latent", "lse", "replanned", *BACKWARD)},
        **{feature: case.cache.dtype and kind in case.cache.scales for kind, feature in SCALES.items()},
        "key_indices": attribute("top_k"),
        "broadcast": attribute("broadcast") or layout == "expanded",
        **rotary_features(case),
        "tree_mask": case.names("tree_mask"),
        "scale": attribute("scale") is not None,
        "bidirectional": not is_causal(case),
        "window_right": not is_causal(case) and attribute("window_right") is not None,
        "query_offsets": problem.starts_elsewhere(problem.key_lengths - problem.query_lengths),
        "empty_rows": _has_empty_row(problem),
        "no_queries": not problem.query_lengths.all(),
        "value_size": not attribute("latent") and case.heads.value not in (None, case.heads.size),
        "append": any(step.append for step in case.steps) and not is_requantised(case),
        "any_block_size": size < 16 or size.bit_count() > 1,
        "strided": layout not in (None, "contiguous", "expanded"),
        "channel_stride": layout in CHANNEL_STRIDES,
        "float8_query": case.names("q_scale"),
        "shared_blocks": case.cache.prefix and case.batch > 1,
        "unmapped_blocks": case.cache.unmapped,
    }


def positions_of(case: Case, lengths: list[tuple[int, int]]) -> Problem:
    """A problem without tensors that knows which keys are in reach, for sequences of (new tokens, keys)."""
    new, keys = np.array(lengths).T
    nothing = np.zeros((0, 0, 0, 0))
    return Problem(
        **{name: case.attributes.get(name) for name in NUMBERS},  # type: ignore[arg-type]
        query=nothing,
        query_starts=np.cumsum([0, *new]),
        key_pool=Pool(nothing),
        value_pool=None,
        key_lengths=keys,
        block_table=nothing,
        query_offsets=0 * keys if case.attributes.get("top_left") else None,
        causal=is_causal(case),
        scale=1,
        alibi=nothing if case.names("alibi") else None,
    )


def _has_empty_row(problem: Problem) -> bool:
    """Such rows lie at a sequence's ends. The masks leave each query a key, if it has one within reach."""
    ends = problem.first_positions, problem.first_positions + problem.query_lengths - 1
    first, end = problem.limits(np.array(ends))
    return bool(
        ((np.maximum(first, 0) >= np.minimum(end, problem.key_lengths)) & (problem.query_lengths > 0)).any()
    )


def idle_settings(case: Case) -> list[At]:
    found = [*given(case, "a kernel has a pool instead", "cache.capacity", "cache.shared")]
    if case.attributes.get("do_rotary") != 1:
        found += given(
            case,
            "it needs the attribute do_rotary: 1",
            "heads.rotary",
            *(f"attributes.{n}" for n in ROTARY[1:]),
        )
    if not (case.names("mask") or case.names("bias")):
        found += given(case, "it needs a mask or a bias", "attributes.broadcast")
    if is_causal(case):
        found += given(case, "it needs the attribute causal: 0", "attributes.window_right")
    if not case.cache.dtype:
        found += given(case, "it needs a quantised cache, which cache.dtype gives", "cache.scales")
    return found
