"""A runtime in the harness's own process, for `--in-process`. It stands in for a `Process`."""

import importlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from . import protocol
from .wire import Tensors

QUITS = ("BdbQuit", "Exit")  # the user has left pdb, or pytest's form of it


class InProcess:
    """It has no time limit and no log: what the runtime prints goes where any test's does."""

    def __init__(self, runtime: str) -> None:
        self.module, self.alive = f"{__package__}.runtimes.{runtime}", True
        self.runtime: protocol.Runtime | None = None
        self.error: BaseException | None = None  # what the code under test last raised, with its frames

    def request(
        self,
        header: dict[str, Any],
        tensors: Tensors,
        timeout: float,
        meanwhile: Callable[[], object] | None = None,
    ) -> tuple[dict[str, Any], Tensors, str]:
        if self.runtime is None:
            try:
                self.runtime = importlib.import_module(self.module).start(header)
                assert self.runtime
                return self.runtime.describe(), {}, ""
            except Exception as error:
                return self._failure(error), {}, ""
        # Both sides get copies, as they do from a pipe.
        header = json.loads(json.dumps(header, default=lambda scalar: scalar.item()))
        reply, outputs = protocol.serve(self.runtime, header, _copies(tensors), self._failure)
        return reply, _copies(outputs), ""

    def _failure(self, error: Exception) -> dict[str, Any]:
        self.error = error.__context__ if isinstance(error, protocol.Stop) else error
        if self.error and type(self.error).__name__ in QUITS:
            raise self.error
        return protocol.failure(error)

    def close(self) -> None:
        self.alive = False


def _copies(tensors: Tensors) -> Tensors:
    return {name: replace(tensor, data=tensor.data.copy()) for name, tensor in tensors.items()}
