"""What a provider's traits add to the lowering of any operator."""

from dataclasses import replace

from gqa_references import Solution
from gqa_references.arithmetic import KINDS
from gqa_references.problem import Lowering

from ..judge.expected import Expectations
from .solved import expected_of

# The traits that matter in every case
EVERYWHERE = frozenset({"returns_lse", "merges", "contrib_float32_logits", *KINDS})


def with_traits(lowering: Lowering[Expectations], traits: frozenset[str]) -> Lowering[Expectations]:
    if kinds := traits.intersection(KINDS):
        problems = tuple(replace(problem, arithmetic=kinds) for problem in lowering.problems)
        lowering = replace(lowering, problems=problems)
    return _with_lse(lowering, "merges" in traits) if "returns_lse" in traits else lowering


def _with_lse(lowering: Lowering[Expectations], merges: bool) -> Lowering[Expectations]:
    first, *others = lowering.problems

    def outputs(*solutions: Solution) -> Expectations:
        assert solutions[0].lse
        lse = expected_of("lse", first, solutions[0].lse, "float32", merges)
        return lowering.outputs(*solutions) | {"lse": lse}

    return Lowering((replace(first, lse=True), *others), outputs)
