"""Refusing tensors on which a pass would prove nothing."""

from dataclasses import replace

import numpy as np

from gqa_references import Problem, arithmetic, engines
from gqa_references.problem import Array

from ..diagnosing.dullness import MEAN, Dullness, EvenWeights, dull_gradient
from ..judge.compare import head_ratios
from ..judge.expected import Expectations, Expected

CLEARLY = 1.5  # times the limit of a row, which is a little higher among many rows


def refuse_dull(problem: Problem, right: Expected, empty: Array, engine: str) -> None:
    """`empty` marks the (token, head) rows that see no key."""
    __tracebackhide__ = True
    if empty.all() or _last_token_tells(problem, right, engine):
        return
    if not (right.values != 0).any():
        raise ValueError("the true output is all zeros, so this proves nothing: give v other numbers")
    if not (dull := _found(problem, right, engine)):
        return
    declared = arithmetic.in_effect(problem)
    strictest = arithmetic.in_effect(replace(problem, arithmetic=arithmetic.STRICTER))
    for kinds in dict.fromkeys(each for each in (declared & strictest, strictest) if each != declared):
        output = engines.Keeping(engine).run(replace(problem, arithmetic=kinds, dout=None)).output
        if not _found(problem, replace(right, bound=output.bound, noise=output.noise), engine):
            raise ValueError(
                f"{dull} would pass too, so this proves nothing. If your code is that exact, give "
                f"arithmetic={next(iter(kinds), ())!r}. If not, use smaller logits or fewer keys"
            )
    advice = "logits of a few units, which differ from key to key" if MEAN in dull else "smaller logits"
    raise ValueError(
        f"{dull} would pass too, so this proves nothing. Use {advice}, and values of about 1 around 0; "
        "gqa_harness.testing.make_inputs gives such tensors"
    )


def refuse_dull_gradients(problem: Problem, right: Expectations) -> None:
    __tracebackhide__ = True
    if problem.dout is None:
        return
    if not any((right[name].values != 0).any() for name in problem.gradients):
        raise ValueError("the true gradients are all zeros, so this proves nothing: give dout other numbers")
    if dull := dull_gradient(right):
        strictest = arithmetic.in_effect(replace(problem, arithmetic=arithmetic.STRICTER))
        advice = (
            "Give arithmetic='float32_logits' if your code is that exact, or u"
            if strictest - problem.arithmetic
            else "U"
        )
        raise ValueError(
            f"{dull} would pass too, so this proves nothing. {advice}se logits of a few units, "
            "values around 0, and a normal dout of about 1"
        )


def _found(problem: Problem, right: Expected, engine: str) -> str:
    dullness = Dullness()
    dullness.add(problem, right, lambda: EvenWeights(engine).run(problem).output.expected)
    return dullness.found()


def _last_token_tells(problem: Problem, right: Expected, engine: str) -> bool:
    """Nearly always one token clears every head, at a small share of the cost."""
    token, sequence = len(problem.query) - 1, np.flatnonzero(problem.query_lengths)[-1:]
    last = replace(
        problem,
        query=problem.query[token:],
        query_starts=np.arange(2),
        key_lengths=problem.key_lengths[sequence],
        block_table=problem.block_table[sequence],
        query_offsets=(problem.first_positions + problem.query_lengths - 1)[sequence],
        mask_rows=None if problem.mask_rows is None else problem.mask_rows[token:],
        lse=False,
        dout=None,
    )
    mean, own = (
        np.asarray(EvenWeights(engine).run(last).output.expected),
        right.part(lambda x: np.asarray(x[token:])),
    )
    return all((head_ratios(own, dull, ("row",)) > CLEARLY).all() for dull in (0 * mean, mean))
