"""What a declaration covers: which cases a kernel can take, and on which features they test it."""

import numpy as np

from gqa_references import Problem
from gqa_references.problem import UNLIMITED

from ...cases.features import FEATURES, QUANTISED
from ...kernel import DTYPES
from ...operators.kernel.problem import KernelProblem

Declared = frozenset[str]

# There is nothing in such a case that a plain function could get right or wrong.
BEYOND_A_KERNEL = {
    "rejection": "the operator's input checks are no part of a kernel",
    "output_qk": "a kernel returns no logits or weights",
    "value_type": "a kernel's q, k and v have one type",
    "softmax_precision": "a kernel is not told a type for its softmax",
    "float64": "a kernel cannot declare float64",
}
# Features that the harness never supplies, each with the declarations of which a kernel needs one
REQUIRED = {
    **{name: (name,) for name in (*DTYPES, "lse", "strided", "any_block_size", "float8_query", "empty_rows")},
    "negative_offset": ("empty_rows",),
    "channel_stride": ("strided",),
    "nan_padding": ("paged",),
}
# Others that it never supplies, and that show only in the problem of a step
OF_THE_SOFTMAX = {
    "bidirectional", "window", "window_right", "query_offsets", "mask", "tree_mask", "softcap", "bias",
    "alibi", "sink", "smooth_softmax", "latent", "value_size", "lowest_mask",
}  # fmt: skip
# What every kernel is tested on, and what it is tested on if it makes one of some declarations
ALWAYS = {
    "gqa", "attention", "kernel", "is_causal", "prompt", "chunk", "decode", "no_cache", "scale", "wide_heads",
    "more_keys", "fewer_keys",
}  # fmt: skip
IMPLIED = {
    "batch": ("varlen",),
    "padding": ("batch",),
    "no_queries": ("varlen",),
    "shared_blocks": ("paged",),
    "slot_mapping": ("append",),
    **dict.fromkeys(("interleaved_rotary", "partial_rotary", "position_ids"), ("rotary",)),
    **dict.fromkeys(("per_channel_scales", "mixed_scales"), ("int8_cache", "float8_cache")),
}


def handles_cells(declared: Declared) -> bool:
    """The harness dequantises only for a function that knows nothing of how a cache is stored."""
    return not declared.isdisjoint({"append", *QUANTISED})


def supplied_features(declared: Declared) -> list[str]:
    """Those of which a pass says nothing, as the harness does the work."""
    tested = ALWAYS | declared | {name for name, by in IMPLIED.items() if declared.intersection(by)}
    declined = {*BEYOND_A_KERNEL, *REQUIRED, *OF_THE_SOFTMAX, "graph_capture"}
    declined |= QUANTISED if handles_cells(declared) else set()
    return [name for name in FEATURES if name not in tested | declined]


def declined(features: frozenset[str], declared: Declared) -> str | None:
    """Why a case with these features cannot be given to the kernel."""
    if reason := next((why for feature, why in BEYOND_A_KERNEL.items() if feature in features), None):
        return reason
    required = dict(REQUIRED)
    if handles_cells(declared) or "kernel" in features:
        required |= {name: (name,) for name in sorted(QUANTISED)}
    if "rotary" in declared:
        required["rotary_offset"] = ("rotary_offset",)
    lacking = (by for name, by in required.items() if name in features and declared.isdisjoint(by))
    return next((f"the kernel does not declare {' or '.join(by)}" for by in lacking), None)


def unfit(problem: Problem, declared: Declared) -> str | None:
    """The same for one step."""
    if lacking := _undeclared(problem, declared):
        return f"the kernel does not declare {lacking}"
    placed = not declared.isdisjoint(("query_offsets", "top_left", "empty_rows"))
    if not placed and (problem.query_lengths > problem.key_lengths).any():
        return "a kernel is promised that the new tokens are among the keys"
    if "top_left" in declared and _misaligned(problem, 0):
        return "the kernel declares top_left, and the first query is not at the first key"
    if (
        "append" in declared
        and problem.slots is not None
        and len(problem.slots) not in (0, len(problem.query))
    ):
        return "a kernel that appends is promised one new key for each query"
    if "finite_padding" in declared:
        pools = filter(None, (problem.key_pool, problem.value_pool))
        if not all(np.isfinite(pool.cells).all() for pool in pools):
            return "the kernel declares finite_padding, and the cache holds NaN or infinity"
    return None


def as_tree(problem: Problem, declared: Declared) -> bool:
    """Whether the mask goes in as `tree_mask`."""
    return "tree_mask" in declared and isinstance(problem, KernelProblem) and problem.tree


def _undeclared(problem: Problem, declared: Declared) -> str | None:
    bottom_right = problem.key_lengths - problem.query_lengths
    used = {
        "bidirectional": not problem.causal,
        "window": problem.window,
        "softcap": problem.softcap,
        "bias": problem.bias is not None,
        "sink": problem.sink is not None,
        "latent": problem.value_pool is None,
        "mask": problem.mask is not None and not as_tree(problem, declared),
        "alibi": problem.alibi is not None,
        "window_right": problem.window_right is not None and not problem.causal,
        "query_offsets": "top_left" not in declared and _misaligned(problem, bottom_right),
        "value_size": problem.value_pool and problem.value_size != problem.query.shape[2],
    }
    if not {"paged", "unmapped_blocks"} <= declared:
        used["paged and unmapped_blocks"] = _sees_unmapped_keys(problem)
    return next((feature for feature, on in used.items() if on and feature not in declared), None)


def _misaligned(problem: Problem, first_positions: object) -> bool:
    """Whether it matters where the queries are, and some are elsewhere."""
    matters = problem.reach != (UNLIMITED, UNLIMITED) or problem.alibi is not None
    return matters and bool(
        ((problem.first_positions != first_positions) & (problem.query_lengths > 0)).any()
    )


def _sees_unmapped_keys(problem: Problem) -> bool:
    for sequence in np.flatnonzero(problem.query_lengths).tolist():
        span, rows = problem.key_span(sequence), problem.block_size
        if span and (problem.block_table[sequence, span[0] // rows : span[-1] // rows + 1] < 0).any():
            return True
    return False
