"""Three ways to solve a `Problem`. Only the one that is asked for is imported."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any

from ..problem import Engine, Problem, Solution

_CLASSES = {"numpy": "NumpyEngine", "torch": "TorchEngine", "cuda": "CudaEngine"}
_gpu = 0


class EngineUnavailable(RuntimeError):
    """An engine cannot run on this machine. The message gives the remedy."""


def use_gpu(number: int) -> None:
    """Engines that load later take this GPU, modulo the visible ones. 0 leaves PyTorch's choice alone."""
    global _gpu
    _gpu = number


@functools.cache
def _load(name: str) -> Engine:
    if name not in _CLASSES:
        raise ValueError(f"unknown engine {name!r}; choose from {', '.join(_CLASSES)}")
    try:
        module = importlib.import_module(f"{__name__}.{name}_engine")
    except ModuleNotFoundError as error:
        raise EngineUnavailable(
            f"the {name} reference needs {error.name}: pip install torch ninja setuptools"
        ) from error
    if _gpu and name != "numpy":
        import torch

        if count := torch.cuda.device_count():
            torch.cuda.set_device(_gpu % count)
    engine: Engine = getattr(module, _CLASSES[name])()
    return engine


def resolve(engine: str | Engine) -> Engine:
    return _load(engine) if isinstance(engine, str) else engine


@dataclass(frozen=True)
class Keeping:
    """The engine of that name, but the large arrays of its solution stay on its GPU, as `Resident`."""

    name: str

    def run(self, problem: Problem) -> Solution:
        engine: Any = _load(self.name)
        solution: Solution = engine.run(problem) if self.name == "numpy" else engine.run(problem, keep=True)
        return solution
