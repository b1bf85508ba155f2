"""What a declaration covers: which cases a kernel can take, and on which features they test it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gqa_references import Problem

from ...case_files.abilities import Abilities
from ...features import ALWAYS, FEATURES, NEVER, QUANTISED, REQUIRED, SUPPLIED, declaration_of
from ...operators import OPERATORS
from ...operators.kernel.problem import KernelProblem

Declared = frozenset[str]


def handles_cells(declared: Declared) -> bool:
    """The harness dequantises only for a function that knows nothing of how a cache is stored."""
    return not declared.isdisjoint({"append", *QUANTISED})


def _brings(declared: Declared, feature: str) -> bool:
    row = FEATURES[feature]
    return row.to_a_kernel == ALWAYS or not declared.isdisjoint((declaration_of(feature), *row.by))


def _undeclared(feature: str) -> str:
    row = FEATURES[feature]
    name = row.by[0] if row.declares is None and row.by else declaration_of(feature)
    return f"the kernel does not declare {name}"


def _spelled(names: Sequence[str]) -> str:
    return "case " + " and ".join(
        f"without {name[1:]}" if name[0] == "-" else f"with {name}" for name in names
    )


def abilities_of(
    declared: Declared, limits: Mapping[str, Sequence[Any]], without: Sequence[Sequence[str]]
) -> Abilities:
    if "block_sizes" in limits:
        declared |= {"any_block_size"}  # the limit decides
    # The harness cannot do a part of this work, where the kernel does the rest.
    its_own = {*(QUANTISED if handles_cells(declared) else ()), *["rotary_offset"] * ("rotary" in declared)}
    rest = {name: row.to_a_kernel for name, row in FEATURES.items() if not _brings(declared, name)}
    lacks = {(name,): f"no kernel is given {FEATURES[name].means}" for name in rest if rest[name] == NEVER}
    lacks |= {(name,): _undeclared(name) for name in rest if rest[name] == REQUIRED or name in its_own}
    sets = {frozenset(names): why for names, why in lacks.items()}
    sets |= {frozenset({"kernel", name}): _undeclared(name) for name in sorted(QUANTISED - declared)}
    sets |= {frozenset(names): f"the kernel declares that it takes no {_spelled(names)}" for names in without}
    if not {"broadcast", "batch"} <= declared or "varlen" in declared:
        sets[frozenset({"broadcast", "dbias"})] = "the kernel does not declare broadcast and batch"
    if "finite_padding" in declared:
        sets[frozenset({"nan_padding"})] = "the kernel declares finite_padding"
    return Abilities(
        sets,
        limits,
        supplied=frozenset(name for name in rest.keys() - its_own if rest[name] == SUPPLIED),
        operators=frozenset(name for name, operator in OPERATORS.items() if operator.kernels_only),
    )


def unfit(problem: Problem, declared: Declared) -> str | None:
    """Why the kernel cannot take one step. A case's features tell most of this beforehand."""
    for name, row in FEATURES.items():
        asked = row.to_a_kernel == REQUIRED and not (name == "mask" and mask_as(problem, declared) != "mask")
        if asked and not _brings(declared, name) and row.used and row.used(problem):
            return _undeclared(name)
    if not {"paged", "unmapped_blocks"} <= declared and _sees_unmapped_keys(problem):
        return "the kernel does not declare paged and unmapped_blocks"
    placed = not declared.isdisjoint(("query_offsets", "top_left", "empty_rows"))
    if not placed and (problem.query_lengths > problem.key_lengths).any():
        return "a kernel is promised that the new tokens are among the keys"
    if "top_left" in declared and problem.starts_elsewhere(0):
        return "the kernel declares top_left, and the first query is not at the first key"
    if (
        "append" in declared
        and problem.slots is not None
        and len(problem.slots) not in (0, len(problem.query))
    ):
        return "a kernel that appends is promised one new key for each query"
    pools = filter(None, (problem.key_pool, problem.value_pool))
    if "finite_padding" in declared and not all(np.isfinite(pool.cells).all() for pool in pools):
        return "the kernel declares finite_padding, and the cache holds NaN or infinity"
    return None


def mask_as(problem: Problem, declared: Declared) -> str:
    """The argument in which the mask goes: `mask`, `tree_mask` or `key_indices`."""
    own = problem.mask_from if isinstance(problem, KernelProblem) else "mask"
    return own if own in declared else "mask"


def _sees_unmapped_keys(problem: Problem) -> bool:
    for sequence in np.flatnonzero(problem.query_lengths).tolist():
        span, rows = problem.key_span(sequence), problem.block_size
        if span and (problem.block_table[sequence, span[0] // rows : span[-1] // rows + 1] < 0).any():
            return True
    return False
