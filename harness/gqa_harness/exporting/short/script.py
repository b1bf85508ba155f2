"""From a failing step to a short script that has been seen to fail."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import CaseError
from ...fuzzing.shrink import Attempt
from ...jobs.job import Job
from ...judge.outcome import Ran, Stopped
from ...judge.verdict import Judge, Unjudgeable
from ...providers.hosted import Hosted
from ...providers.kernels.provider import KernelProvider
from ...trials.prepared_step import PreparedStep
from ...trials.symptoms import Failure
from ...writing import SEAL, sealed
from . import calls, python_source
from .claims import Claim, NotShort, claim_of
from .drivers import DRIVERS, Driver
from .python_source import Drawn

MAX_LINES = 60
MAX_CHARACTERS = 60_000  # a GitHub issue holds 65,536
FIRST_LINE = f"# Prints what is seen and expected. Exits with 1 while the fault is there. ({SEAL})"
# Python's own status for a traceback is 1, as after an import that fails.
ON_ERROR = "sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(125)  # nothing was shown"
LIBRARY = [
    "base64",
    "contextlib",
    "importlib",
    "json",
    "os",
    "shutil",
    "subprocess",
    "sys",
    "tempfile",
    "zlib",
]


@dataclass(frozen=True)
class Script:
    text: str
    printed: str
    claim: Claim
    failure: Failure


def short_script(provider: Hosted, attempt: Attempt) -> Script:
    """Raises NotShort."""
    assert attempt.step
    failure = alone(provider, attempt.step)
    if not failure or failure.judgement.verdict != attempt.result.verdict:
        raise NotShort("its failing step does not fail alone, in a new session")
    sources: list[Callable[[int], list[str]]]  # each defines `run()`, in lines of some width
    if isinstance(provider, KernelProvider):
        request, claim = calls.failing_call(provider, failure.step)
        sources = [partial(calls.source, provider, request)]
    else:
        failure, drawn = _with_drawn_inputs(provider, failure)
        claim, job = claim_of(failure.step.demand(), failure.outcome, failure.judgement), failure.step.job
        sources = [partial(of_model, job, drawn, each) for each in DRIVERS[provider.runtime](provider, job)]
    troubles = []
    for source in sources:
        text = _assemble(source(python_source.WIDTH), claim)
        if text.count("\n") > MAX_LINES:
            text = _assemble(source(MAX_CHARACTERS), claim)
        if len(text) > MAX_CHARACTERS:
            raise NotShort(f"its inputs cannot be made small, and take {len(text):,} characters")
        if (count := text.count("\n")) > MAX_LINES:
            raise NotShort(f"it would have {count} lines")
        done = execute(provider, text)
        if done.returncode == 1 and "seen" in done.stdout and claim.proof in done.stdout:
            return Script(text, done.stdout.strip(), claim, failure)
        troubles += [f"status {done.returncode}, {(done.stdout.strip() or done.stderr.strip())[-300:]}"]
    raise NotShort(f"the script was run, and does not show the fault ({troubles[0]})")


def alone(provider: Hosted, step: PreparedStep) -> Failure | None:
    """How a step fails with no step before it, if it does."""
    outcome: Ran | Stopped
    try:
        outcome = provider.run(replace(step.task, first=True))
    except Stopped as stopped:
        outcome = stopped
    judge = Judge("own_wording" in provider.traits, provider.pinned_backend)
    with np.errstate(invalid="ignore"):
        return None if judge.add(step.demand(), outcome) else Failure(judge.conclude(), step, None, outcome)


def _kind(failure: Failure) -> tuple[object, ...]:
    judgement = failure.judgement
    said = re.sub(r"[\d,]+", "#", judgement.message.partition("\n")[0])
    finite = all(np.isfinite(each.rows.actual).all() for each in judgement.explanations)
    return judgement.verdict, judgement.backends, failure.step.invalid, said, finite


def _with_drawn_inputs(provider: Hosted, failure: Failure) -> tuple[Failure, list[Drawn]]:
    """Puts random numbers in place of each large input, if the step then fails in the same way."""
    drawn = []
    for seed, (name, tensor) in enumerate(failure.step.call.inputs.items()):
        for stand_in in python_source.stand_ins(tensor, seed):
            old = failure.step
            call = replace(old.call, inputs={**old.call.inputs, name: stand_in.tensor})
            try:
                again = alone(
                    provider, PreparedStep(call, old.inputs, old.task.features, old.index, old.reference)
                )
            except (CaseError, Unjudgeable):
                continue
            if again and _kind(again) == _kind(failure):
                failure = again
                drawn.append(stand_in)
                break
    return failure, drawn


def of_model(job: Job, drawn: list[Drawn], driver: Driver, width: int) -> list[str]:
    model = python_source.model_and_feeds(job.model, job.feeds, drawn, width)
    code = "\n".join([*model, driver.body])
    return [
        *(["import onnx"] if "onnx.save" in code else []),
        f"from onnx import TensorProto, helper{', numpy_helper' if 'numpy_helper.' in code else ''}",
        *driver.imports.splitlines(),
        "",
        *model,
        "names = [each.name for each in outputs]",
        "",
        *driver.lines(),
    ]


def _assemble(source: list[str], claim: Claim) -> str:
    lines = [ON_ERROR, *source, "", *claim.lines()]
    if len(lines) > MAX_LINES - 3:
        lines = list(filter(None, lines))
    library = [name for name in LIBRARY if any(f"{name}." in line for line in lines)]
    in_head = {ON_ERROR, *(f"import {name}" for name in (*library, "numpy as np"))}
    head = [FIRST_LINE, f"import {', '.join(library)}", ON_ERROR, "import numpy as np"]
    return sealed("\n".join([*head, *(line for line in lines if line not in in_head), ""]))


def execute(
    provider: Hosted, text: str, name: str = "short.py", before: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    """With the provider's own release first on the path, and otherwise as the user would run it."""
    client = provider.client
    path = [*client.path, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, **client.environment, "PYTHONPATH": os.pathsep.join(path)}
    environment |= {"PYTHONUTF8": "1", "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, name)).write_text(text, encoding="utf-8")
        try:
            return subprocess.run(
                [client.python[0], *before, script],
                env=environment,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=max(client.timeout, 120),
            )
        except subprocess.TimeoutExpired:
            raise NotShort("the script was run, and did not end") from None
