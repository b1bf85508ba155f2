"""Naming a wrong result by the seeded fault that gives the same one. docs/diagnosis.md has the rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import GRADIENTS, Array, Problem

from .. import oracle
from ..faults import FAULTS
from ..faults.fault import Fault, Sample
from ..judge.compare import Rows, compare
from ..judge.expected import Expectations
from ..operators.base import Call
from . import backward, shapes
from .matching import Evidence, misfit
from .precision import Attempt, less_exact
from .screen import Screen

MATCHES = "matches the reference with "
MAX_NAMED = 3
WHOLE_WORK = 1e8  # multiplications in Q times K, up to which a match must hold in every value
TOKENS, HEADS = 24, 4  # beyond that, in half a sample of the worst, and half that are spread over all
# A match stands apart from another whose distance is more than so many times its own, plus the floor.
APART, FLOOR = 2, 0.02
NEARER = 0.7  # in a row that only its noise shows to be wrong, a match leaves less than this of the error


@dataclass(frozen=True)
class Match:
    fault: Fault
    distance: float
    loose: bool = False  # it leaves cache rows unspecified that the truth has, as stale lengths do


def diagnose_call(
    features: frozenset[str],
    call: Call,
    before: Call | None,
    right: Expectations,
    outputs: Mapping[str, Array],
) -> str:
    problem = call.lower().problems[0]
    return diagnose(features, problem, lambda fault, at: fault.attempt(call, before, at), right, outputs)


@np.errstate(all="ignore")
def diagnose(
    features: frozenset[str],
    problem: Problem,
    attempt: Attempt,
    right: Expectations,
    outputs: Mapping[str, Array],
) -> str:
    """Empty if there is nothing to say. `attempt` gives the reference with a fault."""
    if not (wrong := compare(right, outputs).wrong):
        return ""
    if all(rows.tensor.role == "gradient" for rows in wrong):
        return _of_gradients(features, problem, attempt, right, outputs, wrong)
    # A wrong output explains any gradients, so the rest is of the forward pass alone.
    right, problem = (
        {name: x for name, x in right.items() if x.role != "gradient"},
        replace(problem, dout=None),
    )
    wrong = [rows for rows in wrong if rows.name in right]
    features = features - {"backward"} | {"lse"} & right.keys()  # a kernel may return it in any case
    faults = [fault for fault in FAULTS if fault.applies(features)]
    ratios, values, where, part = [rows.ratios() for rows in wrong], "", "", None
    for rows, own in zip(wrong, ratios, strict=True):
        if rows.tensor.role == "output":
            values = shapes.kind_of_values(rows, own > 1, outputs[rows.name])
            where, part = shapes.confinement(rows, own > 1)
            # Many faults end in zeros, NaN or infinity, so those name none, unless NaN is the fault.
            if values.endswith("unwritten") or not rows.actual.any():
                faults = []
            elif not np.isfinite(rows.actual).all():
                faults = [fault for fault in faults if "NaN" in fault.says]
    confined = part if where and all(rows.tensor.role != "cache" for rows in wrong) else None
    whole, partial = list[Match](), list[Match]()
    remedy = ""
    if faults:
        worst = _worst(problem, wrong, ratios)
        evidence = Evidence(right, outputs, _sample(problem, worst))
        # An output's rows may not be the problem's tokens, and then there is no quick look at one of them.
        by_token = worst.size and all(
            right[name].values.shape[:2] == worst.shape for name in evidence.computed
        )
        one = Sample(*np.divmod([worst.argmax()], worst.shape[1])) if by_token else None
        noisy = any(rows.failed and rows.tensor.role == "output" for rows in wrong)
        remedy = less_exact(problem, attempt, outputs, *filter(None, [one, evidence.sample]))
        for fault in _screened(faults, problem, attempt, right, outputs, one, noisy) if one else faults:
            if faulty := attempt(fault, evidence.sample):
                whole += _match(fault, faulty, evidence, wrong)
                if confined is not None and (distance := evidence.distance(faulty, confined)) <= 1:
                    partial.append(Match(fault, distance))
    numbers = [rows.actual[own > 1] for rows, own in zip(wrong, ratios, strict=True)]
    single = all((each == numbers[0][0]).all() for each in numbers)
    there = _named(partial, single)
    said = _named(whole, single) or "; ".join(filter(None, [where, f"there it {there}" if there else values]))
    return "\n".join(filter(None, [said, remedy]))


def _of_gradients(
    features: frozenset[str],
    problem: Problem,
    attempt: Attempt,
    right: Expectations,
    outputs: Mapping[str, Array],
    wrong: list[Rows],
) -> str:
    others = ", ".join(
        name
        for name in right
        if name in ("out", "output", *GRADIENTS) and all(name != rows.name for rows in wrong)
    )
    lines = ["; ".join(filter(None, [backward.factors(wrong), f"these are right: {others}"]))]
    if sample := backward.sample_of(problem, wrong):
        evidence = Evidence({name: x for name, x in right.items() if x.role == "gradient"}, outputs, sample)
        named = _named([Match(*each) for each in backward.matches(features, attempt, evidence)], False)
        lines = [named or lines[0], less_exact(problem, attempt, outputs, sample)]
    return "\n".join(filter(None, lines))


def _worst(problem: Problem, wrong: list[Rows], ratios: list[Array]) -> Array:
    """For each token and head, the worst error over its bound. Where all are right, the last token leads."""
    worst = np.zeros(problem.query.shape[:2])
    for rows, own in zip(wrong, ratios, strict=True):
        if rows.tensor.role != "cache" and own.shape[:2] == worst.shape:
            worst = np.maximum(worst, own.max(axis=2))
    worst[-1:, -1] += 1e-9
    return worst


def _sample(problem: Problem, worst: Array) -> Sample:
    if oracle.work_of(problem) <= WHOLE_WORK:
        return Sample()

    def some(ratios: Array, count: int) -> Array:
        spread = np.linspace(0, len(ratios) - 1, count // 2).astype(int)
        return np.union1d(np.argsort(-ratios, kind="stable")[: count // 2], spread)

    return Sample(some(worst.max(axis=1), TOKENS), some(worst.max(axis=0), HEADS))


def _screened(
    faults: list[Fault],
    problem: Problem,
    attempt: Attempt,
    right: Expectations,
    outputs: Mapping[str, Array],
    one: Sample,
    noisy: bool,
) -> Iterator[Fault]:
    """Those that give the output of the worst token and head, which is `noisy` if it is within its bound."""
    name, output = next((name, each) for name, each in right.items() if each.role == "output")
    assert one.tokens is not None and one.heads is not None  # noqa: PT018
    seen, due, bound = Evidence({name: output}, outputs, one).computed[name]
    screen = Screen(problem, int(one.tokens[0]), int(one.heads[0]))
    # An operator may make this token's output from another problem than its first.
    usable = screen.truth is not None and misfit(screen.truth, due, due, bound).max(initial=0) <= 1e-3
    for fault in faults:
        if usable and isinstance(fault.how, NumpyEngine):
            values = screen.output(fault.how)
        elif (faulty := attempt(fault, one)) and faulty[name].values.shape != output.values.shape:
            values = seen  # other lengths have moved the token, so the screen cannot tell
        else:
            values = one.of(faulty[name].values) if faulty else None
        if values is None or misfit(seen, values, due, bound).max(initial=0) > 1:
            continue
        if not noisy or np.linalg.norm(seen - values) < NEARER * np.linalg.norm(seen - due):
            yield fault


def _match(fault: Fault, faulty: Expectations, evidence: Evidence, wrong: list[Rows]) -> list[Match]:
    caches = [name for name, each in evidence.right.items() if each.role == "cache"]
    loose = any(faulty[name].row_count < evidence.right[name].row_count for name in caches)
    if loose and all(rows.tensor.role != "output" for rows in wrong):  # it would match too easily
        return []
    if (distance := evidence.distance(faulty)) > 1 or evidence.cache_ratio(faulty, caches) > 1:
        return []
    spoilt = [rows.name for rows in wrong if rows.tensor.role == "cache"]
    return [Match(fault, distance + evidence.cache_ratio(faulty, spoilt), loose)]


def _named(matches: list[Match], single: bool) -> str:
    """The nearest match, and each that does not stand apart from it. The plainest comes first."""
    reach = APART * min((match.distance for match in matches), default=0) + FLOOR
    near = (match for match in matches if match.distance <= reach)
    names = [each.fault.says for each in sorted(near, key=lambda each: (each.loose, not each.fault.ignores))]
    if single:  # One number is weak evidence. If two faults give it, so may a third that we do not know.
        return f"{MATCHES}{names[0]}, on a single number" if len(names) == 1 else ""
    if more := len(names[MAX_NAMED:]):
        names[MAX_NAMED:] = [f"{more} more of the seeded faults"]
    return MATCHES + ", or with ".join(names) if names else ""
