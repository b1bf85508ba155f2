"""One case's folder: its steps as the provider took them, the script, and the script's settings."""

import hashlib
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..case_files import saving
from ..jobs.build import build
from ..judge.outcome import Stopped
from ..judge.verdict import Demand
from ..operators.base import exact_outputs
from ..providers.hosted import Hosted
from ..providers.kernels.provider import KernelProvider
from ..tensors.base import Caches
from ..trials.prepared_step import PreparedStep
from ..trials.results import CaseResult
from ..trials.runner import Trial, declined
from .folder import CASE, LIBRARY, PACKAGE, SCRIPT, library, replacing, write_settings
from .kernel_calls import calls_of
from .layout import StepFiles

# All that depends on the case is data in case.json, so no text becomes code.
SCRIPT_TEXT = f'''"""Runs the case in this folder, and judges each output against float64 values.

It needs NumPy and the runtime. {LIBRARY}/ is a copy of gqa-harness's own judge and worker.
Exit status: 0 if the case passes, 125 if the runtime does not offer what it needs, 1 if it fails.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
from {LIBRARY}.exporting.replay import main

sys.exit(main(Path(__file__).parent))
'''


def folder_name(case_id: str) -> str:
    """One harmless name on every system, and another for each id even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_]+", "-", case_id.lower())[:80].strip("-")
    if plain == case_id and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", plain):
        return plain
    return f"{plain or 'case'}-{hashlib.sha256(case_id.encode()).hexdigest()[:8]}"


@dataclass
class Export(Trial):
    """A trial that writes each step down before the provider takes it."""

    _provider: Hosted = field(init=False)
    _files: StepFiles = field(init=False)
    _last: PreparedStep | None = None
    _declined: str = ""  # why the provider cannot take the case, or a kernel one of its steps
    _to_repeat: list[PreparedStep] = field(default_factory=list)

    def step(self, index: int, caches: Caches | None, traits: frozenset[str]) -> PreparedStep:
        self._last = step = super().step(index, caches, traits)
        with self._blaming_the_case():
            demand = self.demand(step, traits)
            if isinstance(self._provider, KernelProvider):
                self._add_calls(self._provider, step, demand)
                return step
            self._files.add(self._provider.request(step.job, first=index == 0), demand)
        if self.entry.case.graph.same_as_plain:
            self._to_repeat.append(step)
        return step

    def _add_calls(self, provider: KernelProvider, step: PreparedStep, demand: Demand) -> None:
        try:
            for request, expected in () if self._declined else calls_of(provider, step):
                self._files.add(request, replace(demand, expected=expected.copy, will_repeat=False))
                self._files.steps += self._files.steps[-1:] * (provider.repeats - 1)
        except Stopped as stopped:
            self._declined = str(stopped)

    def write(self, provider: Hosted, folder: Path, run: bool) -> CaseResult | None:
        """The result, if the provider is to `run`. Steps that it does not reach get the right caches."""
        self.entry.check_size(self.memory_limit)  # before a folder is made
        self._declined = declined(
            self.entry, provider
        )  # which starts a kernel: its declaration decides the calls
        with replacing(folder) as draft:
            self._provider, self._files = provider, StepFiles(draft)
            _write_script(draft)
            result = self._take_steps(provider, run)
            saving.save([self.entry.case], draft / CASE)
            write_settings(draft, self._settings(provider))
        return result

    def _take_steps(self, provider: Hosted, run: bool) -> CaseResult | None:
        result = self.run(provider) if run else None
        step = self._last or self.step(0, None, provider.traits)
        while not step.invalid and not step.is_last:
            step = self.step(step.index + 1, step.carry(exact_outputs(step.expected)), provider.traits)
        for step in self._to_repeat:
            task, demand = step.plain_repeat()
            self._files.add(provider.request(build(task.case, task.call, task.shapes), task.first), demand)
        return result

    def _settings(self, provider: Hosted) -> dict[str, object]:
        config = dict(provider.client.config)
        return {
            "id": self.entry.case.id,
            "seed": self.seed,
            "exported_for": provider.name,
            "runtime": provider.runtime,
            "options": config.pop("options"),
            "config": config,
            # The other variables hold paths of this machine.
            "environment": {
                name: text for name, text in provider.environment.items() if name.startswith("ORT_")
            },
            "timeout": provider.client.timeout,
            "backend": provider.pinned_backend,
            "own_wording": "own_wording" in provider.traits,
            "need": self.entry.need,
            "gaps": provider.gap_patterns(self.entry.features),
            "declined": self._declined or None,
            "steps": self._files.steps,
        }


def _write_script(folder: Path) -> None:
    (folder / SCRIPT).write_text(SCRIPT_TEXT, encoding="utf-8")
    for name in library():
        (folder / LIBRARY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACKAGE / name, folder / LIBRARY / name)
