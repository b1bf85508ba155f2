"""The end of a short script: the one thing that it checks, and prints as seen and expected."""

import math
import re
import textwrap
from dataclasses import dataclass

import numpy as np

from ...judge.compare import Rows
from ...judge.expected import Expected
from ...judge.explain import Explanation
from ...judge.noise import Figure, bias_weights
from ...judge.numbers import Array
from ...judge.outcome import Ran, Stopped
from ...judge.verdict import Demand, Judgement
from .python_source import number, spell

AXES = {"row": (), "head": (0,), "tensor": (0, 1)}  # that a test of the noise sums over


class NotShort(Exception):
    """No short script can show the failure."""


@dataclass(frozen=True)
class Claim:
    source: str
    rule: str  # what is broken, for the bug report
    proof: str = "seen"  # a run that prints this has met the fault, and not some other trouble

    def lines(self) -> list[str]:
        return textwrap.dedent(self.source).strip().splitlines()


def claim_of(demand: Demand, outcome: Ran | Stopped, judgement: Judgement) -> Claim:
    if isinstance(outcome, Stopped):
        name = str(outcome).partition(" is ")[0].removeprefix("its ")  # some workers check the shapes
        if outcome.verdict == "wrong" and not demand.invalid and name in demand.expected():
            return _wrong_shape(name, demand.expected()[name].shape)
        return _stopped(outcome, demand.invalid)
    if demand.invalid:
        return _accepted(demand.invalid)
    if judgement.explanations:
        return _wrong_value(judgement.explanations[0])
    for name, expected in demand.expected().items():
        if name in outcome.outputs and outcome.outputs[name].shape != expected.shape:
            return _wrong_shape(name, expected.shape)
    raise NotShort("its values are right, and only the full script has guard bands and checks the inputs")


def _plainest(explanation: Explanation) -> tuple[int, ...]:
    """The wrong cell with the largest error. Among NaNs, one that leftover zeros would not get right."""
    rows, wrong = explanation.rows, np.nonzero(explanation.ratios > 1)
    with np.errstate(invalid="ignore"):
        error = np.nan_to_num(np.abs(rows.actual[wrong] - rows.expected[wrong]), nan=np.inf)
    index = np.lexsort((np.abs(rows.expected[wrong]), error))[-1]
    return tuple(int(axis[index]) for axis in wrong)


