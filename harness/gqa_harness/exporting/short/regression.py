"""One step as a pytest test with nothing of ours in it, for a pull request upstream."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ... import writing
from ...fuzzing.shrink import Attempt
from ...judge.expected import Expected
from ...judge.noise import figures
from ...judge.numbers import Array, decode
from ...providers.hosted import Hosted
from ...providers.kernels.provider import KernelProvider
from ...trials.prepared_step import PreparedStep
from ...worker.wire import Tensor
from ..kernel_calls import calls_of
from . import calls, script
from .claims import AXES, NotShort, noise_factors, places_of
from .drivers import DRIVERS
from .python_source import WIDTH, spell

FIRST_LINE = f"# A regression test of attention, against float64 values. ({writing.SEAL})"
MAX_CHARACTERS = 2**21


def path_of(case_id: str, folder: Path) -> Path:
    return folder / f"test_{re.sub('[^a-zA-Z0-9]+', '_', case_id).strip('_')[:120]}.py"


def claim(path: Path) -> None:
    writing.claim([path], writing.sealed_under(FIRST_LINE), "-o")


def write(provider: Hosted, attempt: Attempt, path: Path) -> None:
    """Of the last step that ran. It is written once it has been seen to agree with the verdict."""
    assert attempt.step
    troubles = []
    for source, checks in _drafts(provider, attempt.step, attempt.failed):
        body = [*source, "", "", f"def {path.stem}():", *(f"    {line}" for line in checks), ""]
        library = [name for name in (*script.LIBRARY, "pytest") if any(f"{name}." in line for line in body)]
        head = [FIRST_LINE]
        head += [*(f"import {name}" for name in library), "import numpy as np"]
        text = writing.sealed("\n".join([*head, *(line for line in body if line not in head)]))
        if len(text) > MAX_CHARACTERS:
            raise NotShort(
                f"its tensors take {len(text):,} characters, and a test may have {MAX_CHARACTERS:,}"
            )
        with tempfile.TemporaryDirectory() as folder:
            pytest = "-m", "pytest", "-q", "--noconftest", "--rootdir", folder, "-c", f"{folder}/pytest.ini"
            Path(folder, "pytest.ini").touch()
            done = script.execute(provider, text, path.name, pytest)
        # Status 1 is a failed test, and a negative one a crash. Others mean that it did not run.
        asserted = "AssertionError" in done.stdout or not attempt.result.worst
        if (
            (done.returncode < 0 or (done.returncode == 1 and asserted))
            if attempt.failed
            else not done.returncode
        ):
            return writing.replace(path, text)
        troubles += [f"status {done.returncode}, {done.stdout.strip()[-300:]}"]
    raise NotShort(f"the test was run, and does not agree with the verdict ({troubles[0]})")


def _drafts(provider: Hosted, step: PreparedStep, failed: bool) -> Iterator[tuple[list[str], list[str]]]:
    """Lines that define `run()`, and the body of the test."""
    if isinstance(provider, KernelProvider):
        every = list(calls_of(provider, step))
        request = calls.failing_call(provider, step)[0] if failed else every[-1][0]
        expected = next(due for each, due in every if _same(each.feeds, request.feeds))
        sources = [calls.source(provider, request, WIDTH)]
    else:
        expected = {} if step.invalid else step.expected
        sources = [
            script.of_model(step.job, [], each, WIDTH)
            for each in DRIVERS[provider.runtime](provider, step.job)
        ]
    if step.invalid:
        checks = [
            f"with pytest.raises(Exception) as raised:  # {' '.join(step.invalid.split())}",
            "    run()",
        ]
        checks += ["assert not raised.errisinstance((ImportError, NameError, AttributeError)), 'no refusal'"]
    else:
        checks = [
            "outputs = run()",
            *(line for name, each in expected.items() for line in _checks(name, each)),
        ]
    return ((source, checks) for source in sources)


def _same(feeds: dict[str, Tensor], others: dict[str, Tensor]) -> bool:
    return all(np.array_equal(feed.data, others[name].data) for name, feed in feeds.items())


def _checks(name: str, expected: Expected) -> Iterator[str]:
    """Each specified element lies within its bound, and the errors within their noise."""
    places = places_of(expected)
    parts = [(places[expected.address], np.asarray(expected.values), np.asarray(expected.bound))]
    if expected.kept is not None and expected.stored is not None:
        old = decode(expected.by_row(expected.stored)[expected.kept])
        parts.append((places[expected.kept], old, np.zeros(old.shape)))
    at, values, bound = (np.concatenate([x.ravel() for x in column]) for column in zip(*parts, strict=True))
    yield f"seen = np.array(outputs[{name!r}].tolist(), float).ravel()"
    if expected.dtype == "uint8":  # two int4 codes in each byte
        yield "seen = np.stack([seen % 16, seen // 16], -1).ravel() - 8"
        at = (2 * at[:, None] + [0, 1]).ravel()
    if not np.array_equal(at, np.arange(len(at))) or len(at) < np.prod(expected.shape):
        yield f"seen = seen[np.cumsum({spell(np.diff(at, prepend=0))})]  # the elements that are specified"
    exact = np.float32 if expected.dtype.endswith("16") else np.float64
    yield f"expected = {spell(values.astype(exact))}"
    yield f"bound = {spell(np.nextafter(bound.astype(np.float32), np.inf))}  # what rounding may add"
    yield f"assert ((seen == expected) | (abs(seen - expected) <= bound) | np.isinf(bound)).all(), {name!r}"
    if expected.noise is not None and np.size(expected.values):
        yield from _noise_checks(name, np.asarray(expected.values), np.asarray(expected.noise))


def _noise_checks(name: str, values: Array, noise: Array) -> Iterator[str]:
    """The tests of judge/noise.py, each as factors on a sum for each row and head."""
    yield f"due = expected.astype(float).reshape{values.shape}"
    yield "error = np.where(np.isinf(bound) | (seen == expected), 0, seen - expected).reshape(due.shape)"
    yield "size, bias = (error * error).sum(axis=2), (error * np.nan_to_num(due)).sum(axis=2)"
    with np.errstate(all="ignore"):
        for figure in figures(np.zeros(values.shape), values, noise):
            axes, factors = AXES[figure.scope], noise_factors(figure, values, noise)
            total, rule = ("bias", "bias") if figure.bias else ("size", "error")
            yield f"factors = {spell(np.nan_to_num(factors))}"
            words = f"the {rule} of a {figure.scope} of {name} is more than rounding noise"
            yield f"assert (abs((factors * {total}).sum({axes})) <= 1).all(), {words!r}"
