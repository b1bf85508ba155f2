"""`backend:MODULE`: any module with the `onnx.backend` interface."""

from ..cases.traits import TRAITS
from ..errors import UserError
from .base import Identity
from .choice import Choice
from .hosted import Hosted


class ModuleProvider(Hosted):
    def start(self) -> Identity:
        identity = super().start()
        if self.description["traits"] is not None:
            self.traits = frozenset(self.description["traits"])
        if unknown := sorted(self.traits - TRAITS.keys()):
            self.close()
            raise UserError(f"{self.name}: unknown TRAITS {unknown}. The traits are: {', '.join(TRAITS)}.")
        return identity


def create(choice: Choice) -> Hosted:
    return ModuleProvider(
        choice,
        family="backend",
        runtime="onnx_module",
        remedy="The module must be in the current folder or on PYTHONPATH, and define prepare(model).",
        config={"module": choice.variant},
        traits=frozenset({"checks_values", "own_wording"}),
    )
