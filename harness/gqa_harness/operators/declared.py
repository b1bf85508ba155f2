"""What a provider's traits add to the lowering of any operator."""

from dataclasses import replace

from gqa_references import Solution
from gqa_references.arithmetic import KINDS
from gqa_references.problem import Lowering

from ..judge.expected import Expectations, Expected

EVERYWHERE = frozenset(
    {"returns_lse", "contrib_float32_logits", *KINDS}
)  # the traits that matter in every case


def with_traits(lowering: Lowering[Expectations], traits: frozenset[str]) -> Lowering[Expectations]:
    if kinds := traits.intersection(KINDS):
        problems = tuple(replace(problem, arithmetic=kinds) for problem in lowering.problems)
        lowering = replace(lowering, problems=problems)
    return _with_lse(lowering) if "returns_lse" in traits else lowering


def _with_lse(lowering: Lowering[Expectations]) -> Lowering[Expectations]:
    first, *others = lowering.problems

    def outputs(*solutions: Solution) -> Expectations:
        lse, heads = solutions[0].lse, first.query.shape[1]
        assert lse
        expected = Expected.computed(
            "lse",
            ("token", "head"),
            "float32",
            lse.expected,
            lse.bound,
            heads,
            True,
            first.query_starts,
            lse.noise,
        )
        return lowering.outputs(*solutions) | {"lse": expected}

    return Lowering((replace(first, lse=True), *others), outputs)
