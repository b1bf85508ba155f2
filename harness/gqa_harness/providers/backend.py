"""`backend:MODULE`: any module with the `onnx.backend` interface."""

import sys
from pathlib import Path
from typing import Any

from ..cases.features import TRAITS
from ..errors import UserError
from . import ort_cpu
from .choice import Choice
from .hosted import Hosted


class Backend(Hosted):
    def started(self, reply: dict[str, Any]) -> None:
        if reply["traits"] is not None:
            self.traits = frozenset(reply["traits"])
        if unknown := sorted(self.traits - TRAITS.keys()):
            self.close()
            raise UserError(f"{self.name}: unknown TRAITS {unknown}. The traits are: {', '.join(TRAITS)}.")

    def release(self) -> str | None:
        return self._identity.versions.get("onnxruntime") if self._identity else None


def import_path() -> list[str]:
    """Where a user's module is looked for."""
    return [str(Path.cwd()), *map(str, sys.path)]


def create(choice: Choice) -> Hosted:
    return Backend(
        choice,
        family="backend",
        runtime="backend",
        remedy="The module must be in the current folder or on PYTHONPATH, and define prepare(model).",
        config={"module": choice.variant, "path": import_path()},
        traits=ort_cpu.TRAITS | {"own_wording"},
        gaps=ort_cpu.GAPS,  # many backends wrap that provider, and pass its refusals on
    )
