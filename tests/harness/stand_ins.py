"""Providers that run in this process: the reference, with whatever a test does to its outputs."""

from pathlib import Path

import yaml

from gqa_harness.case_files.abilities import EVERYTHING
from gqa_harness.case_files.entry import Entry
from gqa_harness.cases.schema import Case
from gqa_harness.jobs.build import build
from gqa_harness.judge.outcome import Ran, Stopped
from gqa_harness.operators.base import exact_outputs


def entry_of(settings, path=Path("mine.yaml")):
    return Entry.of(Case.model_validate(yaml.safe_load(f"{{id: mine, {settings}}}")), path)


def job_of(task):
    return build(task.case, task.call, task.shapes)


class StandIn:
    """`act` gets the job and the right outputs, which are none if the step is invalid."""

    name = family = "stand-in"
    pinned_backend, abilities = None, EVERYTHING

    def __init__(self, act=lambda job, outputs: Ran(outputs), traits=()):
        self.act, self.traits = act, frozenset(traits)

    def run(self, task):
        job = job_of(task)
        valid = all(output.shape is not None for output in job.outputs.values())
        return self.act(job, exact_outputs(job.call.expected()) if valid else {})


def refuse(job, outputs):
    raise Stopped("refused", "not here")
