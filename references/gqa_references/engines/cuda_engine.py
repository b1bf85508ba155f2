"""The engine that runs the CUDA kernel pack."""

from collections.abc import Sequence

import torch

from .. import arithmetic
from ..cuda.launch import DeviceProblem
from ..cuda.pack import Pack
from ..problem import Problem, Solution
from . import EngineUnavailable
from .torch_engine import TorchEngine


class CudaEngine:
    def __init__(self, shared_memory: int | None = None, flags: Sequence[str] = ()) -> None:
        """Build or load the pack for the current GPU.

        To stand in for another GPU, give its bytes of `shared_memory` for a block, or `flags` for nvcc.
        """
        if torch.version.cuda is None:
            raise EngineUnavailable(
                "the cuda reference needs an NVIDIA GPU and a CUDA build of PyTorch, and this build has no "
                "CUDA: install one, or use the numpy or torch reference"
            )
        if not torch.cuda.is_available() or torch.cuda.get_device_capability() < (7, 5):
            raise EngineUnavailable(
                "the cuda reference needs an NVIDIA GPU of compute capability 7.5 or later, and PyTorch sees "
                "none: check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the numpy or torch reference"
            )
        self.pack = Pack(shared_memory, flags)

    def run(self, problem: Problem, keep: bool = False) -> Solution:
        """PyTorch takes over gradients, and what is rare: huge heads or logits, and less exact kinds."""
        plain = problem.dout is None and arithmetic.in_effect(problem) <= arithmetic.CONSTANT
        if plain and not problem.key_pool.dequantised_from and self.pack.holds(problem):
            on_device = DeviceProblem(self.pack, problem)
            on_device.run()
            if not on_device.has_lost_rows():
                return on_device.collect(keep)
        return TorchEngine(self.pack.device).run(problem, keep)