def _wrong_value(explanation: Explanation) -> Claim:
    rows, tensor = explanation.rows, explanation.rows.tensor
    if rows.failed:
        return _noisy(rows)
    row, head, column = at = _plainest(explanation)
    halves = tensor.dtype == "uint8"  # two int4 codes in each byte
    place = places_of(tensor)[
        (*(axis[row] for axis in rows.address), head, column // 2 if halves else column)
    ]
    index = [int(each) for each in np.unravel_index(place, tensor.shape)]
    element = f"run()[{rows.name!r}]{index}"
    seen = f"(int({element}) >> {4 * (column % 2)} & 15) - 8" if halves else f"float({element})"
    expected, bound = float(rows.expected[at]), float(rows.bound[at])
    rule = "must keep the value that it had" if rows.kept else "must lie within rounding of its exact value"
    return Claim(
        f"""
        seen = {seen}
        expected, bound = {number(expected)}, {number(bound)}  # the exact value, and what rounding may add
        print({f"{rows.name}{index}:"!r}, f'seen {{seen:.7g}}, expected {{expected:.7g}}')
        sys.exit(0 if seen == expected or abs(seen - expected) <= bound else 1)
        """,
        f"`{rows.name}{index}` {rule}.",
    )


def places_of(tensor: Expected) -> Array:
    """Each element's index in the flattened tensor, by row."""
    return tensor.by_row(np.arange(np.prod(tensor.shape)).reshape(tensor.shape))


def noise_factors(figure: Figure, values: Array, noise: Array) -> Array:
    """A test of judge/noise.py, as a factor for each row and head on its squared error, or on its bias."""
    axes, allowed = AXES[figure.scope], np.asarray(figure.allowed)
    with np.errstate(all="ignore"):
        if not figure.bias:
            return np.asarray(1 / allowed / math.prod(values.shape[axis] for axis in axes))
        weights = bias_weights(noise)
        return np.asarray(weights / (weights * np.vecdot(values, values)).sum(axes) / allowed)


def _noisy(rows: Rows) -> Claim:
    """No one value is out of bounds, so the script repeats the failed test on its row, head or tensor."""
    figure, noise = rows.failed[0], np.asarray(rows.tensor.noise)
    ratios = np.asarray(figure.ratios)
    group = np.broadcast_to(np.arange(ratios.size).reshape(ratios.shape), noise.shape[:2]) == ratios.argmax()
    values = np.asarray(rows.expected)
    due, factors = values[group], noise_factors(figure, values, noise)[group]
    if figure.bias:
        what, ratio = "bias", "abs(factors @ (error * expected).sum(axis=1))"
    else:
        what, ratio = "error", "np.sqrt(factors @ (error * error).sum(axis=1))"
    exact = np.float32 if rows.tensor.dtype.endswith("16") else np.float64
    places = places_of(rows.tensor)[rows.address][group]
    return Claim(
        f"""
        places = {spell(places[:, 0])}[:, None] + {spell(places[0] - places[0, 0])}
        expected = {spell(due.astype(exact))}
        factors = {spell(factors)}  # from the rounding noise of each row
        error = np.array(run()[{rows.name!r}].tolist(), float).ravel()[places] - expected
        ratio = {ratio}
        print({f"{what} of {rows.name} over its limit:"!r}, f'seen {{ratio:.3g}}, expected 1 at most')
        sys.exit(0 if ratio <= 1 else 1)
        """,
        f"The {what} of `{rows.name}` must be no more than rounding noise.",
    )


def _wrong_shape(name: str, shape: tuple[int, ...]) -> Claim:
    return Claim(
        f"""
        seen, expected = tuple(run()[{name!r}].shape), {tuple(map(int, shape))}
        print({f"shape of {name}:"!r}, f'seen {{seen}}, expected {{expected}}')
        sys.exit(0 if seen == expected else 1)
        """,
        f"`{name}` must have the shape {list(map(int, shape))}.",
    )


def _accepted(invalid: str) -> Claim:
    return Claim(
        f"""
        try:
            run()
        except Exception as error:
            print('refused, as expected:', error)
            sys.exit(0)
        print({f"seen: it ran; expected: a refusal, since {invalid}"!r})
        sys.exit(1)
        """,
        f"The input must be refused, since {invalid}.",
    )


def _stopped(stop: Stopped, invalid: str) -> Claim:
    due = "a clean refusal" if invalid else "a result"
    rule = (
        f"The input must be refused cleanly, since {invalid}."
        if invalid
        else "The input is valid, and must run."
    )
    if stop.verdict == "timeout":
        raise NotShort("it hangs, and only the full script can stop it")
    if re.match("the worker (died|exited)", str(stop)):
        return Claim(
            f"""
            if sys.argv[1:]:  # the child, which may die
                with contextlib.suppress(Exception): run()
                sys.exit(0)
            status = subprocess.run([sys.executable, __file__, 'child']).returncode
            print(f'seen: exit status {{status}}; expected: {due}, and status 0')
            sys.exit(1 if status else 0)
            """,
            rule,
        )
    # The last run of words, which leaves out the sizes, addresses and node names that may differ
    words = re.findall(r"[A-Za-z_][A-Za-z_ ]{8,}[a-z]", str(stop).partition("\n")[0]) or [str(stop)[-30:]]
    return Claim(
        f"""
        try:
            run()
        except Exception as error:
            print(f'seen: {{error.__cause__ or error}}\\nexpected: {due}')
            sys.exit({f"1 if {words[-1]!r} in str(error) else 0" if invalid else "1"})
        print('it ran')
        """,
        rule,
        proof=words[-1],
    )
