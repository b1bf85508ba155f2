"""One case's folder: its steps as the provider took them, the script, and the script's settings."""

import hashlib
import json
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from gqa_references import Cache

from ..cases import catalogue
from ..errors import UserError
from ..judging.results import Result
from ..judging.runner import Trial
from ..judging.stage import Stage
from ..providers.hosted import Hosted
from ..tensors import check_size
from ..tensors.base import Caches
from . import runtimes
from .layout import Layout

SCRIPT = "reproduce.py"
OURS = ("model.onnx", "case.json", "case.yaml", SCRIPT, "test_data_set_[0-9]*", "step_[0-9]*")


def folder_name(case_id: str) -> str:
    """One harmless name on every system, and another for each id even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_]+", "-", case_id.lower())[:80].strip("-")
    if plain == case_id and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", plain):
        return plain
    return f"{plain or 'case'}-{hashlib.sha256(case_id.encode()).hexdigest()[:8]}"


@dataclass
class Export(Trial):
    """A trial that writes each step down before the provider takes it."""

    _layout: Layout = field(init=False)
    _last: Stage | None = None
    _to_repeat: list[Stage] = field(default_factory=list)

    def stage(self, index: int, caches: Caches | None, traits: frozenset[str]) -> Stage:
        self._last = stage = super().stage(index, caches, traits)
        self._layout.add(stage, stage.job)
        if self.entry.case.graph.same_as_plain:
            self._to_repeat.append(stage)
        return stage

    def write(self, provider: Hosted, folder: Path, run: bool) -> Result | None:
        """The result, if the provider is to `run`. Steps that it does not reach get the right caches."""
        check_size(self.entry, self.memory_limit)  # before an earlier export is removed
        _clear(folder)
        case = self.entry.case
        layout = self._layout = Layout(folder, case)
        (folder / SCRIPT).write_text(runtimes.script(provider), encoding="utf-8")
        (folder / "case.yaml").write_text(catalogue.dump(case), encoding="utf-8")
        result = self.run(provider) if run else None
        stage = self._last or self.stage(0, None, provider.traits)
        while not stage.invalid and stage.index + 1 < len(self.entry.plan.steps):
            right = {name: part.stored for name, part in stage.due.items() if isinstance(part, Cache)}
            stage = self.stage(stage.index + 1, stage.carry(right), provider.traits)
        for stage in self._to_repeat:
            layout.add(stage, stage.plain_job(), same_as=stage.index + 1)
        settings = {"id": case.id, "seed": self.seed, "exported_for": provider.name}
        settings |= runtimes.settings(provider, self.entry)
        (folder / "case.json").write_text(json.dumps(settings | {"steps": layout.steps}, indent=1), "utf-8")
        return result


def _clear(folder: Path) -> None:
    """Remove an earlier export, whose later steps would otherwise stay."""
    folder.mkdir(parents=True, exist_ok=True)
    found = [path for pattern in OURS for path in folder.glob(pattern)]
    if found and not (folder / SCRIPT).is_file():
        raise UserError(
            f"{found[0]} is in the way, and is no part of an earlier export; choose another folder"
        )
    for path in found:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
